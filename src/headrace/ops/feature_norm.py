"""Normalising and rescaling the channels of images, and normalising weights."""

from functools import partial

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.activations import elu, leaky_relu
from headrace.ops.batch_norm import Channels, batch_norm
from headrace.ops.cells import shaped
from headrace.ops.define import operator
from headrace.ops.images import channel_axis
from headrace.ops.requirements import require_unrollable
from headrace.ops.retracing import gradients_through
from headrace.ops.samples import Sample, exactly, floats
from headrace.sizes import ceil_div, product

_IMAGES, _VECTOR = floats(2, 4, 3, 5, high=3), floats(4)


@operator(
    "X Scale Bias -> Out",
    gradient="Out@GRAD Scale X -> Bias@GRAD Scale@GRAD X@GRAD",
    samples=[
        Sample(_IMAGES, _VECTOR, _VECTOR, data_layout="NCHW"),
        Sample(_IMAGES, floats(5), floats(5), data_layout="NHWC"),
        Sample(_IMAGES, floats(5), floats(5)),
        Sample(floats(3, 4), _VECTOR, _VECTOR, data_layout="NCHW"),
    ],
    rejects=[(Sample(_IMAGES, floats(3), _VECTOR, data_layout="NCHW"), "has 4 channels")],
)
def affine_channel(x: Value, scale: Value, bias: Value, *, data_layout: str = "AnyLayout") -> Value:
    """Here, as in Fluid, AnyLayout puts the channels last."""
    channels = Channels(x, "NHWC" if data_layout.upper() == "ANYLAYOUT" else data_layout)
    channels.require_vectors(scale, bias)
    return x * channels.spread(scale) + channels.spread(bias)


@affine_channel.gradient
def _affine_channel_grad(d_out: Value, scale: Value, x: Value, *, data_layout: str = "AnyLayout") -> list[Value]:
    forward = partial(affine_channel, data_layout=data_layout)
    return gradients_through(forward, d_out, x, scale, g.zeros_like(scale))[::-1]


class _Groups:
    """Runs of neighbouring channels, in each example. Statistics go by way of one number for each channel."""

    def __init__(self, x: Value, layout: str, groups: int | None) -> None:
        """With no number of `groups`, each channel is one."""
        self._x, self._axis = x, channel_axis(x, layout)
        self._channels = channels = x.shape[self._axis]
        fits = groups is None or (groups > 0 and g.size_at_least(channels, groups))
        g.require(fits, f"groups must be from 1 to the {channels} channels of {x}, got {groups}")
        self._shape = (x.shape[0], channels, 1) if groups is None else (x.shape[0], groups, ceil_div(channels, groups))

    def mean(self, values: Value) -> Value:
        _, groups, width = self._shape
        places = [axis for axis in range(1, values.rank) if axis != self._axis]
        sums = g.pad(g.reduce_sum(values, places), [(0, groups * width - self._channels)])
        members = g.minimum(self._channels - g.iota([groups], 0) * width, width)
        counts = g.maximum(members * product(values.shape[axis] for axis in places), 1)
        return g.reduce_sum(g.reshape(sums, self._shape), [2]) / g.cast(counts, values.dtype)

    def spread(self, statistic: Value) -> Value:
        batch, groups, width = self._shape
        repeated = g.reshape(g.broadcast(g.along_axis(statistic, 0, 3), self._shape), (batch, groups * width))
        shape = [size if axis in (0, self._axis) else 1 for axis, size in enumerate(self._x.shape)]
        return g.reshape(g.slice_axis(repeated, 1, 0, self._channels), shape)


def _standardised(
    x: Value, scale: Value | None, bias: Value | None, epsilon: float, layout: str, count: int | None
) -> tuple[Value, Value, Value]:
    """With the mean and the variance of each group."""
    channels, groups = Channels(x, layout), _Groups(x, layout, count)
    channels.require_vectors(*(each for each in (scale, bias) if each is not None))
    mean = groups.mean(x)
    centred = x - groups.spread(mean)
    variance = groups.mean(centred * centred)
    factor = groups.spread(1 / g.sqrt(variance + epsilon))
    y = centred * (factor if scale is None else factor * channels.spread(scale))
    return y if bias is None else y + channels.spread(bias), mean, variance


def _numpy_one_group(x: Array) -> tuple[Array, Array]:
    mean, variance = x.mean((1, 2, 3), keepdims=True), x.var((1, 2, 3), keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5), mean.reshape(-1, 1)


@operator(
    "X Scale? Bias? -> Y Mean Variance",
    gradient="Bias? Scale? Variance Y Y@GRAD -> Bias@GRAD Scale@GRAD X@GRAD",
    saves="Variance",
    samples=[
        Sample(_IMAGES, floats(4, low=0.5), _VECTOR, groups=2),
        Sample(_IMAGES, floats(5, low=0.5), floats(5), groups=2, data_layout="NHWC", epsilon=1e-3),
        Sample(_IMAGES, floats(4, low=0.5), _VECTOR, groups=4),
        Sample(_IMAGES, groups=1).against(_numpy_one_group),
    ],
    rejects=[(Sample(_IMAGES, groups=5), "from 1 to the 4 channels"), (Sample(_IMAGES, floats(2), groups=2), "has 4")],
)
def group_norm(
    x: Value, scale: Value | None, bias: Value | None, *, groups: int, epsilon: float = 1e-5, data_layout: str = "NCHW"
) -> tuple[Value, Value, None]:
    """The gradient does not list X, which cannot be recovered where a scale is 0. So Variance holds the trace."""
    y, mean, _ = _standardised(x, scale, bias, epsilon, data_layout, groups)
    return y, mean, None


@operator(
    "X Scale Bias -> Y SavedMean SavedVariance",
    gradient="SavedMean SavedVariance Scale X Y@GRAD -> Bias@GRAD Scale@GRAD X@GRAD",
    samples=[Sample(_IMAGES, _VECTOR, _VECTOR), Sample(floats(3, 4, 6), _VECTOR, _VECTOR, epsilon=1e-3)],
    rejects=[(Sample(floats(4), _VECTOR, _VECTOR), "2 to 5 axes"), (Sample(_IMAGES, _VECTOR, floats(5)), "has 4")],
)
def instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> tuple[Value, Value, Value]:
    """The statistics are flat, and SavedVariance holds the reciprocal of the deviation."""
    y, mean, variance = _standardised(x, scale, bias, epsilon, "NCHW", None)
    return y, g.reshape(mean, [mean.size]), g.reshape(1 / g.sqrt(variance + epsilon), [mean.size])


@instance_norm.gradient
def _instance_norm_grad(
    mean: Value, inverse_std: Value, scale: Value, x: Value, d_y: Value, *, epsilon: float = 1e-5
) -> list[Value]:
    def forward(bias: Value, scale: Value, x: Value) -> Value:
        return _standardised(x, scale, bias, epsilon, "NCHW", None)[0]

    return gradients_through(forward, d_y, g.zeros_like(scale), scale, x)


def _numpy_abn(x: Array, scale: Array, bias: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
    y = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * scale + bias
    return np.maximum(y, 0.1 * y), 0.9 * mean + 0.1 * x.mean(0), 0.9 * variance + 0.1 * x.var(0), x.mean(0)


_STATISTICS = floats(5, 4), _VECTOR, _VECTOR, _VECTOR, floats(4, low=0.5)


@operator(
    "X Scale Bias Mean Variance -> Y MeanOut VarianceOut SavedMean SavedVariance",
    gradient="Bias SavedMean SavedVariance Scale Y Y@GRAD -> Bias@GRAD Scale@GRAD X@GRAD",
    saves="SavedVariance",
    samples=[Sample(*_STATISTICS, activation="leaky_relu").against(_numpy_abn)],
    rejects=[(Sample(*_STATISTICS, activation="relu"), "identity, leaky_relu or elu")],
)
def inplace_abn(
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
    activation: str = "",
    alpha: float = 0.1,
) -> tuple[Value | None, ...]:
    """batch_norm and an activation. X is overwritten, so SavedVariance holds the trace."""
    known = activation in ("", "identity", "leaky_relu", "elu")
    g.require(known, f"the activation must be identity, leaky_relu or elu, got {activation!r}")
    frozen = use_global_stats or (is_test and not trainable_statistics)
    settings = {"momentum": momentum, "epsilon": epsilon, "data_layout": data_layout, "use_global_stats": frozen}
    y, *statistics, _ = batch_norm(x, scale, bias, running_mean, running_variance, **settings)
    activate = {"leaky_relu": leaky_relu, "elu": elu}.get(activation)
    return y if activate is None else activate(y, alpha=alpha), *statistics, None


@operator(
    "Weight U V -> Out",
    gradient="Out@GRAD U V Weight -> Weight@GRAD",
    samples=[
        Sample(floats(3, 2, 4), floats(2), floats(12), dim=1, power_iters=2).against(
            lambda weight, u, v: weight / _numpy_gain(np.moveaxis(weight, 1, 0).reshape(2, 12), u)
        ),
        Sample(floats(3, 4), floats(3), floats(4), power_iters=0).against(lambda w, u, v: w / (u @ w @ v)),
        Sample(exactly([[3, 0], [0, 1]]), floats(2), floats(2), power_iters=12).against(lambda w, u, v: w / 3),
    ],
    rejects=[
        (Sample(floats(3, 4), floats(4), floats(3)), "U must have the shape [3]"),
        (Sample(floats(3, 4), floats(3), floats(4), power_iters=-1), "must not be negative"),
        (Sample(floats(3, 4), floats(3), floats(4), power_iters=2**16), "power_iters may be at most 1000"),
    ],
)
def spectral_norm(
    weight: Value, u: Value, v: Value, *, dim: int = 0, power_iters: int = 1, eps: float = 1e-12
) -> Value:
    """Divides by an estimate of the largest singular value. As in Fluid, U and V are never updated."""
    g.require(power_iters >= 0, f"power_iters must not be negative, got {power_iters}")
    require_unrollable("power_iters", power_iters)
    rows = g.move_axis(weight, dim, 0)
    matrix = g.reshape(rows, (rows.shape[0], product(rows.shape[1:])))
    u, v = g.along_axis(shaped(u, "U", matrix.shape[0]), 0, 2), shaped(v, "V", matrix.shape[1])

    def unit(vector: Value) -> Value:
        return vector / (g.sqrt(g.reduce_sum(vector * vector)) + eps)

    for _ in range(power_iters):
        v = unit(g.reduce_sum(matrix * u, [0]))
        u = unit(g.reduce_sum(matrix * v, [1], keep=True))
    return weight / g.reduce_sum(u * g.reduce_sum(matrix * v, [1], keep=True))


def _numpy_gain(matrix: Array, u: Array) -> Array:
    """After two power iterations."""
    v = matrix.T @ matrix @ matrix.T @ u
    return np.asarray(np.linalg.norm(matrix @ v) / np.linalg.norm(v))
