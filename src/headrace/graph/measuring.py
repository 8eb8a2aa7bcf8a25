"""Sizes that come from tensors."""

import numpy as np

from headrace.graph.autodiff import Alias
from headrace.graph.core import INT64, Array, Value
from headrace.graph.elementwise import Cast, Elementwise, StopGradient, cast
from headrace.graph.facts import current_facts, require, sizes_equal
from headrace.graph.sources import Constant, Extent
from headrace.graph.views import Broadcast, Concat, Reshape, Slice, reshape
from headrace.sizes import Size, largest, smallest, symbols_of
from headrace.traversal import post_order

LARGEST_SIZE = 1 << 31
"""A measure must be below this, so that no product of two overflows."""

_LONGEST_SHAPE_TENSOR = 16
_ARITHMETIC = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "negative": np.negative,
    "maximum": np.frompyfunc(largest, 2, 1),
    "minimum": np.frompyfunc(smallest, 2, 1),
}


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
    for value in post_order([x], lambda value: value.inputs if _is_short(value) else ()):
        elements = _elements(value, [found[source] for source in value.inputs]) if _is_short(value) else None
        if elements is None:
            return None
        found[value] = np.asarray(elements, object)
    return list(found[x].flat)


def _is_short(value: Value) -> bool:
    return value.dtype.kind in "iu" and not symbols_of(*value.shape) and value.size in range(_LONGEST_SHAPE_TENSOR + 1)


def _elements(value: Value, inputs: list[Array]) -> Array | None:
    match value.op:
        case Constant() as op:
            return op.evaluate().astype(object)
        case Extent(size):
            return np.array(size, object)
        case Cast(dtype) if dtype.itemsize >= 4:
            return inputs[0]
        case Reshape() | Broadcast() | Slice() | Concat() | Alias() | StopGradient() if not value.op.symbols:
            return value.op.evaluate(*inputs)
        case Elementwise(name) if name in _ARITHMETIC:
            return np.asarray(_ARITHMETIC[name](*inputs), object)
    return None
