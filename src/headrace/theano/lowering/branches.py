"""`ifelse`, which computes only the side that it takes."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import takewhile

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.branches import Branch
from headrace.theano.gof.graph import Apply, Variable, io_toposort, rebuilt
from headrace.theano.gof.op import Native
from headrace.theano.lowering.nodes import key_of
from headrace.theano.lowering.subgraphs import Subgraph, is_inline

Side = tuple[int, bool]
"""The number of an `IfElse`, and whether its condition holds."""


class IfElse(Native):
    """Its inputs are the condition, the results if that holds, and those if not. It is closed before it is traced."""

    key = "ifelse"

    def __repr__(self) -> str:
        return "ifelse"


class _Closed(Native):
    """Its inputs are the condition, and all that either side reads."""

    runs_a_loop = True

    def __init__(self, sides: Sequence[Subgraph]) -> None:
        self._sides = sides

    @cached_property
    def key(self) -> str:
        return key_of("ifelse", [side.key for side in self._sides])

    def trace(self, node: Apply, *given: Value) -> Sequence[Value]:
        condition, *inputs = given
        if (known := g.known_integers(condition)) is not None and isinstance(known[0], int):
            return self._sides[not known[0]].trace(inputs)
        first, second = (Branch(partial(side.trace, inputs)) for side in self._sides)
        return second.taken_if(~condition, first.taken_if(condition, first.blanks()))

    def __repr__(self) -> str:
        return "ifelse"


def with_closed_branches(outputs: Sequence[Variable]) -> list[Variable]:
    """Moves into each side of an `IfElse` the nodes that nothing else needs."""
    nodes = io_toposort([], outputs)
    if not any(isinstance(node.op, IfElse) for node in nodes):
        return list(outputs)
    within = _sides_within(nodes, outputs)
    closed: dict[Variable, Variable] = {}
    for number, node in enumerate(nodes):
        if isinstance(node.op, IfElse) and not within[node]:
            own = [each for each in nodes[:number] if within[each] and within[each][0][0] == number]
            closed.update(zip(node.outputs, _closed(node, own).outputs))
    return rebuilt(outputs, {}, closed.get)


def _sides_within(nodes: Sequence[Apply], outputs: Sequence[Variable]) -> dict[Apply, Sequence[Side]]:
    """For each node, the sides that alone need it, outermost first."""
    within: dict[Apply, Sequence[Side]] = {each.owner: () for each in outputs if each.owner}
    for number, node in reversed(list(enumerate(nodes))):
        for at, source in enumerate(node.inputs):
            is_side = isinstance(node.op, IfElse) and at > 0
            path = (*within[node], *[(number, at <= len(node.outputs))] * is_side)
            if source.owner:
                within[source.owner] = _shared_start(within.get(source.owner, path), path)
    return within


def _shared_start(a: Sequence[Side], b: Sequence[Side]) -> list[Side]:
    return [side for side, _ in takewhile(lambda pair: pair[0] == pair[1], zip(a, b))]


def _closed(node: Apply, own: Sequence[Apply]) -> Apply:
    condition, *results = node.inputs
    made, count = {output for each in own for output in each.outputs}, len(node.outputs)
    read = dict.fromkeys([*(source for each in own for source in each.inputs), *results])
    inputs = [each for each in read if each not in made and not is_inline(each)]
    sides = [Subgraph(inputs, results[:count]), Subgraph(inputs, results[count:])]
    closed = Apply(_Closed(sides), [condition, *inputs], [each.clone() for each in node.outputs])
    closed.origin = node.origin
    return closed
