"""The operators that indexing a variable appends."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from headrace.errors import user_line
from headrace.fluid.framework.arithmetic import derive

if TYPE_CHECKING:
    from headrace.fluid.framework.variable import Variable

_TO_THE_END = 10_000_000
"""Fluid's mark for an open end, which is kept so that programs come out the same."""


def _constant(var: Variable, bound: Any) -> int | None:
    try:
        return None if bound is None else operator.index(bound)
    except TypeError:
        message = f"{var.name} can be indexed by whole numbers and slices of them, got {type(bound).__name__}"
        raise user_line().error(message) from None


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
    """`var[item]`, for constant indices and slices."""
    ranges: list[tuple[int, int, int]] = []
    dropped: list[int] = []
    reversed_axes = []
    for axis, entry in enumerate(_one_per_axis(var, item)):
        size = var.shape[axis]
        if isinstance(entry, slice):
            start, end, step = (_constant(var, bound) for bound in (entry.start, entry.stop, entry.step))
            if (start, end, step) == (None, None, -1):
                reversed_axes.append(axis - len(dropped))
            elif step not in (None, 1):
                raise user_line().error(f"{var.name} can be sliced with a step of 1, or reversed with ::-1")
            elif (start, end) != (None, None):
                ranges.append((axis, start or 0, max(_TO_THE_END, size) if end is None else end))
        elif (position := _constant(var, entry)) is None:
            raise user_line().error(f"{var.name} cannot be indexed by None", "add an axis with layers.unsqueeze")
        elif size >= 0 and not -size <= position < size:
            raise IndexError(f"index {position} is outside axis {axis} of {var.name}, which has the size {size}")
        else:
            ranges.append((axis, position, position + 1 or max(_TO_THE_END, size)))
            dropped.append(axis)

    out = var
    if ranges:
        axes, starts, ends = zip(*ranges)
        attrs = {"axes": axes, "starts": starts, "ends": ends, "decrease_axis": dropped, "infer_flags": [1] * len(axes)}
        out = derive(var, "slice", {"Input": var}, f"{var.name}_slice", **attrs)
    if reversed_axes:
        out = derive(var, "reverse", {"X": out}, f"{var.name}_slice_reverse", axis=reversed_axes)
    return out
