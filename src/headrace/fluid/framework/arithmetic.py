"""The operators that Python's arithmetic and comparisons on variables append."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework.dtypes import convert_dtype, dtype_is_floating
from headrace.program.desc import VarType

if TYPE_CHECKING:
    from headrace.fluid.framework.variable import Variable


def derive(source: Variable, op_type: str, inputs: dict[str, Any], key: str = "tmp", /, **attrs: Any) -> Variable:
    """The output of a new operator in the program of `source`, with the next name for `key`."""
    block = source.block.program.current_block()
    out = block.create_var(name=unique_name.generate(key), dtype=source.dtype)
    block.append_op(op_type, inputs, {"Out": out}, attrs)
    return out


def cast(var: Variable, dtype: VarType) -> Variable:
    return derive(var, "cast", {"X": var}, in_dtype=var.dtype, out_dtype=dtype)


def scaled(var: Variable, scale: float, bias: float) -> Variable:
    if not dtype_is_floating(var.dtype) and (scale % 1 or bias % 1):
        message = f"{var.name} is {convert_dtype(var.dtype)}, and cannot be combined with a fraction"
        raise user_line().error(message, "cast it first, with astype('float32')")
    return derive(var, "scale", {"X": var}, scale=scale, bias=bias)


def _filled(like: Variable, shape: tuple[int, ...], value: float) -> Variable:
    attrs = {"dtype": like.dtype, "value": value}
    if -1 in shape:
        batch_axis = shape.index(-1)
        attrs |= {"input_dim_idx": batch_axis, "output_dim_idx": batch_axis}
        # Other sizes that vary are left to broadcasting.
        sizes = [1 if size < 0 and axis != batch_axis else size for axis, size in enumerate(shape)]
        out = derive(like, "fill_constant_batch_size_like", {"Input": like}, shape=sizes, **attrs)
    else:
        out = derive(like, "fill_constant", {}, shape=shape, **attrs)
    out.stop_gradient = True
    return out


def _as_number(operand: Any) -> float | None:
    is_array = isinstance(operand, np.ndarray | np.generic) and operand.size == 1 and operand.dtype.kind in "biuf"
    return float(operand.item() if is_array else operand) if is_array or isinstance(operand, int | float) else None


def combine(op_type: str, x: Variable, y: Variable) -> Variable:
    """Append `op_type` in the dtype of `x`, with the last axes lined up as in NumPy."""
    return derive(x, op_type, {"X": x, "Y": y if y.dtype == x.dtype else cast(y, x.dtype)}, axis=-1)


def binary(
    op_type: str, *, as_scale: Callable[[float], tuple[float, float]] | None = None, reflected: bool = False
) -> Callable[[Variable, Any], Variable]:
    """A method that appends `op_type`. With a Python number, `as_scale` gives a scale and a bias to use instead."""

    def method(var: Variable, other: Any) -> Any:
        from headrace.fluid.framework.variable import Variable  # which is defined in terms of this function

        if as_scale is not None and isinstance(other, int | float):
            return scaled(var, *as_scale(float(other)))
        if not isinstance(other, Variable):
            if (number := _as_number(other)) is None:
                return NotImplemented
            other = _filled(var, var.shape if reflected else (1,), number)
        if other.dtype != var.dtype:
            other = cast(other, var.dtype)
        x, y = (other, var) if reflected else (var, other)
        # A right operand that is a batch lines up with the first axis, so `losses * rewards` pairs [n, 1] with [n].
        by_rows = y.shape[:1] == (-1,) and len(x.shape) != len(y.shape)
        return derive(var, op_type, {"X": x, "Y": y}, axis=0 if by_rows else -1)

    return method


def divide(var: Variable, other: Any) -> Variable:
    """Only floats can be divided by scaling them."""
    as_scale = (lambda number: (1 / number, 0)) if dtype_is_floating(var.dtype) else None
    return binary("elementwise_div", as_scale=as_scale)(var, other)
