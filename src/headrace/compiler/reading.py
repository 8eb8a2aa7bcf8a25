"""How the kernel for a value will read its inputs, which decides whether they are worth storing."""

import math
from collections.abc import Sequence

from headrace.compiler.layouts import VIEWS, Orders
from headrace.compiler.structure import fills_vectors, is_depthwise, is_matmul, overlaps
from headrace.graph import Value
from headrace.graph.core import Multiple
from headrace.graph.heap import HeapWords
from headrace.graph.indexing import Gather, ReplaceRows
from headrace.graph.reductions import Contract
from headrace.graph.views import Broadcast, Pad, Reshape
from headrace.graph.windows import Fold, Unfold
from headrace.sizes import typical

FEW_OVERLAPS = 4
"""Cheap work is repeated for each window that an element is in, up to this many."""


def needed_in_memory(value: Value) -> Sequence[Value]:
    if isinstance(value.op, Multiple | HeapWords):
        return [x.inputs[0] if isinstance(x.op, Reshape) else x for x in value.inputs]
    if isinstance(value.op, ReplaceRows):
        return value.inputs[1:]
    return value.inputs[:1] if isinstance(value.op, Gather) else []


def read_as_prologue(value: Value, orders: Orders) -> list[tuple[Value, Value]]:
    """What its kernel takes in a vector at a time, and so may as well compute. Each comes with its direct user."""
    pairs = []
    for source in (_behind(x, VIEWS) for x in _streamed(value, orders)):
        pairs.append((source, value))
        if isinstance(source.op, Pad):
            pairs.append((_behind(source.inputs[0], VIEWS), source))
    return pairs


def read_repeatedly(value: Value, orders: Orders) -> list[Value]:
    """The computed values each of whose elements `value` reads many times."""
    if isinstance(value.op, Contract):
        views = VIEWS if is_matmul(value) else (*VIEWS, Pad)
        return [_behind(x, views) for x in value.inputs if x not in _streamed(value, orders)]
    if isinstance(value.op, Broadcast):
        return [_behind(value, (*VIEWS, Pad))]
    return [_behind(x, (*VIEWS, Pad)) for x in _windows(value) if overlap(x) > FEW_OVERLAPS]


def overlap(x: Value) -> int:
    """In how many windows an element may be."""
    return math.prod(overlaps(x.op.window)) if isinstance(x.op, Unfold | Fold) else 1


def _windows(value: Value) -> list[Value]:
    return [x for x in value.inputs if isinstance(x.op, Unfold)]


def _streamed(value: Value, orders: Orders) -> list[Value]:
    if not isinstance(op := value.op, Contract):
        return [x for x in _windows(value) if 1 < overlap(x) <= FEW_OVERLAPS]
    a, b = value.inputs
    if is_depthwise(value, orders):
        is_cotangent = b.size == _behind(b, VIEWS).size and typical(b.size) > typical(value.size)
        return [a, b] if is_cotangent else [a]
    if not is_matmul(value):
        return []
    sizes, left, right = op.sizes(a, b), op.left[orders[a][-1]], op.right[orders[b][-1]]
    is_copied = (left in op.right) != (left in op.result), right == op.result[orders[value][-1]]
    return [
        x
        for x, letter, yes in zip((a, b), (left, right), is_copied)
        if yes and fills_vectors(sizes[letter]) and _has_plain_axis(x, orders)
    ]


def _has_plain_axis(x: Value, orders: Orders) -> bool:
    """Whether its innermost axis is that of the value behind it, and is not padded."""
    source = _behind(x, VIEWS)
    return bool(orders[source]) and all(
        each.shape[orders[source][-1]] == x.shape[orders[x][-1]]
        for each in (source, *source.inputs[: isinstance(source.op, Pad)])
    )


def _behind(value: Value, kinds: tuple[type, ...]) -> Value:
    while isinstance(value.op, kinds):
        value = value.inputs[0]
    return value
