"""Losses and similarities of real-valued targets."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.activations import softplus
from headrace.ops.define import operator
from headrace.ops.requirements import require_alike
from headrace.ops.samples import Sample, floats, ints
from headrace.sizes import product

_PROBABILITIES = floats(4, 1, low=0.05, high=0.95)
_PARTLY_IGNORED = np.array([[1, -1, 0], [0.25, 0, -1]], "float32")


def row_sums(x: Value) -> Value:
    """The sum over all axes but the first, as a column."""
    g.require(x.rank >= 2, f"needs a row for each example, got {x}")
    return g.reshape(g.reduce_sum(x, range(1, x.rank)), (x.shape[0], 1))


def _weighted(x: Value, weight: Value | None) -> Value:
    return x if weight is None else x * weight


def _counted(values: Value, label: Value, ignore_index: int, normalize: bool) -> Value:
    """Zero where the label is to be ignored. `normalize` divides by the number of the other labels."""
    is_ignored = g.equal(label, ignore_index)
    values = g.where(is_ignored, 0, values)
    return values * (1 / g.maximum(g.reduce_sum(g.cast(~is_ignored, values.dtype)), 1)) if normalize else values


@operator(
    "X Label -> Out",
    gradient="Label Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(3, 5, low=-4, high=4), floats(3, 5, low=0)),
        Sample(floats(2, 3), _PARTLY_IGNORED, ignore_index=-1, normalize=True),
        Sample(np.array([[0, -200, 200]], "float32"), floats(1, 3, low=0)),
    ],
    rejects=[(Sample(floats(3, 5), floats(3, 1)), "the same shape")],
)
def sigmoid_cross_entropy_with_logits(
    x: Value, label: Value, *, ignore_index: int = -100, normalize: bool = False
) -> Value:
    """The cross entropy of `sigmoid(x)` with each label, in a form that cannot overflow."""
    require_alike(x, label)
    loss = g.maximum(x, 0) - x * label + g.log(1 + g.exp(-g.absolute(x)))
    return _counted(loss, label, ignore_index, normalize)


@sigmoid_cross_entropy_with_logits.gradient
def _sigmoid_cross_entropy_with_logits_grad(
    label: Value, d_out: Value, x: Value, *, ignore_index: int = -100, normalize: bool = False
) -> Value:
    """The loss is smooth at zero, though the pieces that it is computed from are not."""
    return _counted((1 / (1 + g.exp(-x)) - label) * d_out, label, ignore_index, normalize)


@operator(
    "Predicted Labels -> Loss",
    gradient="Labels Loss@GRAD Predicted -> Predicted@GRAD",
    samples=[Sample(_PROBABILITIES, _PROBABILITIES, epsilon=0.01)],
    rejects=[(Sample(_PROBABILITIES, floats(3, 1), epsilon=0.01), "the same shape")],
)
def log_loss(predicted: Value, label: Value, *, epsilon: float) -> Value:
    """Binary cross entropy, with `epsilon` added to both probabilities."""
    require_alike(predicted, label)
    return -label * g.log(predicted + epsilon) - (1 - label) * g.log(1 - predicted + epsilon)


@operator(
    "X Y -> Residual Out",
    gradient="Out@GRAD Residual -> X@GRAD Y@GRAD",
    lod_from="X -> Out",
    samples=[Sample(floats(9, 1), floats(9, 1), delta=0.6), Sample(floats(3, 4), floats(3, 4), delta=1)],
    rejects=[(Sample(floats(3, 4), floats(3, 1), delta=1), "the same shape")],
)
def huber_loss(x: Value, y: Value, *, delta: float) -> tuple[Value, Value]:
    """Half the square of `y - x` up to a distance of `delta`, and linear beyond."""
    require_alike(x, y)
    residual = y - x
    distance = g.absolute(residual)
    return residual, g.where(distance <= delta, 0.5 * residual * residual, delta * (distance - 0.5 * delta))


@operator(
    "X Y InsideWeight? OutsideWeight? -> Diff Out",
    gradient="Diff InsideWeight? Out@GRAD OutsideWeight? -> X@GRAD Y@GRAD",
    lod_from="",
    samples=[Sample(floats(4, 5), floats(4, 5)), Sample(*[floats(3, 2, 4)] * 4, sigma=2)],
    rejects=[(Sample(floats(4, 5), floats(4, 1)), "the same shape"), (Sample(floats(4), floats(4)), "a row for each")],
)
def smooth_l1_loss(
    x: Value, y: Value, inside_weight: Value | None, outside_weight: Value | None, *, sigma: float = 1.0
) -> tuple[Value, Value]:
    """For each row, a sum that is quadratic in differences below `1 / sigma**2` and linear in the others."""
    require_alike(x, y, inside_weight, outside_weight)
    g.require(sigma != 0, "sigma must not be zero")
    difference = _weighted(x - y, inside_weight)
    distance, bend = g.absolute(difference), sigma**-2
    errors = g.where(distance < bend, 0.5 * sigma**2 * distance * distance, distance - 0.5 * bend)
    return difference, row_sums(_weighted(errors, outside_weight))


@smooth_l1_loss.gradient
def _smooth_l1_loss_grad(
    difference: Value, inside_weight: Value | None, d_out: Value, outside_weight: Value | None, *, sigma: float = 1.0
) -> tuple[Value, Value]:
    slope = g.minimum(g.maximum(difference * sigma**2, -1), 1)
    d_rows = g.along_axis(g.reshape(d_out, difference.shape[:1]), 0, difference.rank)
    d_x = _weighted(_weighted(slope * d_rows, inside_weight), outside_weight)
    return d_x, -d_x


@operator(
    "X Target -> Loss",
    gradient="Loss@GRAD Target X -> X@GRAD",
    lod_from="",
    samples=[Sample(floats(3, 4), floats(3, 4), reduction=each) for each in ("mean", "batchmean", "sum", "none")],
    rejects=[(Sample(floats(3, 4), floats(3, 4), reduction="max"), "reduction must be")],
)
def kldiv_loss(x: Value, target: Value, *, reduction: str = "mean") -> Value:
    """The Kullback-Leibler divergence from log-probabilities `x` to `target`. Targets up to zero add nothing."""
    require_alike(x, target)
    loss = g.where(target <= 0, 0, target * (g.log(target) - x))
    if reduction == "none":
        return loss
    divisors = {"sum": 1, "mean": x.size, "batchmean": product(x.shape[:1])}
    g.require(reduction in divisors, f"reduction must be none, sum, mean or batchmean, got {reduction!r}")
    return g.reshape(g.reduce_sum(loss), [1]) / divisors[reduction]


@operator(
    "X PriorDist? -> Out",
    gradient="Out@GRAD -> X@GRAD",
    samples=[Sample(floats(2, 3, 4), epsilon=0.1), Sample(floats(3, 4), floats(1, 4), epsilon=0.3)],
    rejects=[(Sample(floats(3, 4), floats(1, 3)), "one number for each of the 4 classes")],
)
def label_smooth(x: Value, prior: Value | None, *, epsilon: float = 0.0) -> Value:
    """Mixes `epsilon` of a prior distribution, by default the uniform one, into that on the last axis."""
    classes = x.shape[g.axis_of(x, -1)]
    if prior is None:
        return (1 - epsilon) * x + epsilon / g.as_value(classes, x.dtype)
    g.require(g.sizes_equal(prior.size, classes), f"the prior needs one number for each of the {classes} classes")
    return (1 - epsilon) * x + epsilon * g.reshape(prior, [classes])


@operator(
    "X Y -> Out XNorm YNorm",
    gradient="Out Out@GRAD X XNorm Y YNorm -> X@GRAD Y@GRAD",
    ignores="@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@",
    samples=[Sample(floats(4, 5), floats(4, 5)), Sample(floats(3, 2, 3), floats(1, 2, 3))],
    rejects=[(Sample(floats(4, 5), floats(2, 5)), "cannot compare"), (Sample(floats(4, 5), floats(4, 1)), "cannot")],
)
def cos_sim(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """The cosine between each row of `x` and the same row of `y`, or its only one."""
    x_norm, y_norm = g.sqrt(row_sums(x * x)), g.sqrt(row_sums(y * y))
    rows_match = y.shape[0] == 1 or g.sizes_equal(y.shape[0], x.shape[0]) or g.sizes_equal(y.shape[0], 1)
    g.require(rows_match and g.shapes_equal(x.shape[1:], y.shape[1:]), f"cannot compare the rows of {x} and {y}")
    return row_sums(x * y) / (x_norm * y_norm), x_norm, y_norm


@operator(
    "X Label -> Y",
    gradient="Label X Y@GRAD -> X@GRAD",
    samples=[Sample(floats(5, 4, low=-3, high=3), ints(5, 1, high=4)), Sample(floats(3, 2), ints(3, 1, high=2))],
    rejects=[
        (Sample(floats(2, 3), np.array([[0], [3]])), "the label 3 at [1, 0] is outside [0, 3)"),
        (Sample(floats(2, 3), ints(3, 1, high=3)), "one label for each row"),
    ],
)
def bpr_loss(x: Value, label: Value) -> Value:
    """The mean of `softplus(other - labelled)` over the other scores of each row."""
    last = g.axis_of(x, -1)
    g.require(g.shapes_equal(label.shape, (*x.shape[:-1], 1)), f"needs one label for each row of {x}, got {label}")
    label = g.checked_index(label, x.shape[last], "label")
    losses = g.where(g.equal(g.iota(x.shape, last), label), 0, softplus(x - g.gather(x, label, last)))
    return g.reduce_sum(losses, [last], True) / (x.shape[last] - 1)
