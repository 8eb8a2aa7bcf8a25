"""Losses for ranking, for margins, and for classes that are scored one by one."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.activations import softplus
from headrace.ops.attributes import Long
from headrace.ops.cells import matrix_size, shaped
from headrace.ops.define import operator
from headrace.ops.losses import row_sums
from headrace.ops.requirements import require_alike
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.ops.values import one_each

_SCORES, _ANSWERS = floats(6, 1, low=-3, high=3), exactly([[1], [0], [0], [1], [1], [0]])


@operator(
    "Label Left Right -> Out",
    gradient="Label Left Out@GRAD Right -> Left@GRAD Right@GRAD",
    lod_from="",
    samples=[Sample(floats(6, 1, low=0), _SCORES, _SCORES), Sample(exactly([1, 0.5]), *[exactly([2, 0])] * 2)],
    rejects=[(Sample(_ANSWERS, _SCORES, floats(5, 1)), "the same shape")],
)
def rank_loss(label: Value, left: Value, right: Value) -> Value:
    """The cross entropy of `sigmoid(left - right)` with the chance that the left ranks higher."""
    require_alike(left, right, label)
    loss: Value = softplus(left - right) - label * (left - right)
    return loss


@operator(
    "X1 X2 Label -> Activated Out",
    gradient="Activated Label Out@GRAD -> X1@GRAD X2@GRAD",
    lod_from="",
    samples=[Sample(_SCORES, _SCORES, 2 * _ANSWERS - 1, margin=0.5)],
    rejects=[(Sample(_SCORES, _SCORES, floats(5, 1)), "the same shape")],
)
def margin_rank_loss(left: Value, right: Value, label: Value, *, margin: float = 0.0) -> tuple[Value, Value]:
    """How far the side that the label favours, 1 for the left or -1, falls short of leading by `margin`."""
    require_alike(left, right, label)
    loss = g.maximum(margin - label * (left - right), 0)
    return g.cast(loss > 0, loss.dtype), loss


@margin_rank_loss.gradient
def _margin_rank_loss_grad(activated: Value, label: Value, d_out: Value) -> tuple[Value, Value]:
    d_right = d_out * activated * label
    return -d_right, d_right


@operator(
    "Logits Labels -> Loss",
    gradient="Labels Logits Loss@GRAD -> Logits@GRAD",
    samples=[Sample(_SCORES, _ANSWERS)],
    rejects=[(Sample(_SCORES, floats(5, 1)), "the same shape")],
)
def hinge_loss(x: Value, label: Value) -> Value:
    """The labels are 0 and 1."""
    require_alike(x, label)
    return g.maximum(1 - x * (2 * label - 1), 0)


@operator(
    "X Y -> IntermediateVal Out",
    gradient="IntermediateVal Out@GRAD Y -> X@GRAD",
    lod_from="",
    samples=[Sample(_SCORES, _ANSWERS)],
    rejects=[(Sample(_SCORES, floats(5, 1)), "the same shape")],
)
def modified_huber_loss(x: Value, label: Value) -> tuple[Value, Value]:
    """The square of the hinge loss, continued as a straight line where that exceeds 2."""
    require_alike(x, label)
    agreement = x * (2 * label - 1)
    hinge = g.maximum(1 - agreement, 0)
    return agreement, g.where(agreement < -1, -4 * agreement, hinge * hinge)


@operator(
    "X Label -> Out",
    gradient="Label Out@GRAD X -> X@GRAD",
    samples=[Sample(floats(3, 4, low=0.05, high=0.95), floats(3, 4, low=0))],
    rejects=[(Sample(_SCORES, floats(5, 1)), "the same shape")],
)
def bce_loss(x: Value, label: Value) -> Value:
    """The binary cross entropy of each probability."""
    require_alike(x, label)
    return -label * g.log(x) - (1 - label) * g.log(1 - x)


@operator(
    "X Label Weight? -> Out Total_weight",
    gradient="Label Out@GRAD Total_weight Weight? X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(6, 3), ints(6, high=3), floats(3, low=0.5), ignore_index=1),
        Sample(floats(2, 3, 2, 4), ints(2, 2, 4, high=3), reduction="sum"),
        Sample(floats(2, 3, 2, 4), ints(2, 2, 4, high=3), floats(3, low=0.5), reduction="none", ignore_index=0),
        Sample(floats(2, 3), exactly([-100, -100], "int64")),
    ],
    rejects=[
        (Sample(floats(1, 3), exactly([3], "int64")), "the label 3 at [0] is outside [0, 3)"),
        (Sample(floats(2, 3), ints(2, high=3), reduction="max"), "none, sum or mean"),
    ],
)
def nll_loss(
    x: Value, label: Value, weight: Value | None, *, ignore_index: Long = -100, reduction: str = "mean"
) -> tuple[Value, Value]:
    """Minus the labelled log-probability on axis 1. The mean is over the weights of the labels that count."""
    g.require(reduction in ("none", "sum", "mean"), f"reduction must be none, sum or mean, got {reduction!r}")
    classes = x.shape[g.axis_of(x, 1)]
    label = g.checked_index(shaped(label, "Label", x.shape[0], *x.shape[2:]), classes, "label", ignore_index)
    counts, chosen = ~g.equal(label, ignore_index), g.reshape(label, g.resized(x.shape, 1, 1))
    weight = g.full([classes], 1, x.dtype) if weight is None else shaped(weight, "Weight", classes)
    weights = g.where(counts, g.reshape(g.take_rows(weight, g.reshape(label, [label.size])), label.shape), 0)
    losses = g.where(counts, -g.reshape(g.gather(x, chosen, 1), label.shape) * weights, 0)
    if reduction == "none":
        return losses, g.full([1], 0, x.dtype)
    loss, total = (g.reshape(g.reduce_sum(each), [1]) for each in (losses, weights))
    return loss / g.where(g.equal(total, 0), 1, total) if reduction == "mean" else loss, total


_CENTRED = floats(5, 3), exactly([[0], [2], [0], [3], [0]], "int64"), floats(4, 3), exactly([0.3])


@operator(
    "X Label Centers CenterUpdateRate -> CentersOut SampleCenterDiff Loss",
    gradient="Loss@GRAD SampleCenterDiff X -> X@GRAD",
    lod_from="X -> Loss",
    samples=[Sample(*_CENTRED, cluster_num=4, need_update=each) for each in (True, False)],
    rejects=[
        (Sample(*_CENTRED, cluster_num=5, need_update=True), "Centers must have the shape [5, 3]"),
        (Sample(*_CENTRED[:2], floats(3, 3), _CENTRED[3], cluster_num=3, need_update=True), "label 3 at [3]"),
    ],
)
def center_loss(
    x: Value, label: Value, centers: Value, rate: Value, *, cluster_num: int, need_update: bool
) -> tuple[Value, Value, Value]:
    """Half the squared distance to the centre of each row's class. The centres move towards their rows."""
    centers = shaped(centers, "Centers", cluster_num, matrix_size(x, "X", 1))
    label = g.checked_index(one_each(label, x.shape[0], "label"), cluster_num, "label")
    difference = x - g.take_rows(centers, label)
    if need_update:
        g.require(g.sizes_equal(rate.size, 1), f"the rate must be one number, got {rate}")
        counts = g.scatter_rows(g.full((x.shape[0], 1), 1, x.dtype), label, cluster_num)
        pull = g.scatter_rows(difference, label, cluster_num) / (1 + counts)
        centers = centers + g.cast(g.reshape(rate, ()), x.dtype) * pull
    return centers, difference, 0.5 * row_sums(difference * difference)


@center_loss.gradient
def _center_loss_grad(d_loss: Value, difference: Value, x: Value) -> Value:
    return difference * d_loss
