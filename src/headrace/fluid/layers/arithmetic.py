"""Sums, products and scaling."""

import math
from collections.abc import Sequence
from typing import Protocol

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import named_result
from headrace.fluid.layers.size_inputs import number_or_variable
from headrace.fluid.layers.tensor import assign

__all__ = [
    *("addcmul", "clamp", "clip", "elementwise_add", "elementwise_div", "elementwise_floordiv", "elementwise_max"),
    *("elementwise_min", "elementwise_mod", "elementwise_mul", "elementwise_pow", "elementwise_sub", "increment"),
    *("matmul", "mul", "scale", "sum", "sums"),
]


class _Elementwise(Protocol):
    def __call__(
        self, x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
    ) -> Variable: ...


def _elementwise(op_type: str, result: str, difference: str = "") -> _Elementwise:
    def layer(x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None) -> Variable:
        helper = LayerHelper(op_type, name=name, act=act)
        return helper.append_activation(helper.emit(op_type, {"X": x, "Y": y}, axis=axis))

    layer.__name__ = layer.__qualname__ = op_type
    layer.__doc__ = f"{result}. The one with fewer axes is placed at `axis` of the other, by default at the end."
    layer.__doc__ += difference and f"\n\n{difference}"
    return layer


_KEEPS_ORDER = "Unlike Fluid, which swaps `x` and `y` if `x` has fewer axes, it keeps their order."
_EXACT = "Large integers are exact, and not rounded through float64."

elementwise_add = _elementwise("elementwise_add", "`x + y`")
elementwise_sub = _elementwise("elementwise_sub", "`x - y`")
elementwise_mul = _elementwise("elementwise_mul", "`x * y`")
elementwise_div = _elementwise("elementwise_div", "`x / y`, for integers rounded towards 0")
elementwise_floordiv = _elementwise("elementwise_floordiv", "`x / y` for integers, rounded towards 0", _KEEPS_ORDER)
elementwise_mod = _elementwise("elementwise_mod", "The remainder of `x / y`")
elementwise_pow = _elementwise("elementwise_pow", "`x ** y`", f"{_KEEPS_ORDER} {_EXACT}")
elementwise_max = _elementwise("elementwise_max", "The larger of `x` and `y`")
elementwise_min = _elementwise("elementwise_min", "The smaller of `x` and `y`")


def sums(input: Variable | Sequence[Variable], out: Variable | None = None) -> Variable:
    """The sum of variables of one shape, written to `out` if that is given."""
    return LayerHelper("sum").emit("sum", {"X": input}, into={"Out": out})


def sum(x: Variable | Sequence[Variable]) -> Variable:
    """The sum of variables of one shape. To add up the elements of one, use `reduce_sum`."""
    return sums(x)


def scale(
    x: Variable,
    scale: float | Variable = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """`x * scale + bias`, or without `bias_after_scale`, `(x + bias) * scale`. `scale` gets no gradient."""
    helper = LayerHelper("scale", name=name, act=act)
    number, variable = (None, scale) if isinstance(scale, Variable) else (scale, None)
    out = helper.emit(
        "scale", {"X": x, "ScaleTensor": variable}, scale=number, bias=bias, bias_after_scale=bias_after_scale
    )
    return helper.append_activation(out)


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    """Add `value` to a variable of one element.

    Unlike Fluid, its gradient passes whether or not it is in place. Fluid has one only in place.
    """
    return LayerHelper("increment").emit("increment", {"X": x}, into={"Out": x if in_place else None}, step=value)


def clip(x: Variable, min: float, max: float, name: str | None = None) -> Variable:
    """`x` within the limits. `name` is the very name of the result."""
    helper = LayerHelper("clip", name=name)
    return helper.emit("clip", {"X": x}, into=named_result(helper), min=min, max=max)


def clamp(
    input: Variable,
    min: float | Variable | None = None,
    max: float | Variable | None = None,
    output: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """`input` within the limits, which may be variables of one element; written to `output` if that is given.

    Unlike Fluid, which takes a missing `min` for 0, it then leaves negative numbers as they are.
    """
    if min is None and max is None:
        raise user_line().error("clamp: needs min or max")
    helper = LayerHelper("clamp", name=name)
    low, lower = number_or_variable(-math.inf if min is None else min)
    high, upper = number_or_variable(math.inf if max is None else max)
    limits = {"min": 0 if low is None else low, "max": math.inf if high is None else high}
    inputs = {"X": input, "Min": lower, "Max": upper}
    return helper.emit("clip", inputs, "Out", into={"Out": output}, **limits)


def addcmul(
    input: Variable,
    tensor1: Variable,
    tensor2: Variable,
    value: float = 1.0,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """`input + value * tensor1 * tensor2`, written to `out` if that is given. As in Fluid, `name` has no effect."""
    total = elementwise_add(input, elementwise_mul(tensor1, tensor2) * value)
    return total if out is None else assign(total, out)


def mul(
    x: Variable, y: Variable, x_num_col_dims: int = 1, y_num_col_dims: int = 1, name: str | None = None
) -> Variable:
    """The product of `x` and `y`, each flattened to a matrix after that many leading axes."""
    helper = LayerHelper("mul", name=name)
    return helper.emit("mul", {"X": x, "Y": y}, x_num_col_dims=x_num_col_dims, y_num_col_dims=y_num_col_dims)


def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    """`alpha` times the matrix product over the last two axes. Leading axes broadcast."""
    helper = LayerHelper("matmul", name=name)
    return helper.emit("matmul", {"X": x, "Y": y}, transpose_X=transpose_x, transpose_Y=transpose_y, alpha=alpha)
