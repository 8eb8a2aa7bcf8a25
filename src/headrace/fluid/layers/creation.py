"""Variables that are made from numbers alone. Where a layer takes a `device`, it has no effect."""

from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, convert_dtype, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import named_result, without_gradient
from headrace.fluid.layers.size_inputs import Integers, size_inputs
from headrace.fluid.layers.tensor import fill_constant
from headrace.program.desc import VarType

__all__ = ["arange", "full", "full_like", "linspace", "randint", "randn", "randperm"]

Number = float | Variable


def _as_variable(given: Number, dtype: DTypeSpec) -> Variable:
    return given if isinstance(given, Variable) else fill_constant([1], dtype, given)


def _or(dtype: DTypeSpec | None, default: DTypeSpec) -> VarType:
    return convert_np_dtype_to_dtype_(default if dtype is None else dtype)


def arange(
    start: Number, end: Number, step: Number = 1, dtype: DTypeSpec | None = None, name: str | None = None
) -> Variable:
    """The numbers from `start` up to but not including `end`, `step` apart; by default as float32."""
    helper, bounds = LayerHelper("range", name=name), {"Start": start, "End": end, "Step": step}
    inputs = {slot: _as_variable(bound, _or(dtype, "float32")) for slot, bound in bounds.items()}
    return without_gradient(helper.emit("range", inputs))


def linspace(start: Number, stop: Number, num: int | Variable, dtype: DTypeSpec) -> Variable:
    """`num` evenly spaced numbers, from `start` to `stop` inclusive.

    Unlike Fluid, which adds up steps and so drifts, it works each one out by itself.
    """
    inputs = {"Start": _as_variable(start, dtype), "Stop": _as_variable(stop, dtype), "Num": _as_variable(num, "int32")}
    return LayerHelper("linspace").emit("linspace", inputs)


def full(
    shape: Integers,
    fill_value: Number,
    out: Variable | None = None,
    dtype: DTypeSpec | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """`fill_value` in every element, by default as float32.

    Unlike Fluid, it honours `stop_gradient=False`, which Fluid overwrites.
    """
    helper, element = LayerHelper("full", name=name), _or(dtype, "float32")
    out = helper.create_variable_for_type_inference(element) if out is None else out
    fill_constant(shape, element, fill_value, out=out).stop_gradient = stop_gradient
    return out


def _make(
    helper: LayerHelper,
    op_type: str,
    inputs: dict[str, Any],
    out: Variable | None,
    dtype: VarType,
    stop_gradient: bool,
    **attrs: Any,
) -> Variable:
    if out is not None and out.dtype != dtype:
        found, wanted = convert_dtype(out.dtype), convert_dtype(dtype)
        raise user_line().error(f"{helper.layer_type}: {out.name} is {found}, not {wanted}")
    out = helper.emit(op_type, inputs, "Out", into={"Out": out}, dtype=dtype, **attrs)
    out.stop_gradient = stop_gradient
    return out


def full_like(
    input: Variable,
    fill_value: float,
    out: Variable | None = None,
    dtype: DTypeSpec | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """`fill_value`, rounded to float32, in the shape and by default the dtype of `input`."""
    helper = LayerHelper("full_like", name=name, input=input)
    element = _or(dtype, helper.input_dtype())
    return _make(helper, "fill_any_like", {"X": input}, out, element, stop_gradient, value=fill_value)


def randint(
    low: int,
    high: int | None = None,
    shape: Integers | None = None,
    out: Variable | None = None,
    dtype: DTypeSpec | None = None,
    device: str | None = None,
    stop_gradient: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    """Whole numbers drawn from [low, high), or with no `high` from [0, low). `name` is the very name of the result."""
    helper, element = LayerHelper("randint", name=name), _or(dtype, "int64")
    shape = [1] if shape is None else shape
    inputs = size_inputs(helper, shape, "ShapeTensor", "ShapeTensorList", VarType.INT64)
    low, high = (0, low) if high is None else (low, high)
    out = named_result(helper, element)["Out"] if out is None else out
    attrs = {"shape": None if inputs else shape, "low": low, "high": high, "seed": seed}
    return _make(helper, "randint", inputs, out, element, stop_gradient, **attrs)


def randn(
    shape: Sequence[int],
    out: Variable | None = None,
    dtype: DTypeSpec | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """Numbers from the standard normal distribution.

    Unlike Fluid, it draws new ones at each run. Fluid picks one of a hundred seeds while the program is built, and
    then repeats the same numbers.
    """
    helper = LayerHelper("randn", name=name)
    return _make(helper, "gaussian_random", {}, out, _or(dtype, "float32"), stop_gradient, shape=shape)


def randperm(
    n: int,
    out: Variable | None = None,
    dtype: DTypeSpec = "int64",
    device: str | None = None,
    stop_gradient: bool = True,
    seed: int = 0,
) -> Variable:
    """The whole numbers below `n`, in a random order."""
    return _make(LayerHelper("randperm"), "randperm", {}, out, _or(dtype, "int64"), stop_gradient, n=n, seed=seed)
