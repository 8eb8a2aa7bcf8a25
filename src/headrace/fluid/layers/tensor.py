"""Making, filling, copying and casting variables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Parameter, Variable, convert_dtype, convert_np_dtype_to_dtype_
from headrace.fluid.initializer import Constant, Initializer
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.size_inputs import Integers, constants_of, has_variable
from headrace.fluid.layers.spellings import any_layer
from headrace.fluid.param_attr import ParamAttr, ParamSpec
from headrace.runtime.scope import Array

__all__ = [
    *("assign", "cast", "create_global_var", "create_parameter", "create_tensor", "fill_constant"),
    *("fill_constant_batch_size_like", "ones", "ones_like", "zeros", "zeros_like"),
]
__getattr__ = any_layer

_VALUE_LISTS = {"bool": "bool_values", "float32": "fp32_values", "int32": "int32_values", "int64": "int64_values"}


def create_tensor(dtype: DTypeSpec, name: str | None = None, persistable: bool = False) -> Variable:
    """A variable with no value yet, for an operator to write."""
    helper = LayerHelper("create_tensor", name=name)
    return helper.create_variable(name=helper.name, dtype=dtype, persistable=persistable)


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeSpec,
    name: str | None = None,
    attr: ParamSpec = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A variable that optimizers train. With `attr`, `name` is only the prefix of a generated name."""
    helper = LayerHelper("create_parameter", name=name)
    attr = ParamAttr(name=name) if attr is None else attr
    parameter: Parameter = helper.create_parameter(attr, shape, dtype, is_bias, default_initializer)
    return parameter


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeSpec,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable of the first block, which the startup program fills with `value`. `force_cpu` has no effect."""
    helper = LayerHelper("global_var", name=name)
    var = helper.create_global_variable(persistable, name=name, shape=shape, dtype=dtype, stop_gradient=True)
    helper.set_variable_initializer(var, Constant(value, force_cpu))
    return var


def cast(x: Variable, dtype: DTypeSpec) -> Variable:
    """`x` as `dtype`. Floats become integers by losing their fractions."""
    helper = LayerHelper("cast", x=x)
    return helper.emit("cast", {"X": x}, in_dtype=helper.input_dtype("x"), out_dtype=convert_np_dtype_to_dtype_(dtype))


def assign(input: Variable | Array, output: Variable | None = None) -> Variable:
    """A copy of a variable or of a NumPy array, written to `output` if that is given."""
    helper = LayerHelper("assign")
    if not isinstance(input, np.ndarray):
        return helper.emit("assign", {"X": input}, into={"Out": output})
    if input.dtype.name not in _VALUE_LISTS:
        hint = f"convert it with astype to one of {', '.join(_VALUE_LISTS)}"
        raise user_line().error(f"assign: a program cannot hold an array of {input.dtype}", hint)
    attrs = {"shape": input.shape, "dtype": convert_np_dtype_to_dtype_(input.dtype.name)}
    values = {_VALUE_LISTS[input.dtype.name]: input.ravel().tolist()}
    return helper.emit("assign_value", {}, "Out", into={"Out": output}, **attrs, **values)


def _filling(dtype: DTypeSpec, value: float) -> dict[str, Any]:
    """The attributes for a constant. Its text keeps the digits that a float32 attribute loses."""
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    if not isinstance(number, int | float):
        found = "a Variable" if isinstance(value, Variable) else repr(value)
        raise user_line().error(f"the value to fill with must be a number, got {found}")
    is_whole = "int" in convert_dtype(dtype) and math.isfinite(number)
    text = str(int(number) if is_whole else float(number))
    return {"dtype": convert_np_dtype_to_dtype_(dtype), "value": number, "str_value": text}


def shape_inputs(shape: Integers) -> dict[str, Any]:
    """The int32 inputs for a shape that is a variable or holds any."""

    def as_int32(size: int | Variable) -> Variable:
        if not isinstance(size, Variable):
            return fill_constant([1], "int32", size, force_cpu=True)
        return cast(size, "int32") if convert_dtype(without_gradient(size).dtype) == "int64" else size

    if isinstance(shape, Variable):
        return {"ShapeTensor": as_int32(shape)}
    return {"ShapeTensorList": list(map(as_int32, shape))} if has_variable(shape) else {}


def fill_constant(
    shape: Integers, dtype: DTypeSpec, value: float | Variable, force_cpu: bool = False, out: Variable | None = None
) -> Variable:
    """`value` in every element, written to `out` if that is given. `force_cpu` has no effect.

    Unlike Fluid, which gives 0 for `-inf`, it gives `-inf`.
    """
    helper = LayerHelper("fill_constant")
    if out is not None and convert_dtype(out.dtype) != convert_dtype(dtype):
        raise user_line().error(f"fill_constant: {out.name} is {convert_dtype(out.dtype)}, not {convert_dtype(dtype)}")
    inputs, attrs = shape_inputs(shape), {"shape": constants_of(shape), "force_cpu": force_cpu}
    if isinstance(value, Variable):
        inputs["ValueTensor"], attrs["dtype"] = value, convert_np_dtype_to_dtype_(dtype)
    else:
        attrs |= _filling(dtype, value)
    return without_gradient(helper.emit("fill_constant", inputs, "Out", into={"Out": out}, **attrs))


def fill_constant_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DTypeSpec,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    """`fill_constant`, with the size on axis `output_dim_idx` taken from axis `input_dim_idx` of `input`."""
    op_type = "fill_constant_batch_size_like"
    attrs = {"shape": shape, "input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx, "force_cpu": force_cpu}
    attrs |= _filling(dtype, value)
    return without_gradient(LayerHelper(op_type).emit(op_type, {"Input": input}, "Out", into=None, **attrs))


def zeros(shape: Integers, dtype: DTypeSpec, force_cpu: bool = False) -> Variable:
    """0 in every element. `force_cpu` has no effect."""
    return fill_constant(shape, dtype, 0, force_cpu)


def ones(shape: Integers, dtype: DTypeSpec, force_cpu: bool = False) -> Variable:
    """1 in every element. `force_cpu` has no effect."""
    return fill_constant(shape, dtype, 1, force_cpu)


def zeros_like(x: Variable, out: Variable | None = None) -> Variable:
    """Zeros with the shape and dtype of `x`, written to `out` if that is given."""
    return without_gradient(LayerHelper("zeros_like").emit("fill_zeros_like", {"X": x}, into={"Out": out}))


def ones_like(x: Variable, out: Variable | None = None) -> Variable:
    """Ones with the shape and dtype of `x`, written to `out` if that is given."""
    return LayerHelper("ones_like").emit("fill_any_like", {"X": x}, into={"Out": out}, value=1)
