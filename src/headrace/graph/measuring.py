"""Sizes that come from tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace.graph.autodiff import Alias
from headrace.graph.core import BOOL, INT64, Array, Value, measured_in
from headrace.graph.elementwise import Cast, Elementwise, StopGradient, cast
from headrace.graph.facts import current_facts, is_fed, require, size_at_least, sizes_equal
from headrace.graph.indexing import Check
from headrace.graph.sources import Constant, Extent
from headrace.graph.views import Broadcast, Concat, Reshape, Slice, Transpose, reshape
from headrace.sizes import Size, bounds_of, largest, smallest, symbols_of
from headrace.traversal import post_order

LARGEST_SIZE = 1 << 31
"""A measure must be below this, so that no product of two overflows."""

_LONGEST_SHAPE_TENSOR = 16


class _Undecided(Exception):
    """Only the data can tell."""


def _at_least(a: Size, b: Size) -> bool:
    """From their bounds, or else by a guard."""
    low, high = bounds_of(a - b)
    if low < 0 <= high and (measured_in(a - b) or not is_fed()):
        raise _Undecided
    return size_at_least(a, b)


def _equal(a: Size, b: Size) -> bool:
    low, high = bounds_of(a - b)
    if a != b and low <= 0 <= high and (measured_in(a - b) or not is_fed()):
        raise _Undecided
    return sizes_equal(a, b)


def _quotient(a: Size, b: Size) -> Size:
    if not _at_least(b, 1):
        raise _Undecided
    return a // b


def _remainder(a: Size, b: Size) -> Size:
    return a - b * (_quotient(a, b) if _at_least(a, 0) else -_quotient(-a, b))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "negative": np.negative,
    "maximum": np.frompyfunc(largest, 2, 1),
    "minimum": np.frompyfunc(smallest, 2, 1),
    "absolute": np.frompyfunc(lambda a: largest(a, -a), 1, 1),
    "floor_divide": np.frompyfunc(_quotient, 2, 1),
    "fmod": np.frompyfunc(_remainder, 2, 1),
    "equal": np.frompyfunc(lambda a, b: int(_equal(a, b)), 2, 1),
    "less": np.frompyfunc(lambda a, b: int(not _at_least(a, b)), 2, 1),
    "less_equal": np.frompyfunc(lambda a, b: int(_at_least(b, a)), 2, 1),
    "where": np.frompyfunc(lambda test, a, b: a if test else b, 3, 1),
}

_LOGIC: dict[str, Callable[..., Any]] = {"bitwise_and": np.minimum, "bitwise_or": np.maximum, "invert": lambda x: 1 - x}
"""On booleans, which are 0 or 1 here."""


def measure(x: Value) -> Size:
    """The one integer in `x`, as a size. The step fails if it is negative.

    Only if it cannot be followed back to constants and sizes does it wait for the data.
    """
    require(x.dtype.kind in "iu" and sizes_equal(x.size, 1), f"a size must be one integer, got {x}")
    if (known := known_integers(x)) is not None:
        return known[0]
    facts, scalar = current_facts(), cast(reshape(x, ()), INT64)
    [merged] = facts.merger([scalar])
    if merged not in facts.findings.known:
        symbol = facts.findings.known[merged] = facts.new_symbol()
        facts.findings.measures[symbol] = scalar
    return facts.findings.known[merged]


def known_integers(x: Value) -> list[Size] | None:
    """The elements of a short tensor that was computed from constants and sizes alone, such as a shape."""
    found: dict[Value, Array] = {}
    values = post_order([x], lambda value: value.inputs if _is_short(value) else ())
    if not all(_is_short(value) and (value.inputs or isinstance(value.op, Constant | Extent)) for value in values):
        return None
    try:
        for value in values:
            found[value] = np.asarray(_elements(value, [found[source] for source in value.inputs]), object)
    except _Undecided:
        return None
    return list(found[x].flat)


def _is_short(value: Value) -> bool:
    return value.dtype.kind in "iub" and not symbols_of(*value.shape) and value.size in range(_LONGEST_SHAPE_TENSOR + 1)


def _elements(value: Value, inputs: list[Array]) -> Array:
    match value.op:
        case Constant() as op:
            return op.evaluate().astype(INT64 if op.dtype == BOOL else op.dtype).astype(object)
        case Extent(size):
            return np.array(size, object)
        case Cast(dtype) if dtype.itemsize >= 4:
            return inputs[0]
        case Cast(dtype) if dtype == BOOL:
            return np.asarray(1 - _ARITHMETIC["equal"](inputs[0], 0), object)
        case Check() if inputs[1].all():
            return inputs[0]
        case Reshape() | Broadcast() | Transpose() | Slice() | Concat() | Alias() | StopGradient() if (
            not value.op.symbols
        ):
            return value.op.evaluate(*inputs)
        case Elementwise(name) if name in _ARITHMETIC:
            return np.asarray(_ARITHMETIC[name](*inputs), object)
        case Elementwise(name) if name in _LOGIC and value.dtype == BOOL:
            return np.asarray(_LOGIC[name](*inputs), object)
    raise _Undecided
