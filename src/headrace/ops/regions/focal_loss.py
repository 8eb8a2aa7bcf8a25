"""RetinaNet's loss, which weighs down the examples that are already classified well."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.activations import softplus
from headrace.ops.define import operator
from headrace.ops.regions.batches import column, for_each_row
from headrace.ops.samples import Sample, exactly, floats, int32s

_LABELS = exactly([[0], [3], [-1], [1], [2]], "int32")


@operator(
    "X Label FgNum -> Out",
    gradient="FgNum Label Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(5, 3, low=-4, high=4), _LABELS, int32s(3)),
        Sample(floats(5, 3), _LABELS, int32s(0), gamma=0.5, alpha=0.6),
        Sample(exactly([[0, 30, -30]] * 5), _LABELS, int32s(1)),
    ],
    rejects=[
        (Sample(floats(4, 3), _LABELS, int32s(3)), "label needs an integer for each row"),
        (Sample(floats(5, 3), _LABELS, int32s(3, 1)), "fg_num must be one integer"),
    ],
)
def sigmoid_focal_loss(x: Value, labels: Value, objects: Value, *, gamma: float = 2.0, alpha: float = 0.25) -> Value:
    """A loss for each logit, over the number of objects. Classes count from 1; 0 is background and -1 is ignored."""
    g.require(x.rank == 2, f"needs a row of logits for each example, got {x}")
    g.require(
        objects.dtype.kind in "iu" and g.sizes_equal(objects.size, 1), f"fg_num must be one integer, got {objects}"
    )
    labels = column(for_each_row(labels, x, "label"))
    is_target = g.equal(labels, g.iota(x.shape, 1) + 1)
    margin = g.where(is_target, x, -x)
    weights = g.where(is_target, g.as_value(alpha, x.dtype), 1 - alpha)
    losses = weights * g.exp(-gamma * softplus(margin)) * softplus(-margin)
    return g.where(g.equal(labels, -1), 0, losses) / g.cast(g.maximum(g.reshape(objects, ()), 1), x.dtype)
