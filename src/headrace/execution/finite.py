"""FLAGS_check_nan_inf: a check after each operator, so that a step fails where a NaN or an infinity first appears."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from headrace import graph as g
from headrace.errors import ProgramError, Site
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.core import Array, Multiple, building
from headrace.graph.indexing import Check
from headrace.graph.interpreter import interpret
from headrace.graph.sources import Constant
from headrace.graph.views import Broadcast, Reshape, Transpose
from headrace.ops.control.frames import Frame
from headrace.ops.lowering import subject
from headrace.ops.values import GrowingTable, tensor_of, with_tensor
from headrace.program.desc import OpDesc

_FOUND = ", found by FLAGS_check_nan_inf"


class CheckingFrame(Frame):
    """The frames of loops and branches are copies of it, so they check too."""

    def run(self, ops: Sequence[OpDesc], wanted: Iterable[str], stopped: Container[str] = ()) -> None:
        for op, later in zip(ops, self.blocks.wanted_after(ops, wanted)):
            operands = {name: self.values[name] for name in op.input_names() if name in self.values}
            super().run([op], later, stopped)
            with building(Site(op.origin, subject(op, operands, self.show))):
                for name in op.output_names():
                    tensor = tensor_of(self.values[name]) if name in self.values else None
                    if isinstance(table := self.values.get(name), GrowingTable) and table.changes is not None:
                        self.values[name] = replace(table, changes=(table.changes[0], _checked(table.changes[1], name)))
                    elif tensor is not None and not _is_known_finite(tensor):
                        self.values[name] = with_tensor(self.values[name], _checked(tensor, name))


def _checked(x: Value, name: str) -> Value:
    quoted = name.replace("{", "{{").replace("}", "}}")
    return g.check(x, g.absolute(x) < math.inf, f"its output {quoted} has {{value}} at {{position}}{_FOUND}")


def _is_known_finite(x: Value) -> bool:
    while isinstance(x.op, Broadcast | Reshape | Transpose):
        x = x.inputs[0]
    if isinstance(x.op, Constant):
        return bool(np.isfinite(x.op.evaluate()).all())
    return x.dtype.kind != "f" or (isinstance(x.op, Check) and x.op.message.endswith(_FOUND))


def interpret_checked(graph: Graph, inputs: Sequence[Array], names: Sequence[str]) -> list[Array]:
    """Makes the checks in the program's order, so that the earliest operator gets the blame."""
    fallible = sorted((x for x in graph.values if isinstance(x.op, Check | Multiple)), key=lambda x: x.serial)
    try:
        return interpret(replace(graph, outputs=[*fallible, *graph.outputs]), inputs)[len(fallible) :]
    except ProgramError as error:
        given = [name for name, x in zip(names, inputs) if x.dtype.kind == "f" and not np.isfinite(x).all()]
        if given and _FOUND in str(error):
            raise ProgramError(f"{error}\nhint: before the step there was one in {', '.join(given)}") from None
        raise
