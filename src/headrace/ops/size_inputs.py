"""Sizes, positions and axes that an operator takes from tensors, in place of an attribute."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import measured_in
from headrace.graph.facts import current_facts
from headrace.sizes import Size

Integer = Size | Value
"""A size if it follows from constants and shapes. Otherwise an int64 scalar, known only as the step runs."""

Parts = Sequence[Value]


def integer(x: Value) -> Integer:
    g.require(x.dtype.kind in "iu" and g.sizes_equal(x.size, 1), f"needs one integer, got {x}")
    known = g.known_integers(x)
    return g.cast(g.reshape(x, ()), g.INT64) if known is None else known[0]


def integers(attribute: Sequence[int], whole: Value | None, parts: Parts = (), unknown: int = -1) -> list[Integer]:
    """From a tensor for each, or else from one tensor for all, or else from the attribute."""
    if not parts and whole is not None:
        g.require(whole.rank == 1, f"needs a vector of integers, got {whole}")
        parts = g.split(whole, [1] * g.fixed(whole.size), 0)
    if not parts:
        return list(attribute)
    found = list(map(integer, parts))
    if _declaring() and len(attribute) == len(found):
        # No tensor has a value yet, but the attribute repeats the constants among them, and has `unknown` for the rest.
        return [each if constant == unknown else constant for each, constant in zip(found, attribute)]
    return found


def sizes(attribute: Sequence[int], whole: Value | None, parts: Parts = ()) -> list[Size]:
    return list(map(as_size, integers(attribute, whole, parts)))


def as_size(number: Integer) -> Size:
    return g.measure(number) if isinstance(number, Value) else number


def from_data(number: Integer) -> bool:
    """Whether no choice can be made by `number` while tracing."""
    return isinstance(number, Value) or bool(measured_in(number))


def axes_from(attribute: Sequence[int], whole: Value | None, parts: Parts = ()) -> list[int] | None:
    """None while a Program is built, if the axes are in tensors: see `of_unknown_shape`."""
    if _declaring() and (parts or whole is not None):
        return None
    found = integers(attribute, whole, parts)
    g.require(not any(map(from_data, found)), "an axis cannot depend on the data", "pass a number or a constant")
    return [g.fixed(as_size(each)) for each in found]


def of_unknown_shape(like: Value, rank: int) -> Value:
    """A result that only declares its dtype and rank."""
    return g.full([current_facts().new_symbol() for _ in range(rank)], 0, like.dtype)


def _declaring() -> bool:
    return current_facts().example is None
