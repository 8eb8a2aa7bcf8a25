"""What many operators require of their inputs and attributes, each with its one message."""

from collections.abc import Collection

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import DType


def require_floats(x: Value) -> Value:
    g.require(x.dtype.kind == "f", f"needs floating-point values, got {x}")
    return x


def require_alike(x: Value, *others: Value | None) -> None:
    for other in others:
        g.require(other is None or g.shapes_equal(x.shape, other.shape), f"{x} and {other} must have the same shape")


def require_choice(noun: str, given: str, choices: Collection[str]) -> None:
    g.require(given in choices, f"{noun} must be one of {', '.join(choices)}, got {given!r}")


def one_number(x: Value, noun: str, dtype: DType | None = None) -> Value:
    """The one element of `x`, with no axes."""
    g.require(g.sizes_equal(x.size, 1), f"{noun} must be one number, got {x}")
    return g.reshape(x, ()) if dtype is None else g.cast(g.reshape(x, ()), dtype)
