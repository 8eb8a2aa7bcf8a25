"""From the operators of a step to its graph."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from headrace import graph as g
from headrace.errors import user_line
from headrace.execution.dataflow import RANDOM_STATE, Dataflow, offsets_name
from headrace.execution.finite import CheckingFrame
from headrace.graph import Value
from headrace.graph.closed import Graph, traced_graph
from headrace.graph.core import DType
from headrace.graph.facts import Facts, recording
from headrace.graph.random import Key, make_key
from headrace.graph.sources import Input
from headrace.ops.control.access import Blocks
from headrace.ops.control.define import EFFECTS
from headrace.ops.control.frames import Frame, require_set
from headrace.ops.control.recomputing import RECOMPUTED
from headrace.ops.lowering import as_declared
from headrace.ops.values import GrowingTable, Held, Ragged
from headrace.program.desc import OpDesc
from headrace.sizes import Shape, Size, Symbol, substitute

Label = tuple[int | str, int]
"""Where an output goes: the position of a fetch or the name of a variable, and -1 or a level of its offsets.

For the changes to a growing table, -1 stands for their rows and 0 for their ids.
"""


@dataclass(frozen=True)
class Trace:
    graph: Graph
    labels: list[Label]
    guards: list[Size]


def trace(flow: Dataflow, types: Sequence[tuple[DType, Shape]], example: dict[Symbol, int]) -> Trace:
    """Trace for inputs of `types`, whose symbols have the values in `example` for now."""
    for name, (dtype, _) in zip(flow.inputs, types):
        if dtype == "float16":
            raise user_line().error(f"{name} is float16, which headrace does not run yet")
    guards: list[Size] = []
    while True:
        with recording(Facts(example, guards)) as facts:
            inputs = {name: Input(name, shape, dtype)() for name, (dtype, shape) in zip(flow.inputs, types)}
            values: dict[str, Held] = dict(inputs)
            values |= {var.name: GrowingTable.declared_as(var) for var in flow.tables}
            for name, depth in flow.levels:
                values[name] = Ragged(inputs[name], tuple(inputs[offsets_name(name, level)] for level in range(depth)))
            outputs = _outputs(flow, _apply_ops(flow, values, example))
            if not facts.equalities:
                return Trace(traced_graph(list(inputs.values()), list(outputs.values())), list(outputs), guards)
        types = [(dtype, tuple(substitute(size, facts.equalities) for size in shape)) for dtype, shape in types]


def _apply_ops(flow: Dataflow, values: dict[str, Held], example: dict[Symbol, int]) -> dict[str, Held]:
    def as_fed(shape: Shape) -> list[int]:
        return as_declared(tuple(substitute(size, example) for size in shape))

    state = values.get(RANDOM_STATE)

    def key(op: OpDesc, seed: int) -> Key:
        assert isinstance(state, Value)
        entropy, step = (g.reshape(part, ()) for part in g.split(state, [1, 1], 0))
        # Its output's name identifies an operator in any clone or file of the program.
        names = (name.partition(RECOMPUTED)[0] for name in op.output_names())
        identity = zlib.crc32(min(names, default="").encode(errors="backslashreplace"))
        return make_key(seed or entropy, identity, step)

    frame = (CheckingFrame if flow.checks_finite else Frame)(Blocks(flow.blocks), values, key, as_fed)
    start = values[EFFECTS] = g.constant(0, g.INT64)
    frame.run(flow.ops, [*flow.fetches, *flow.writes, EFFECTS])
    if values[EFFECTS] is start:
        del values[EFFECTS]
    if isinstance(state, Value):
        values[RANDOM_STATE] = state + g.iota([2], 0)  # the entropy stays, and the count goes up by one
    return values


def _outputs(flow: Dataflow, values: dict[str, Held]) -> dict[Label, Value]:
    require_set(flow.fetches, values)
    places: list[tuple[int | str, str]] = [
        *enumerate(flow.fetches),
        *((name, name) for name in (*flow.writes, EFFECTS) if name in values),
    ]
    outputs: dict[Label, Value] = {}
    for place, name in places:
        match values[name]:
            case Value() as tensor:
                outputs[place, -1] = tensor
            case Ragged(tensor, levels):
                outputs |= {(place, level): each for level, each in enumerate([tensor, *levels], -1)}
            case other:
                raise user_line().error(f"{name} holds {other.noun}, which cannot be fetched or kept in the scope")
    for table in (values[var.name] for var in flow.tables):
        if isinstance(table, GrowingTable) and table.changes is not None:
            outputs[table.name, 0], outputs[table.name, -1] = table.changes
    return outputs
