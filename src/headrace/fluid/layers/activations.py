"""Functions that are applied to each element of one variable."""

from typing import Protocol

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.size_inputs import number_or_variable
from headrace.fluid.param_attr import ParamSpec

__all__ = [
    *("abs", "acos", "asin", "atan", "brelu", "ceil", "cos", "elu", "erf", "exp", "floor", "gelu", "hard_shrink"),
    *("hard_sigmoid", "hard_swish", "leaky_relu", "log", "log1p", "logsigmoid", "mish", "pow", "prelu", "reciprocal"),
    *("relu", "relu6", "round", "rsqrt", "selu", "sigmoid", "sign", "sin", "soft_relu", "softplus", "softshrink"),
    *("softsign", "sqrt", "square", "stanh", "swish", "tanh", "tanh_shrink", "thresholded_relu"),
]


class _Plain(Protocol):
    def __call__(self, x: Variable, name: str | None = None) -> Variable: ...


def _apply(op_type: str, x: Variable, name: str | None = None, **attrs: float | None) -> Variable:
    return LayerHelper(op_type, name=name).emit(op_type, {"X": x}, "Out", into=None, **attrs)


def _plain(op_type: str, formula: str) -> _Plain:
    def layer(x: Variable, name: str | None = None) -> Variable:
        return _apply(op_type, x, name)

    layer.__name__ = layer.__qualname__ = op_type
    layer.__doc__ = f"For each element, {formula}."
    return layer


abs = _plain("abs", "its magnitude")
acos = _plain("acos", "the angle from 0 to pi with that cosine")
asin = _plain("asin", "the angle from -pi/2 to pi/2 with that sine")
atan = _plain("atan", "the angle from -pi/2 to pi/2 with that tangent")
ceil = _plain("ceil", "the nearest whole number that is not below it")
cos = _plain("cos", "its cosine")
exp = _plain("exp", "e to that power")
floor = _plain("floor", "the nearest whole number that is not above it")
log = _plain("log", "its natural logarithm")
logsigmoid = _plain("logsigmoid", "log(sigmoid(x))")
reciprocal = _plain("reciprocal", "1 / x")
relu = _plain("relu", "max(x, 0)")
round = _plain("round", "the nearest whole number, with halves going away from 0")
rsqrt = _plain("rsqrt", "1 / sqrt(x)")
sigmoid = _plain("sigmoid", "1 / (1 + exp(-x))")
sin = _plain("sin", "its sine")
softplus = _plain("softplus", "log(1 + exp(x))")
softsign = _plain("softsign", "x / (1 + abs(x))")
sqrt = _plain("sqrt", "its square root")
square = _plain("square", "x * x")
tanh = _plain("tanh", "its hyperbolic tangent")
tanh_shrink = _plain("tanh_shrink", "x - tanh(x)")


def erf(x: Variable) -> Variable:
    """The Gauss error function."""
    return _apply("erf", x)


def log1p(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """`log(1 + x)`, written to `out` if that is given.

    Unlike Fluid, which rounds `1 + x` first, it keeps its precision near 0.
    """
    return LayerHelper("log1p", name=name).emit("log1p", {"X": x}, into={"Out": out})


def mish(x: Variable, threshold: float = 20, name: str | None = None) -> Variable:
    """`x * tanh(softplus(x))`. The softplus is taken as `x` above `threshold`, and as `exp(x)` below its negative."""
    return _apply("mish", x, name, threshold=threshold)


def sign(x: Variable) -> Variable:
    """-1, 0 or 1."""
    return _apply("sign", x)


def pow(x: Variable, factor: float | Variable = 1.0, name: str | None = None) -> Variable:
    """`x ** factor`. A variable as `factor` gets no gradient."""
    number, variable = number_or_variable(factor)
    return LayerHelper("pow", name=name).emit("pow", {"X": x, "FactorTensor": variable}, factor=number)


def relu6(x: Variable, threshold: float = 6.0, name: str | None = None) -> Variable:
    """`x` clipped to [0, threshold]."""
    return _apply("relu6", x, name, threshold=threshold)


def brelu(x: Variable, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None) -> Variable:
    """`x` clipped to [t_min, t_max]."""
    return _apply("brelu", x, name, t_min=t_min, t_max=t_max)


def leaky_relu(x: Variable, alpha: float = 0.02, name: str | None = None) -> Variable:
    """`max(x, alpha * x)`.

    Unlike Fluid, its gradient is right for an `alpha` above 1 too.
    """
    return _apply("leaky_relu", x, name, alpha=alpha)


def prelu(x: Variable, mode: str, param_attr: ParamSpec = None, name: str | None = None) -> Variable:
    """A ReLU that learns its slope below 0: one for "all" of `x`, or one for each "channel" or "element"."""
    helper = LayerHelper("prelu", name=name, x=x)
    sizes = helper.input("x").shape
    shapes = {"all": (1,), "channel": (1, *sizes[1:2], 1, 1), "element": (1, *sizes[1:])}
    if mode not in shapes:
        raise user_line().error(f"prelu: mode must be all, channel or element, got {mode!r}")
    alpha = helper.create_parameter(param_attr, shapes[mode], x.dtype, default_initializer=Constant(0.25))
    return helper.emit("prelu", {"X": x, "Alpha": alpha}, mode=mode)


def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    """`x` above 0, and `alpha * (exp(x) - 1)` below.

    Unlike Fluid, that holds for a negative `alpha` too, for which Fluid's values disagree with its gradient.
    """
    return _apply("elu", x, name, alpha=alpha)


def selu(x: Variable, scale: float | None = None, alpha: float | None = None, name: str | None = None) -> Variable:
    """`scale * elu(x, alpha)`, by default with the constants that make it self-normalising."""
    return _apply("selu", x, name, scale=scale, alpha=alpha)


def gelu(x: Variable, approximate: bool = False) -> Variable:
    """`x` times the normal distribution function at `x`, which `approximate` replaces with a tanh."""
    return _apply("gelu", x, approximate=approximate)


def swish(x: Variable, beta: float = 1.0, name: str | None = None) -> Variable:
    """`x * sigmoid(beta * x)`.

    Unlike Fluid, it uses `beta`, which Fluid ignores.
    """
    return _apply("swish", x, name, beta=beta)


def hard_sigmoid(x: Variable, slope: float = 0.2, offset: float = 0.5, name: str | None = None) -> Variable:
    """`slope * x + offset`, clipped to [0, 1]."""
    return _apply("hard_sigmoid", x, name, slope=slope, offset=offset)


def hard_swish(
    x: Variable, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0, name: str | None = None
) -> Variable:
    """`x * relu6(x + offset, threshold) / scale`.

    Unlike Fluid, its gradient is right for all arguments, and not only for the defaults.
    """
    return _apply("hard_swish", x, name, threshold=threshold, scale=scale, offset=offset)


def soft_relu(x: Variable, threshold: float = 40.0, name: str | None = None) -> Variable:
    """The softplus of `x` clipped to [-threshold, threshold].

    Unlike Fluid, no gradient passes below `-threshold`, where the result is constant.
    """
    return _apply("soft_relu", x, name, threshold=threshold)


def stanh(x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None) -> Variable:
    """`scale_b * tanh(scale_a * x)`."""
    return _apply("stanh", x, name, scale_a=scale_a, scale_b=scale_b)


def hard_shrink(x: Variable, threshold: float | None = None) -> Variable:
    """0 where `x` is within `threshold` (by default 0.5) of it, and `x` elsewhere."""
    return _apply("hard_shrink", x, threshold=threshold)


def softshrink(x: Variable, alpha: float | None = None) -> Variable:
    """`x` moved towards 0 by `alpha` (by default 0.5), and no further than 0."""
    return _apply("softshrink", x, None, **{"lambda": alpha})


def thresholded_relu(x: Variable, threshold: float | None = None) -> Variable:
    """`x` where it is above `threshold` (by default 1), and 0 elsewhere."""
    return _apply("thresholded_relu", x, threshold=threshold)
