"""Layers that call Python while a step runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from headrace.arguments import as_list, as_list_or_empty
from headrace.errors import Origin, ProgramError, user_line
from headrace.execution.sequences import Sequences, checked_offsets
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.lod_tensor import LoDTensor, native_array
from headrace.ops.control.user_functions import FUNCTIONS, Arrays, declaration
from headrace.program.desc import NUMPY_TYPES, VarDesc
from headrace.runtime.scope import Array

__all__ = ["Print", "py_func"]

Variables = Variable | Sequence[Variable] | None


def Print(
    input: Variable,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Variable:
    """`input` again. Its first `summarize` elements are printed whenever it, or its gradient, is computed.

    Unlike Fluid, `first_n` counts over all runs. Fluid counts afresh in each, and so prints every time.
    """
    [input] = _variables("input", [input])
    if print_phase.lower() not in ("forward", "backward", "both"):
        raise user_line().error(f"print_phase must be forward, backward or both, got {print_phase!r}")
    helper = LayerHelper(f"print_{input.name}")
    out = helper.create_variable_for_type_inference(input.dtype)
    out._desc.shape, out._desc.lod_level = input._desc.shape, input._desc.lod_level
    helper.emit(
        "print",
        {"In": input},
        into={"Out": out},
        first_n=first_n,
        message=message or "",
        summarize=summarize,
        print_tensor_name=print_tensor_name,
        print_tensor_type=print_tensor_type,
        print_tensor_shape=print_tensor_shape,
        print_tensor_lod=print_tensor_lod,
        print_phase=print_phase.upper(),
    )
    return out


def py_func(
    func: Callable[..., Any],
    x: Variables,
    out: Variables,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Variables = None,
) -> Variables:
    """Sets `out`, whose dtypes and shapes must be declared, to what `func` returns for the LoDTensors of `x`.

    `backward_func` takes `x`, `out` and the gradients of `out`, less those to skip, and returns the gradients of `x`.
    """
    inputs, outputs = _variables("x", x), _variables("out", out)
    skipped = [each.name for each in _variables("skip_vars_in_backward_input", skip_vars_in_backward_input)]
    if strangers := set(skipped) - {each.name for each in inputs + outputs}:
        raise user_line().error(f"py_func cannot skip {min(strangers)}, which is in neither x nor out")
    if unshaped := [each.name for each in outputs if not each._desc.shape]:
        raise user_line().error(f"py_func needs the shape of {unshaped[0]}", "declare it, with -1 for sizes that vary")
    attrs = {
        "forward_callable_id": _Forward(func, outputs).number,
        "backward_callable_id": -1 if backward_func is None else _Backward(backward_func, inputs).number,
        "backward_skips": [at for at, each in enumerate(inputs + outputs) if each.name in skipped],
        "out_types": [declaration(NUMPY_TYPES[each.dtype].name, each.shape, each.lod_level) for each in outputs],
    }
    LayerHelper("py_func").append_op("py_func", {"X": inputs}, {"Out": outputs}, attrs)
    return out


def _variables(argument: str, given: Variables) -> list[Variable]:
    listed = as_list_or_empty(given)
    for each in listed:
        if not isinstance(each, Variable):
            raise TypeError(f"{argument} takes Variables, got {type(each).__name__}")
    return listed


class _Function:
    """Registers a user's function, to be called on LoDTensors, with a result for each of `variables`."""

    def __init__(self, function: Callable[..., Any], variables: Sequence[Variable]) -> None:
        if not callable(function):
            raise TypeError(f"py_func takes functions, got {type(function).__name__}")
        self._function, self._declared = function, [replace(each._desc) for each in variables]
        self._origin: Origin = user_line()
        self.number = len(FUNCTIONS)
        FUNCTIONS.append(self)

    def __call__(self, arguments: Sequence[Arrays]) -> Sequence[Arrays]:
        raise NotImplementedError

    def _results(self, arguments: Sequence[Arrays]) -> Sequence[Any]:
        results = self._function(*(LoDTensor._holding(each[0], each[1:]) if each else None for each in arguments))
        results = as_list(results)
        if self._declared and len(results) != len(self._declared):
            raise self._error(f"{len(results)} values, not {len(self._declared)}")
        return results

    def _array(self, result: Any, name: str, shape: Sequence[int]) -> Array:
        array = native_array(result, f"py_func's result for {name}")
        if array.ndim != len(shape) or any(size not in (-1, real) for size, real in zip(shape, array.shape)):
            raise self._error(f"the shape {list(array.shape)} for {name}, which is {list(shape)}")
        return array

    def _error(self, what: str) -> ProgramError:
        return self._origin.error(f"py_func: {getattr(self._function, '__name__', 'its function')} returned {what}")


class _Forward(_Function):
    def __call__(self, arguments: Sequence[Arrays]) -> Sequence[Arrays]:
        return [self._fitted(result, var) for var, result in zip(self._declared, self._results(arguments))]

    def _fitted(self, result: Any, var: VarDesc) -> Arrays:
        array, dtype = self._array(result, var.name, var.shape), NUMPY_TYPES[var.dtype]
        if not np.can_cast(array.dtype, dtype, "same_kind"):
            raise self._error(f"{array.dtype} for {var.name}, which is declared {dtype}")
        levels = result.offsets if isinstance(result, LoDTensor) else []
        if len(levels) != var.lod_level:
            raise self._error(f"{len(levels)} levels of LoD for {var.name}, whose lod_level is {var.lod_level}")
        return [array, *checked_offsets(var.name, Sequences(array, levels))]


class _Backward(_Function):
    """Its last arguments are the variables themselves, which give the shapes of their gradients."""

    def __call__(self, arguments: Sequence[Arrays]) -> Sequence[Arrays]:
        count = len(arguments) - len(self._declared)
        return [
            [np.zeros_like(x) if result is None else self._array(result, f"the gradient of {var.name}", x.shape)]
            for var, [x], result in zip(self._declared, arguments[count:], self._results(arguments[:count]))
        ]
