"""Operators that are C functions over row-major buffers."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace.custom.c_compiler import load_function
from headrace.custom.c_prototypes import Parameter, Prototype, read_prototype
from headrace.custom.c_sources import Source
from headrace.custom.host_calls import HostOperator, Like, Spec
from headrace.custom.operators import Attributes, CustomOperator, described, registered
from headrace.errors import user_line
from headrace.graph import Value
from headrace.graph.core import Array


class _FromC(HostOperator):
    def __init__(self, prototype: Prototype, function: Any, like: Like | None) -> None:
        super().__init__(prototype.name, prototype.origin, like)
        self._prototype, self._function = prototype, function
        self._buffers = [*prototype.inputs, *prototype.outputs]
        numbers = [each for each in prototype.parameters if not each.is_buffer]
        self._sizes = {each.name: size for each in numbers if (size := prototype.size_in(each))}
        self._attributes = [each for each in numbers if each.name not in self._sizes]
        function.restype = ctypes.c_int
        function.argtypes = [
            ctypes.c_void_p if each.is_buffer else np.ctypeslib.as_ctypes_type(each.dtype)
            for each in prototype.parameters
        ]

    def _of_its_kind(self, function: Callable[..., Any]) -> CustomOperator:
        raise TypeError(f"{user_line()}: make the gradient of {self.name} with composed, from_numpy or from_c")

    def _usual_specs(self, inputs: Sequence[Value]) -> list[Spec]:
        return [Spec(inputs[0].shape, each.dtype) for each in self._prototype.outputs]

    def _check(self, inputs: Sequence[Value], outputs: Sequence[Spec], attributes: Attributes) -> None:
        counts = len(self._prototype.inputs), len(self._prototype.outputs)
        if counts != (len(inputs), len(outputs)):
            found = f"has {counts[0]} inputs and {counts[1]} outputs, but needs {len(inputs)} and {len(outputs)}"
            raise self._error(found, "an input is a const pointer, and an output is a plain one")
        given: list[Value | Spec] = [*inputs, *outputs]
        for buffer, x in zip(self._buffers, given):
            if x.dtype != buffer.dtype:
                raise self._error(f"`{buffer}` takes {buffer.dtype}, got {described(x)}", "cast it, or change the C")
            for name, (owner, axis) in self._sizes.items():
                if owner == buffer.name and axis is not None and axis >= len(x.shape):
                    raise self._error(f"takes {name}, but {owner} is {described(x)}")
        if (names := sorted(each.name for each in self._attributes)) != sorted(attributes):
            hint = f"a size has a name like {self._buffers[0].name}_size or {self._buffers[0].name}_dim0"
            raise self._error(f"takes the attributes {names}, got {sorted(attributes)}", hint)
        for each in self._attributes:
            if not _fits(attributes[each.name], each):
                raise self._error(f"`{each}` cannot hold {attributes[each.name]!r}")

    def _run(self, inputs: Sequence[Array], outputs: Sequence[Spec], attributes: Attributes, is_gradient: bool) -> Any:
        results = [np.zeros(spec.shape, spec.dtype) for spec in outputs]
        arrays = [*(np.require(x, requirements=["C", "A"]) for x in inputs), *results]
        buffers = {each.name: array for each, array in zip(self._buffers, arrays)}
        arguments = {**attributes, **{name: array.ctypes.data for name, array in buffers.items()}}
        for name, (owner, axis) in self._sizes.items():
            arguments[name] = buffers[owner].size if axis is None else buffers[owner].shape[axis]
        if status := self._function(*(arguments[each.name] for each in self._prototype.parameters)):
            raise self._error(f"failed with the status {status} on {', '.join(map(described, inputs))}")
        return results


def _fits(value: Any, parameter: Parameter) -> bool:
    if parameter.dtype.kind in "iu":
        return isinstance(value, int) and np.iinfo(parameter.dtype).min <= value <= np.iinfo(parameter.dtype).max
    return isinstance(value, bool if parameter.dtype.kind == "b" else int | float)


def from_c(
    source: str | os.PathLike[str], name: str, *, version: str | int = "", like: Like | None = None
) -> CustomOperator:
    """An operator from the function `name` in some C, or in a file of it. The function returns 0 unless it fails.

    Its const pointers are the inputs, and its other pointers the outputs. For a pointer `x`, the int64_t `x_size` is
    its count of elements and `x_dim0` its first size. Other numbers are attributes. A new `version` compiles it anew.
    """
    if not (isinstance(name, str) and name.isidentifier()):
        raise user_line().error(f"from_c takes the name of a C function, got {name!r}")
    code = Source.read(source)
    prototype = read_prototype(code, name)
    return registered(_FromC(prototype, load_function(code, prototype, str(version)), like))
