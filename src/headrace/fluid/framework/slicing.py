"""The operators that indexing a variable appends."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from headrace.errors import user_line
from headrace.fluid.framework.arithmetic import derive
from headrace.program.desc import VarType

if TYPE_CHECKING:
    from headrace.fluid.framework.variable import Variable

_TO_THE_END = 10_000_000
"""Fluid's mark for an open end, which is kept so that programs come out the same."""


def _is_variable(var: Variable, bound: Any) -> bool:
    return getattr(bound, "block", None) is not None and bound.block.program is var.block.program


def _bound(var: Variable, given: Any) -> Any:
    """None, a whole number or a variable."""
    try:
        return given if given is None or _is_variable(var, given) else operator.index(given)
    except TypeError:
        message = (
            f"{var.name} can be indexed by whole numbers, variables and slices of them, got {type(given).__name__}"
        )
        raise user_line().error(message) from None


def _as_variable(var: Variable, bound: int | Variable, dtype: VarType = VarType.INT32) -> Variable:
    if not isinstance(bound, int):
        return bound
    attrs = {"shape": [1], "dtype": dtype, "value": bound, "str_value": str(bound), "force_cpu": True}
    constant = derive(var, "fill_constant", {}, "_generated_var", **attrs)
    constant.stop_gradient = True
    return constant


def _next(position: Variable) -> Variable:
    one = _as_variable(position, 1, position.dtype)
    return derive(position, "elementwise_add", {"X": position, "Y": one}, "_generated_var", axis=-1)


def _range(start: Any, end: Any, step: Any, size: int) -> tuple[Any, Any, Any]:
    """A slice with its open ends filled in. A step that is a variable is taken to go forwards."""
    far = max(_TO_THE_END, size)
    first, last = (-1, -1 - far) if isinstance(step, int) and step < 0 else (0, far)
    return first if start is None else start, last if end is None else end, 1 if step is None else step


def _sliced(var: Variable, ranges: list[tuple[int, Any, Any, Any]], dropped: list[int]) -> Variable:
    axes, starts, ends, steps = zip(*ranges)
    op_type, given = "slice", {"starts": starts, "ends": ends}
    if not all(isinstance(step, int) and step == 1 for step in steps):
        op_type, given = "strided_slice", given | {"strides": steps}
    inputs: dict[str, Any] = {"Input": var}
    attrs = {"infer_flags": [1 if all(isinstance(each, int) for each in bounds) else -1 for bounds in ranges]}
    for name, bounds in given.items():
        attrs[name] = [bound if isinstance(bound, int) else -1 for bound in bounds]
        if not all(isinstance(bound, int) for bound in bounds):
            inputs[f"{name.title()}TensorList"] = [_as_variable(var, bound) for bound in bounds]
    return derive(var, op_type, inputs, f"{var.name}_{op_type}", axes=axes, decrease_axis=dropped, **attrs)


def _one_per_axis(var: Variable, item: Any) -> list[Any]:
    entries = list(item) if isinstance(item, tuple) else [item]
    for position, entry in enumerate(entries):
        if entry is Ellipsis:
            entries[position : position + 1] = [slice(None)] * (len(var.shape) - len(entries) + 1)
            break
    if len(entries) > len(var.shape):
        raise IndexError(f"{var.name} has {len(var.shape)} axes, and was given {len(entries)} indices")
    return entries


def index(var: Variable, item: Any) -> Variable:
    """`var[item]`, for indices and slices of numbers and variables."""
    ranges: list[tuple[int, Any, Any, Any]] = []
    dropped: list[int] = []
    reversed_axes = []
    for axis, entry in enumerate(_one_per_axis(var, item)):
        size = var.shape[axis]
        if isinstance(entry, slice):
            start, end, step = (_bound(var, bound) for bound in (entry.start, entry.stop, entry.step))
            is_whole = start is None and end is None
            if is_whole and isinstance(step, int) and step == -1:
                reversed_axes.append(axis - len(dropped))
            elif not is_whole or _is_variable(var, step) or step not in (None, 1):
                ranges.append((axis, *_range(start, end, step, size)))
        elif (position := _bound(var, entry)) is None:
            raise user_line().error(f"{var.name} cannot be indexed by None", "add an axis with layers.unsqueeze")
        elif not isinstance(position, int):
            ranges.append((axis, position, _next(position), 1))
            dropped.append(axis)
        elif size >= 0 and not -size <= position < size:
            raise IndexError(f"index {position} is outside axis {axis} of {var.name}, which has the size {size}")
        else:
            ranges.append((axis, position, position + 1 or max(_TO_THE_END, size), 1))
            dropped.append(axis)

    out = _sliced(var, ranges, dropped) if ranges else var
    if reversed_axes:
        out = derive(var, "reverse", {"X": out}, f"{var.name}_slice_reverse", axis=reversed_axes)
    return out
