"""Normalisation."""

from collections.abc import Sequence

from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.nodes.reductions import reduced
from headrace.onnx.reading.nodes.shapes import padded
from headrace.onnx.reading.tensors import Tensor


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = reduced("reduce_mean", x, axes)
    return mean, reduced("reduce_mean", emit("square", a.subtract(x, mean)), axes)


def _standardised(x: Tensor, mean: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    return a.multiply(a.subtract(x, mean), emit("rsqrt", a.add(variance, epsilon)))


def _by_channel(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return a.add(a.multiply(x, s.along(scale, 1, x.rank)), s.along(bias, 1, x.rank))


@converts("BatchNormalization")
def batch_norm(
    x: Tensor,
    *vectors: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    """Without `spatial`, the vectors have the shape of an example."""
    scale, bias, mean, variance = (a.cast(each, x.dtype) for each in vectors)
    if training_mode:
        found = _moments(x, [0, *range(2, x.rank)])
        running = (
            a.add(a.multiply(old, momentum), a.multiply(s.reshape(new, [-1]), 1 - momentum))
            for old, new in zip((mean, variance), found)
        )
        return _by_channel(_standardised(x, *found, epsilon), scale, bias), *running
    if mean.rank == 1 and 2 <= x.rank <= 5:
        return (emit("batch_norm", x, scale, bias, mean, variance, epsilon=epsilon, is_test=True),)
    return (
        _by_channel(_standardised(x, s.along(mean, 1, x.rank), s.along(variance, 1, x.rank), epsilon), scale, bias),
    )


@converts("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    if x.rank <= 5:
        return emit("instance_norm", x, scale, bias, epsilon=epsilon)
    return _by_channel(_standardised(x, *_moments(x, range(2, x.rank)), epsilon), scale, bias)


@converts("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> tuple[Tensor, ...]:
    """The statistics have the dtype of `x`, whatever the `stash_type`."""
    axis = s.axis_of(axis, x.rank)
    mean, variance = _moments(x, range(axis, x.rank)) if outputs > 1 or not axis else (x, x)
    if axis and all(each.shape == x.shape[axis:] for each in (scale, bias) if each):
        flat = (each and s.reshape(each, [-1]) for each in (scale, bias))
        y = emit("layer_norm", x, *flat, begin_norm_axis=axis, epsilon=epsilon)
    else:
        y = (
            emit("layer_norm", x, begin_norm_axis=axis, epsilon=epsilon)
            if axis
            else _standardised(x, mean, variance, epsilon)
        )
        y = a.add(a.multiply(y, scale), bias) if bias else a.multiply(y, scale)
    return (y,) if outputs == 1 else (y, mean, emit("rsqrt", a.add(variance, epsilon)))


@converts("GroupNormalization")
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1, version: int
) -> Tensor:
    """Before opset 21 there is a scale and a bias for each group."""
    sizes = s.extents(x)
    groups = s.reshape(x, [sizes[0], num_groups, s.times(s.over(sizes[1], num_groups), s.volume(sizes[2:]))])
    y = emit("layer_norm", groups, begin_norm_axis=2, epsilon=epsilon)
    return (
        s.reshape(_by_channel(y, scale, bias), sizes) if version < 21 else _by_channel(s.reshape(y, sizes), scale, bias)
    )


@converts("RMSNormalization")
def rms_norm(x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Tensor:
    power = reduced("reduce_mean", emit("square", x), range(s.axis_of(axis, x.rank), x.rank))
    return a.multiply(a.cast(a.multiply(x, emit("rsqrt", a.add(power, epsilon))), scale.dtype), scale)


@converts("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require(p in (1, 2), f"p must be 1 or 2, got {p}")
    total = reduced("reduce_sum", emit("abs" if p == 1 else "square", x), [axis])
    return a.where(a.equal(total, 0), 0, a.divide(x, total if p == 1 else emit("sqrt", total)))


@converts("LRN")
def local_response_norm(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    if x.rank == 4 and size % 2:
        return emit("lrn", x, n=size, k=bias, alpha=alpha / size, beta=beta)
    sizes = s.extents(x)
    squares = s.reshape(emit("square", x), [sizes[0], 1, sizes[1], s.volume(sizes[2:])])
    wider = padded(squares, [0, 0, 0, 0, (size - 1) // 2, size // 2, 0, 0])
    means = s.reshape(emit("pool2d", wider, pooling_type="avg", ksize=[size, 1]), sizes)
    return a.multiply(x, a.power(a.add(a.multiply(means, alpha), bias), -beta))
