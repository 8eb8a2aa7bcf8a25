"""A function's graph as a Program, with an operator for each node."""

from collections.abc import Sequence
from functools import partial

from headrace.errors import Origin
from headrace.graph import Value
from headrace.ops.control.traced import Definition, traced_op
from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.guards import Guard
from headrace.theano.lowering.nodes import constant_key, constant_value, key_of, node_key, trace_node
from headrace.theano.lowering.subgraphs import Subgraph


class Lowered:
    """The graph's first `fed` inputs are feeds, and the rest are in the scope.

    Its last outputs are the new values of the inputs at the positions `updated`, and the others are fetched.
    """

    def __init__(self, graph: Subgraph, fed: int, updated: Sequence[int], origin: Origin, guard: Guard | None) -> None:
        self._names: dict[Variable, str] = {}
        self._taken: set[str] = set()
        self._ops: list[OpDesc] = []
        self._definitions: list[Definition] = []
        names = [self._name(each, f"input {at}") for at, each in enumerate(graph.inputs)]
        self.feeds, self.stored = names[:fed], names[fed:]
        for each in graph.constants:
            self._add(
                "constant", constant_key(each), partial(_constant, each), [], [self._name(each, "constant")], origin
            )
        for node in graph.nodes:
            sources, results = (
                [self._names[each] for each in node.inputs],
                [self._name(each, str(node.op)) for each in node.outputs],
            )
            key, trace = (node_key(node), trace_node) if guard is None else (key_of(node_key(node), guard), guard.trace)
            self._add(str(node.op), key, partial(trace, node), sources, results, node.origin)
        self.fetches = [self._fresh("output") for _ in graph.outputs[len(updated) :]]
        # All at once, so that each new value is made from the old ones.
        sources, results = [self._names[each] for each in graph.outputs], self.fetches + [names[at] for at in updated]
        self._add("outputs", "identity", _same, sources, results, origin)
        variables = {name: VarDesc(name, persistable=at >= fed) for at, name in enumerate(names)}
        self.program = ProgramDesc([BlockDesc(vars=variables, ops=self._ops)])

    def _add(
        self, called: str, key: str, definition: Definition, inputs: list[str], outputs: list[str], origin: Origin
    ) -> None:
        op, kept = traced_op(called, key, definition, inputs, outputs, origin)
        self._ops.append(op)
        self._definitions.append(kept)

    def _name(self, variable: Variable, otherwise: str) -> str:
        name = self._names[variable] = self._fresh((variable.name or otherwise).replace("@", "_"))
        return name

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{name}.{len(self._taken)}"
        self._taken.add(name)
        return name


def _constant(constant: Constant, inputs: Sequence[Value]) -> list[Value]:
    return [constant_value(constant)]


def _same(inputs: Sequence[Value]) -> Sequence[Value]:
    return inputs
