"""What a launch is for and what it costs. Plans carry this for the profiler, and no step evaluates it."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from headrace.runtime.scope import Array
from headrace.sizes import Maximum, Minimum, Quotient, Size, Symbol

Formula: TypeAlias = int | tuple[Any, ...]
"""A size in a form that can be cached: a constant, `("slot", number)`, or a NumPy function's name and its operands."""


class Cost(NamedTuple):
    kernel: str
    operators: tuple[int, ...]
    """The numbers of those that it computes, the chief one first. Programs on different lines share a plan."""
    flops: Formula
    bytes: Formula


def formula(size: Size, slots: Mapping[Any, int]) -> Formula:
    match size:
        case int():
            return size
        case Symbol():
            return "slot", slots[size]
        case Quotient():
            return "floor_divide", formula(size.dividend, slots), ("maximum", formula(size.divisor, slots), 1)
        case Maximum() | Minimum():
            return "maximum" if isinstance(size, Maximum) else "minimum", *(formula(x, slots) for x in size.operands)
    return "add", *(("multiply", k, *(formula(x, slots) for x in atoms)) for atoms, k in size.terms.items())


def slots_in(formula: Formula) -> Iterator[int]:
    if isinstance(formula, tuple):
        name, *operands = formula
        yield from operands if name == "slot" else (slot for each in operands for slot in slots_in(each))


def value_of(formula: Formula, slots: Mapping[int, Array]) -> Array | int:
    """For many values of the slots at once."""
    if isinstance(formula, int):
        return formula
    name, *operands = formula
    if name == "slot":
        return slots[operands[0]]
    return reduce(getattr(np, name), (value_of(each, slots) for each in operands))
