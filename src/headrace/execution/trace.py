"""From the operators of a step to its graph."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from headrace import graph as g
from headrace.errors import user_line
from headrace.execution.dataflow import RANDOM_STATE, Dataflow
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.graph.facts import Facts, recording
from headrace.graph.random import Key, make_key
from headrace.graph.sources import Input
from headrace.ops import lower
from headrace.program.desc import OpDesc
from headrace.sizes import Shape, Size, Symbol, evaluate, substitute


@dataclass(frozen=True)
class Trace:
    inputs: list[Value]
    fetches: list[Value]
    writes: dict[str, Value]
    guards: list[Size]

    @property
    def outputs(self) -> list[Value]:
        return [*self.fetches, *self.writes.values()]


@dataclass(frozen=True)
class _StepRandomness:
    op: OpDesc
    values: Mapping[str, Value]

    def fresh(self, seed: int) -> Key:
        entropy, step = (g.reshape(part, ()) for part in g.split(self.values[RANDOM_STATE], [1, 1], 0))
        # Its output's name identifies an operator in any clone or file of the program.
        identity = zlib.crc32(min(self.op.output_names(), default="").encode(errors="backslashreplace"))
        return make_key(seed or entropy, identity, step)


def trace(flow: Dataflow, types: Sequence[tuple[DType, Shape]], example: dict[Symbol, int]) -> Trace:
    """Trace for inputs of `types`, whose symbols have the values in `example` for now."""
    for name, (dtype, _) in zip(flow.inputs, types):
        if dtype == "float16":
            raise user_line().error(f"{name} is float16, which headrace does not run yet")
    guards: list[Size] = []
    while True:
        with recording(Facts(example, guards)) as facts:
            inputs = [Input(name, shape, dtype)() for name, (dtype, shape) in zip(flow.inputs, types)]
            values = _apply_ops(flow, dict(zip(flow.inputs, inputs)), example)
        if not facts.equalities:
            break
        types = [(dtype, tuple(substitute(size, facts.equalities) for size in shape)) for dtype, shape in types]
    return Trace(
        inputs,
        [values[name] for name in flow.fetches],
        {name: values[name] for name in flow.writes if name in values},
        guards,
    )


def _apply_ops(flow: Dataflow, values: dict[str, Value], example: dict[Symbol, int]) -> dict[str, Value]:
    def as_fed(shape: Shape) -> list[int]:
        return [evaluate(size, example) for size in shape]

    def require_set(names: Sequence[str]) -> None:
        for name in names:
            if name not in values:
                raise user_line().error(f"{name} has no value: the operator that lists it as an output leaves it unset")

    for op in flow.ops:
        require_set(op.input_names())
        values |= lower(op, values, _StepRandomness(op, values), as_fed)
    require_set(flow.fetches)
    if RANDOM_STATE in values:
        values[RANDOM_STATE] += g.iota([2], 0)  # the entropy stays, and the count goes up by one
    return values
