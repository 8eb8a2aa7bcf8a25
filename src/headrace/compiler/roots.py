"""Chooses the roots: the values that get a loop nest and a buffer. All others are computed inside their users."""

from collections import defaultdict
from collections.abc import Sequence

from headrace.compiler.layouts import VIEWS, Arrange, Orders
from headrace.compiler.reading import FEW_OVERLAPS, needed_in_memory, overlap, read_as_prologue, read_repeatedly
from headrace.compiler.structure import is_folded_matmul, is_wide_matmul
from headrace.graph import Value
from headrace.graph.core import Multiple, Result, topological
from headrace.graph.elementwise import Elementwise
from headrace.graph.heap import HeapWords, Keep, Recall
from headrace.graph.indexing import Check, Gather, ReplaceRows, Scatter
from headrace.graph.reductions import Contract, Reduce
from headrace.graph.sources import Constant, Input
from headrace.graph.views import Broadcast, Concat, Pad
from headrace.graph.windows import Fold
from headrace.sizes import product

_COSTLY = {"divide", "sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "power", "fmod", "floor_divide"}
_CHEAP_TO_REPEAT = 5
_SHORT = 8
_LARGEST_BODY = 64
_DEEPEST_BODY = 48


def is_stored_already(value: Value) -> bool:
    return isinstance(value.op, Input | Result | HeapWords) or (isinstance(value.op, Constant) and value.size != 1)


def choose_roots(outputs: Sequence[Value], orders: Orders, is_training: bool = True) -> list[Value]:
    """In an order in which they can be computed. Training would have to keep more of them, so it stores fewer."""
    graph = topological(outputs)
    users: dict[Value, set[Value]] = defaultdict(set)
    for value in reversed(graph):
        for source in value.inputs:
            users[source] |= users[value] if isinstance(value.op, VIEWS) else {value}
    required = set(outputs).union(*map(needed_in_memory, graph))
    repeated = {source for value in graph for source in read_repeatedly(value, orders)}
    copiers: dict[Value, set[Value]] = defaultdict(set)
    for value in graph:
        for source, user in read_as_prologue(value, orders):
            copiers[source].add(user)
            if not is_training and is_wide_matmul(value) and not isinstance(source.op, Pad):
                repeated.add(source)

    roots = []
    bodies: dict[Value, _Body] = {}
    for value in graph:
        body = _Body(value, [bodies[source] for source in value.inputs])
        is_free = not body.reads and not body.small_reads and body.cost <= _LARGEST_BODY // 4
        # Storing it costs nothing extra if it can be stored in place of what it reads, by that value's own loops.
        is_prologue = (
            isinstance(value.op, Pad)
            or is_free
            or (body.is_prologue and all(len(users[each]) > 1 for each in body.reads))
        )
        is_shared = len(users[value]) > 1 and users[value] != copiers[value] and not isinstance(value.op, VIEWS)
        if is_stored_already(value):
            body = _Body.of_load(value)
        elif (
            value in required
            or _has_own_loops(value, users[value])
            or body.cost > _LARGEST_BODY
            or body.depth > _DEEPEST_BODY
            or (value in repeated and not is_free)
            or (copiers[value] and not is_prologue)
            or (is_shared and not body.is_cheap_to_repeat)
        ):
            roots.append(value)
            body = _Body.of_load(value)
        bodies[value] = body
    return roots


class _Body:
    """What computing one element of a value in place would take."""

    def __init__(self, value: Value, inputs: Sequence["_Body"]) -> None:
        own = _CHEAP_TO_REPEAT + 1 if isinstance(value.op, Elementwise) and value.op.name in _COSTLY else 1
        self.cost: int = sum(each.cost for each in inputs) + (own if inputs and not isinstance(value.op, VIEWS) else 0)
        if isinstance(value.op, Fold):
            self.cost *= overlap(value)
        self.depth: int = 1 + max((each.depth for each in inputs), default=0)
        self.reads: set[Value] = set().union(*(each.reads for each in inputs))
        self.small_reads: bool = any(each.small_reads for each in inputs)
        if isinstance(value.op, Recall | Gather):
            self.reads.add(value)
        if isinstance(value.op, Broadcast):
            self.reads, self.small_reads = set(), self.small_reads or bool(self.reads)

    @classmethod
    def of_load(cls, value: Value) -> "_Body":
        body = cls(value, [])
        body.reads = {value}
        return body

    @property
    def is_cheap_to_repeat(self) -> bool:
        """Repeating it must read no more memory than a stored copy would."""
        return self.cost <= _CHEAP_TO_REPEAT and len(self.reads) <= 1

    @property
    def is_prologue(self) -> bool:
        return self.cost <= _CHEAP_TO_REPEAT + 1 and len(self.reads) <= 1


def _has_own_loops(value: Value, users: set[Value]) -> bool:
    match value.op:
        case Contract() as op:
            sizes = op.sizes(*value.inputs)
            is_folded = all(is_folded_matmul(user) and user.inputs[0] is value for user in users)
            return product(sizes[letter] for letter in op.summed) != 1 and not is_folded
        case Concat():
            return value.size not in range(_SHORT + 1)
        case Fold():
            return overlap(value) > FEW_OVERLAPS or is_folded_matmul(value)
    return isinstance(value.op, Reduce | Scatter | Check | Arrange | Multiple | Keep | ReplaceRows)
