"""What many operators require of their inputs and attributes, each with its one message."""

from collections.abc import Collection

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import DType

_MOST_UNROLLED = 1000


def require_floats(x: Value) -> Value:
    g.require(x.dtype.kind == "f", f"needs floating-point values, got {x}")
    return x


def require_alike(x: Value, *others: Value | None) -> None:
    for other in others:
        g.require(other is None or g.shapes_equal(x.shape, other.shape), f"{x} and {other} must have the same shape")


def require_choice(noun: str, given: str, choices: Collection[str]) -> None:
    g.require(given in choices, f"{noun} must be one of {', '.join(choices)}, got {given!r}")


def share_of(count: int, fraction: float, noun: str) -> int:
    """Rounded down from a float32, as in Fluid."""
    g.require(abs(count * fraction) < 2**31, f"{noun} is out of range: {fraction:g}")
    return int(np.float32(count * fraction))


def require_unrollable(noun: str, count: int) -> None:
    """For a number of repeats, each of which is traced."""
    g.require(count <= _MOST_UNROLLED, f"{noun} may be at most {_MOST_UNROLLED}, got {count}")


def one_number(x: Value, noun: str, dtype: DType | None = None) -> Value:
    """The one element of `x`, with no axes."""
    g.require(g.sizes_equal(x.size, 1), f"{noun} must be one number, got {x}")
    return g.reshape(x, ()) if dtype is None else g.cast(g.reshape(x, ()), dtype)
