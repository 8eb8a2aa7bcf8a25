"""Softmax, and the losses and metrics that compare scores for classes with labels."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, ints
from headrace.ops.values import Held, Ragged, with_tensor
from headrace.sizes import largest

_LOWEST_LOGIT = -64
"""How far below the largest a logit can count. Fluid's limit keeps each probability, and its logarithm, usable."""

_HUGE = 1e20
"""What Fluid puts in place of an infinite logarithm."""

_SOFT_LABELS = np.array([[0.25, 0.5, 0.25], [0, 0.125, 0.875]], "float32")


class _HardLabels:
    """Checked class numbers, with size 1 on the axis that runs over the classes of `scores`."""

    def __init__(self, label: Value, scores: Value, axis: int, ignore_index: int) -> None:
        self._shape, self._axis = scores.shape, g.axis_of(scores, axis)
        wanted = g.resized(scores.shape, self._axis, 1)
        squeezed = scores.shape[: self._axis] + scores.shape[self._axis + 1 :]
        fits = g.shapes_equal(label.shape, wanted) or g.shapes_equal(label.shape, squeezed)
        g.require(fits, f"needs one label for each row of {scores}, got {label}")
        self._numbers = g.reshape(g.checked_index(label, scores.shape[self._axis], "label", ignore_index), wanted)
        self._is_ignored = g.equal(self._numbers, ignore_index)

    def pick(self, scores: Value) -> Value:
        return g.gather(scores, self._numbers, self._axis)

    def one_hot(self) -> Value:
        return g.equal(g.iota(self._shape, self._axis), self._numbers)

    def unless_ignored(self, rows: Value) -> Value:
        """One number for each row, or zero where the label is to be ignored."""
        return g.where(self._is_ignored, 0, rows)

    def log_loss_gradient(self, picked: Value, d_loss: Value) -> Value:
        """The gradient at the scores, for a loss of `-log(picked)`."""
        divisor = g.where(self._is_ignored, 1, picked)  # or the gradient of this gradient would be NaN there
        return g.where(self.one_hot(), self.unless_ignored(-g.reshape(d_loss, picked.shape) / divisor), 0)


def _require_soft(label: Value, scores: Value) -> None:
    g.require(g.shapes_equal(label.shape, scores.shape), f"soft labels must be shaped like {scores}, got {label}")


def _shifted(logits: Value, axis: int) -> Value:
    return g.maximum(logits - g.reduce_max(logits, [axis], keep=True), _LOWEST_LOGIT)


def _finite_log(x: Value) -> Value:
    return g.minimum(g.maximum(g.log(x), -_HUGE), _HUGE)


@operator(
    "X -> Out",
    gradient="Out Out@GRAD -> X@GRAD",
    ignores="data_format",
    samples=[Sample(floats(3, 5)), Sample(floats(2, 3, 4), axis=1), Sample(floats(4, 3, low=-1e3, high=1e3))],
    rejects=[(Sample(floats(3, 5), axis=2), "has no axis 2")],
)
def softmax(x: Value, *, axis: int = -1) -> Value:
    """Exponentials that sum to one along `axis`."""
    weights = g.exp(_shifted(x, axis))
    return weights * (1 / g.reduce_sum(weights, [axis], keep=True))


@softmax.gradient
def _softmax_grad(out: Value, d_out: Value, *, axis: int = -1) -> Value:
    return (d_out - g.reduce_sum(d_out * out, [axis], keep=True)) * out


@operator(
    "Logits Label -> Softmax Loss",
    gradient="Label Loss@GRAD Softmax -> Logits@GRAD",
    ignores="numeric_stable_mode",
    lod_from="Logits -> Softmax Loss",
    samples=[
        Sample(floats(4, 5), ints(4, 1, high=5)),
        Sample(floats(2, 3, 4), ints(2, 1, 4, high=3), axis=1),
        Sample(floats(2, 3), _SOFT_LABELS, soft_label=True),
    ],
    rejects=[
        (Sample(floats(4, 5), ints(3, 1, high=5)), "one label for each row"),
        (Sample(floats(4, 5), floats(4, 1)), "must be an integer"),
        (Sample(floats(4, 5), floats(4, 1), soft_label=True), "must be shaped like"),
    ],
)
def softmax_with_cross_entropy(
    logits: Value, label: Value, *, soft_label: bool = False, ignore_index: int = -100, axis: int = -1
) -> tuple[Value, Value]:
    """The probabilities, and their cross entropy with the labels."""
    shifted = _shifted(logits, axis)
    weights = g.exp(shifted)
    total = g.reduce_sum(weights, [axis], keep=True)
    if soft_label:
        _require_soft(label, logits)
        loss = g.reduce_sum(label * (g.log(total) - shifted), [axis], keep=True)
    else:
        labels = _HardLabels(label, logits, axis, ignore_index)
        loss = labels.unless_ignored(g.log(total) - labels.pick(shifted))
    return weights * (1 / total), loss


@softmax_with_cross_entropy.gradient
def _softmax_with_cross_entropy_grad(
    label: Value,
    d_loss: Value,
    probabilities: Value,
    *,
    soft_label: bool = False,
    ignore_index: int = -100,
    axis: int = -1,
) -> Value:
    """As in Fluid, soft labels are taken to sum to one. Unlike on its CPU, an ignored row gets no gradient."""
    if soft_label:
        return (probabilities - label) * d_loss
    labels = _HardLabels(label, probabilities, axis, ignore_index)
    return (probabilities - g.cast(labels.one_hot(), probabilities.dtype)) * labels.unless_ignored(d_loss)


@operator(
    "X Label -> Y XShape MatchX",
    gradient="Label MatchX XShape Y@GRAD -> X@GRAD",
    gradient_type="cross_entropy_grad2",
    lod_from="X -> Y XShape",
    samples=[
        Sample(floats(4, 5, low=0.1), ints(4, 1, high=5)),
        Sample(floats(2, 3, 4, low=0.1), ints(2, 3, high=4), ignore_index=2),
    ],
    rejects=[(Sample(floats(4, 5, low=0.1), ints(4, 1, low=-1, high=0)), "the label -1 at [0, 0] is outside [0, 5)")],
)
def cross_entropy2(x: Value, label: Value, *, ignore_index: int = -100) -> tuple[Value, Value, Value]:
    """Minus the logarithm of each label's probability. XShape is empty: the shape of `x`, and then 0."""
    labels = _HardLabels(label, x, -1, ignore_index)
    matched = labels.pick(x)
    loss = g.reshape(labels.unless_ignored(-_finite_log(matched)), label.shape)
    return loss, g.full((*x.shape, 0), 0, x.dtype), labels.unless_ignored(matched)


@cross_entropy2.gradient
def _cross_entropy2_grad(
    label: Value, matched: Value, x_shape: Value, d_y: Value, *, ignore_index: int = -100
) -> Value:
    labels = _HardLabels(label, g.full(x_shape.shape[:-1], 0, matched.dtype), -1, ignore_index)
    return labels.log_loss_gradient(matched, d_y)


@operator(
    "X Label -> Y",
    gradient="Label X Y@GRAD -> X@GRAD",
    samples=[
        Sample(floats(6, 3, low=0.1), ints(6, 1, high=3), ignore_index=1),
        Sample(floats(2, 3, 4, low=0.1), ints(2, 3, high=4)),
        Sample(floats(2, 3, low=0.1), _SOFT_LABELS, soft_label=True),
    ],
    rejects=[(Sample(floats(4, 5, low=0.1), ints(4, 2, high=5)), "one label for each row")],
)
def cross_entropy(x: Value, label: Value, *, soft_label: bool = False, ignore_index: int = -100) -> Value:
    """The cross entropy of the probabilities on the last axis of `x` with the labels."""
    if soft_label:
        _require_soft(label, x)
        return -g.reduce_sum(label * _finite_log(x), [-1], keep=True)
    loss: Value = cross_entropy2(x, label, ignore_index=ignore_index)[0]
    return loss


@cross_entropy.gradient
def _cross_entropy_grad(
    label: Value, x: Value, d_y: Value, *, soft_label: bool = False, ignore_index: int = -100
) -> Value:
    if soft_label:
        return -label * d_y / x
    labels = _HardLabels(label, x, -1, ignore_index)
    return labels.log_loss_gradient(labels.pick(x), d_y)


@operator(
    "Out Indices Label -> Accuracy Correct Total",
    samples=[Sample(floats(7, 2), np.array([[0, 1], [1, 2], [2, 0]] * 2 + [[1, 0]], "int64"), ints(7, 1, high=3))],
    rejects=[
        (Sample(floats(7, 2), ints(7, 2), ints(6, 1)), "one label for each row"),
        (Sample(floats(7, 2), ints(7, 2), ints(7, 1, low=-2, high=-1)), "the label -2 at [0, 0] is negative"),
    ],
)
def accuracy(top_scores: Value | Ragged, top_classes: Value, label: Value) -> tuple[Held, Value, Value]:
    """The share of rows whose label is among their top classes, the number of those, and the number of rows."""
    g.require(top_classes.rank == 2, f"needs a row of classes for each example, got {top_classes}")
    rows = top_classes.shape[0]
    g.require(g.shapes_equal(label.shape, (rows, 1)), f"needs one label for each row of {top_classes}, got {label}")
    g.require(label.dtype.kind in "iu", f"each label must be an integer, got {label}")
    label = g.check(label, label >= 0, "the label {value} at {position} is negative")
    is_correct = g.reduce_max(g.equal(top_classes, g.cast(label, top_classes.dtype)), [1])
    correct = g.reduce_sum(g.cast(is_correct, g.INT32), keep=True)
    # As in Fluid, the share has the offsets of the scores, although it has one row.
    return with_tensor(top_scores, g.cast(correct, g.FLOAT32) / largest(rows, 1)), correct, g.full([1], rows, g.INT32)
