"""Batch normalisation. Whatever can be is worked out for each channel, before it is broadcast over the data."""

from collections.abc import Callable, Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array, Operand
from headrace.ops.define import operator
from headrace.ops.images import channel_axis
from headrace.ops.samples import Sample, floats
from headrace.program.desc import OpDesc
from headrace.sizes import largest, product


class Channels:
    """Moves between a tensor and vectors that hold one number for each of its channels."""

    def __init__(self, x: Value, layout: str) -> None:
        g.require(2 <= x.rank <= 5, f"needs 2 to 5 axes, got {x}")
        self._x, self._axis = x, channel_axis(x, layout)
        self._other_axes = [axis for axis in range(x.rank) if axis != self._axis]
        self._count = product(x.shape[axis] for axis in self._other_axes)
        self.share = 1 / g.as_value(largest(self._count, 1), x.dtype)

    def require_vectors(self, *vectors: Value) -> None:
        count = self._x.shape[self._axis]
        for vector in vectors:
            g.require(g.shapes_equal(vector.shape, (count,)), f"{self._x} has {count} channels, but got {vector}")

    def sum(self, x: Value) -> Value:
        return g.reduce_sum(x, self._other_axes)

    def moments(self, x: Value) -> tuple[Value, Value]:
        """The mean and the variance. Where there is a wider type to sum squares in, they take a single pass."""
        if x.dtype == g.FLOAT64:
            mean = self.sum(x) * self.share
            centred = x - self.spread(mean)
            return mean, self.sum(centred * centred) * self.share
        wide, share = g.cast(x, g.FLOAT64), 1 / g.as_value(largest(self._count, 1), g.FLOAT64)
        mean = self.sum(wide) * share
        return g.cast(mean, x.dtype), g.cast(g.maximum(self.sum(wide * wide) * share - mean * mean, 0), x.dtype)

    def overall(self, *sums: Value) -> Sequence[Value]:
        """Those sums over the whole batch, of which this process may have only a part."""
        return sums

    def spread(self, vector: Value) -> Value:
        return g.along_axis(vector, self._axis, self._x.rank)

    def if_several(self, usual: Value, otherwise: Operand) -> Value:
        """With one element for each channel there are no statistics, and Fluid passes the data through."""
        return g.where(g.as_value(self._count, g.INT64) > 1, usual, otherwise)


def _sample(*shape: int, channels: int, **attrs: object) -> Sample:
    vectors = floats(channels), floats(channels), floats(channels), floats(channels, low=0.5, high=2)
    return Sample(floats(*shape, high=3), *vectors, **attrs)


def _with_running_statistics(x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
    """A reference for the saved statistics too, which Fluid leaves unset in this case."""
    inverse_std = (variance + 1e-5) ** -0.5
    return (x - mean) * inverse_std * scale + bias, mean, variance, mean, inverse_std


@operator(
    "X Scale Bias Mean Variance -> Y MeanOut VarianceOut SavedMean SavedVariance",
    gradient="Bias Mean? SavedMean SavedVariance Scale Variance? X Y@GRAD -> Bias@GRAD Scale@GRAD X@GRAD",
    samples=[
        _sample(3, 2, 4, 3, channels=2),
        _sample(5, 3, channels=3, momentum=0.5, epsilon=1e-3),
        _sample(1, 3, channels=3),
        _sample(2, 3, 4, channels=3),
        _sample(2, 2, 3, 2, 3, channels=3, data_layout="NHWC"),
        _sample(2, 3, channels=3, use_global_stats=True).against(_with_running_statistics),
        _sample(2, 2, 2, 3, channels=3, is_test=True, data_layout="NHWC").against(_with_running_statistics),
    ],
    rejects=[(_sample(4, channels=4), "2 to 5 axes"), (_sample(2, 3, 4, channels=4), "has 3 channels")],
)
def batch_norm(
    x: Value,
    scale: Value,
    bias: Value,
    running_mean: Value,
    running_variance: Value,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_layout: str = "NCHW",
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> tuple[Value, ...]:
    """The running variance is the biased one, and SavedVariance holds the reciprocal of the deviation."""
    channels = Channels(x, data_layout)
    channels.require_vectors(scale, bias, running_mean, running_variance)
    if use_global_stats or (is_test and not trainable_statistics):
        inverse_std = 1 / g.sqrt(running_variance + epsilon)
        y = (x - channels.spread(running_mean)) * channels.spread(scale * inverse_std) + channels.spread(bias)
        return y, running_mean, running_variance, running_mean, inverse_std
    return normalised(channels, x, scale, bias, running_mean, running_variance, momentum, epsilon)


def normalised(
    channels: Channels,
    x: Value,
    scale: Value,
    bias: Value,
    running_mean: Value,
    running_variance: Value,
    momentum: float,
    epsilon: float,
) -> tuple[Value, ...]:
    """By the batch's own statistics."""
    mean, variance = channels.moments(x)
    mean = channels.if_several(mean, 0)
    centred = x - channels.spread(mean)
    inverse_std = channels.if_several(1 / g.sqrt(variance + epsilon), 0)
    factor, offset = channels.if_several(scale * inverse_std, 1), channels.if_several(bias, 0)
    updated = (
        channels.if_several(old * momentum + new * (1 - momentum), old)
        for old, new in ((running_mean, mean), (running_variance, variance))
    )
    return centred * channels.spread(factor) + channels.spread(offset), *updated, mean, inverse_std


@batch_norm.gradient
def _batch_norm_grad(
    bias: Value,
    running_mean: Value | None,
    mean: Value,
    inverse_std: Value,
    scale: Value,
    running_variance: Value | None,
    x: Value,
    d_y: Value,
    *,
    data_layout: str = "NCHW",
    is_test: bool = False,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> tuple[Value, Value, Value]:
    """The saved statistics are those that the forward pass used, so the running ones are never read."""
    is_fixed = use_global_stats or (is_test and not trainable_statistics)
    return gradients(Channels(x, data_layout), x, d_y, scale, mean, inverse_std, is_fixed)


def gradients(
    channels: Channels, x: Value, d_y: Value, scale: Value, mean: Value, inverse_std: Value, is_fixed: bool
) -> tuple[Value, Value, Value]:
    """Of the bias, the scale and `x`. With `is_fixed`, the statistics do not depend on `x`."""
    centred = x - channels.spread(mean)
    d_bias, d_scale = channels.sum(d_y), channels.sum(d_y * centred) * inverse_std
    factor = scale * inverse_std
    if is_fixed:
        return d_bias, d_scale, d_y * channels.spread(factor)

    overall_bias, overall_scale = channels.overall(d_bias, d_scale)
    through_mean = factor * overall_bias * channels.share
    through_variance = factor * overall_scale * inverse_std * channels.share
    direct = d_y * channels.spread(channels.if_several(factor, 1))
    d_x = direct - (centred * channels.spread(through_variance) + channels.spread(through_mean))
    return channels.if_several(d_bias, 0), d_scale, d_x


_with_every_slot = batch_norm.gradient_maker


@batch_norm.gradient_ops
def _batch_norm_grad_ops(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """Fluid lists the running statistics only where they are the ones in use."""
    assert _with_every_slot is not None
    if op.inputs["X"] == op.outputs["Y"]:
        raise op.origin.error("batch_norm has no gradient with in_place=True, which overwrites the input that it needs")
    [backward] = _with_every_slot(op, gradient_of)
    if "use_global_stats" not in op.attrs or not op.attrs["use_global_stats"].value:
        del backward.inputs["Mean"], backward.inputs["Variance"]
    return [backward]
