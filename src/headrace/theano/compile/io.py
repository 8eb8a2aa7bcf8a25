"""A function's inputs and outputs, with their options."""

from dataclasses import dataclass
from typing import Any


@dataclass
class In:
    """`value` is its default and, with an `update`, its first state. A function never changes or keeps an argument, so
    `mutable` and `borrow` have no effect."""

    variable: Any
    name: str | None = None
    value: Any = None
    update: Any = None
    mutable: bool | None = None
    strict: bool = False
    allow_downcast: bool | None = None
    autoname: bool = True
    implicit: bool | None = None
    borrow: bool | None = None


def Param(
    variable: Any,
    default: Any = None,
    name: str | None = None,
    mutable: bool = False,
    strict: bool = False,
    allow_downcast: bool | None = None,
    implicit: bool | None = None,
    borrow: bool | None = None,
) -> In:
    """`In`, as it was called before 0.8."""
    return In(variable, name, default, None, mutable, strict, allow_downcast, True, implicit, borrow)


@dataclass
class Out:
    """Every result is a new array, so `borrow` has no effect."""

    variable: Any
    borrow: bool = False
