"""Activation functions. None of them overflows on the way to a finite result, and each keeps NaN."""

import math
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.arithmetic import clamp
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats
from headrace.ops.unary import FROM_INPUT, FROM_OUTPUT
from headrace.sizes import product


def _samples(**attrs: Any) -> list[Sample]:
    """With other attributes than the defaults; and with the defaults, on every kink that they give."""
    kinks = exactly([-3, -1, -0.5, 0, 0.5, 1, 3, 6, 24])
    return [Sample(floats(5, 7, low=-4, high=4), **attrs), Sample(kinks)]


def _decay(x: Value) -> Value:
    """`exp(-|x|)`. At 0 it takes the slope of the right-hand side, as the choices made from it do."""
    return g.exp(g.where(x < 0, x, -x))


def _exponential_tail(x: Value, alpha: float) -> Value:
    return g.where(x > 0, x, alpha * (g.exp(g.minimum(0, x)) - 1))


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_samples())
def relu(x: Value) -> Value:
    return g.maximum(x, 0)


@relu.gradient
def _relu_gradient(out: Value, cotangent: Value) -> Value:
    return g.where(out > 0, cotangent, 0)


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_samples(threshold=2))
def relu6(x: Value, *, threshold: float = 6.0) -> Value:
    return clamp(x, 0, threshold)


@relu6.gradient
def _relu6_gradient(out: Value, cotangent: Value, *, threshold: float = 6.0) -> Value:
    return g.where((out > 0) & (out < threshold), cotangent, 0)


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples(t_min=-1, t_max=2))
def brelu(x: Value, *, t_min: float = 0.0, t_max: float = 24.0) -> Value:
    return clamp(x, t_min, t_max)


@operator(
    "X -> Out",
    gradient=FROM_OUTPUT,
    samples=[*_samples(alpha=0.3), Sample(floats(9), alpha=2).against(lambda x: np.maximum(x, 2 * x))],
)
def leaky_relu(x: Value, *, alpha: float = 0.02) -> Value:
    return g.maximum(x, x * alpha)


@leaky_relu.gradient
def _leaky_relu_gradient(out: Value, cotangent: Value, *, alpha: float = 0.02) -> Value:
    g.require(alpha >= 0, f"with alpha={alpha:g} the output does not tell which slope applies", "use prelu")
    return g.where(out > 0 if alpha <= 1 else out < 0, cotangent, cotangent * alpha)


@operator(
    "X Alpha -> Out",
    gradient="Alpha Out@GRAD X -> Alpha@GRAD X@GRAD",
    samples=[
        Sample(floats(5, 3, 2, 2), floats(1, 3, 1, 1), mode="channel"),
        Sample(floats(5, 3), floats(3), mode="channel"),
        Sample(floats(2, 3, 4), floats(1, 3, 4), mode="element"),
        Sample(exactly([[-1, 0, 2]]), floats(1)),
    ],
    rejects=[
        (Sample(floats(2, 3), floats(2), mode="channel"), "needs 3 slopes"),
        (Sample(floats(2, 3), floats(1), mode="row"), "mode must be all, channel or element"),
    ],
)
def prelu(x: Value, alpha: Value, *, mode: str = "all") -> Value:
    shapes = {"all": (), "channel": x.shape[1:2], "element": x.shape[1:]}
    g.require(mode in shapes, f"mode must be all, channel or element, got {mode!r}")
    count = product(shapes[mode])
    g.require(g.sizes_equal(alpha.size, count), f"the mode {mode} needs {count} slopes, got {alpha}")
    return g.where(x > 0, x, x * g.along_axis(g.reshape(alpha, shapes[mode]), 1, x.rank))


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples(alpha=0.5))
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return _exponential_tail(x, alpha)


_SELU_SCALE, _SELU_ALPHA = 1.050701, 1.6732632


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_samples(scale=1.5, alpha=2))
def selu(x: Value, *, scale: float = _SELU_SCALE, alpha: float = _SELU_ALPHA) -> Value:
    return scale * _exponential_tail(x, alpha)


@selu.gradient
def _selu_gradient(out: Value, cotangent: Value, *, scale: float = _SELU_SCALE, alpha: float = _SELU_ALPHA) -> Value:
    return cotangent * g.where(out > 0, scale, out + scale * alpha)


@operator("X -> Out", gradient=FROM_INPUT, samples=[Sample(floats(5, 7, low=-4, high=4)), *_samples(approximate=True)])
def gelu(x: Value, *, approximate: bool = False) -> Value:
    if approximate:
        return 0.5 * x * (1 + g.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + g.erf(x * math.sqrt(0.5)))


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_samples())
def sigmoid(x: Value) -> Value:
    decay = _decay(x)
    out = g.where(x < 0, decay, 1) / (1 + decay)
    return g.with_gradient(out, [x, out], _sigmoid_rule)


def _sigmoid_rule(cotangent: Value, x: Value, out: Value) -> tuple[Value, None]:
    """Far cheaper than the derived one, for the gates in a loop."""
    return _sigmoid_gradient(out, cotangent), None


@sigmoid.gradient
def _sigmoid_gradient(out: Value, cotangent: Value) -> Value:
    return cotangent * out * (1 - out)


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples(beta=1.7))
def swish(x: Value, *, beta: float = 1.0) -> Value:
    gate: Value = sigmoid(beta * x)
    return x * gate


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples())
def softplus(x: Value) -> Value:
    return g.where(x < 0, 0, x) + g.log(1 + _decay(x))


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples())
def logsigmoid(x: Value) -> Value:
    negated: Value = softplus(-x)
    return -negated


@operator(
    "X -> Out",
    gradient=FROM_OUTPUT,
    samples=[
        *_samples(),
        Sample(floats(20, low=-4, high=4), threshold=2).against(lambda x: np.log1p(np.exp(x.clip(-2, 2)))),
    ],
)
def soft_relu(x: Value, *, threshold: float = 40.0) -> Value:
    out: Value = softplus(clamp(x, -threshold, threshold))
    return out


@soft_relu.gradient
def _soft_relu_gradient(out: Value, cotangent: Value, *, threshold: float = 40.0) -> Value:
    # A clipped output lies on one of these limits, give or take its rounding.
    low, high = np.logaddexp(0, [-threshold, threshold]).tolist()
    rounding = 4 * float(np.finfo(out.dtype).eps)
    unclipped = (out > low + rounding) & (out < high * (1 - rounding))
    return g.where(unclipped, cotangent * (1 - g.exp(-out)), 0)


@operator("X -> Out", gradient=FROM_OUTPUT, samples=_samples(slope=0.4, offset=0.3))
def hard_sigmoid(x: Value, *, slope: float = 0.2, offset: float = 0.5) -> Value:
    return clamp(x * slope + offset, 0, 1)


@hard_sigmoid.gradient
def _hard_sigmoid_gradient(out: Value, cotangent: Value, *, slope: float = 0.2) -> Value:
    return g.where((out > 0) & (out < 1), cotangent * slope, 0)


@operator(
    "X -> Out",
    gradient=FROM_INPUT,
    samples=[
        *_samples(),
        Sample(floats(20, low=-4, high=4), threshold=4, scale=3, offset=2).against(
            lambda x: x * (x + 2).clip(0, 4) / 3
        ),
    ],
    rejects=[(Sample(floats(2), scale=0), "scale must not be 0")],
)
def hard_swish(x: Value, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Value:
    g.require(scale != 0, "scale must not be 0")
    return x * (clamp(x + offset, 0, threshold) * (1 / scale))


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples())
def softsign(x: Value) -> Value:
    return x / (1 + g.absolute(x))


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples(scale_a=0.5, scale_b=2))
def stanh(x: Value, *, scale_a: float = 0.67, scale_b: float = 1.7159) -> Value:
    return scale_b * g.tanh(scale_a * x)


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples())
def tanh_shrink(x: Value) -> Value:
    return x - g.tanh(x)


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples(threshold=1.5))
def hard_shrink(x: Value, *, threshold: float = 0.5) -> Value:
    return g.where(g.absolute(x) <= threshold, 0, x)


@operator(
    "X -> Out",
    gradient=FROM_INPUT,
    samples=_samples(**{"lambda": 1.5}),
    rejects=[(Sample(floats(2), **{"lambda": -1}), "must not be negative")],
)
def softshrink(x: Value, *, lambda_: float = 0.5) -> Value:
    g.require(lambda_ >= 0, f"the threshold must not be negative, got {lambda_}")
    return g.where(g.absolute(x) <= lambda_, 0, g.where(x > 0, x - lambda_, x + lambda_))


@operator("X -> Out", gradient=FROM_INPUT, samples=_samples(threshold=-0.5))
def thresholded_relu(x: Value, *, threshold: float = 1.0) -> Value:
    return g.where(x <= threshold, 0, x)
