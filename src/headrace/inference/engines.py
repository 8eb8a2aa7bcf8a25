"""What runs a model."""

from collections.abc import Sequence
from typing import Protocol

from headrace.errors import user_line
from headrace.execution import Sequences, Step
from headrace.inference.trained import Trained
from headrace.runtime.scope import Array, Scope


class Runnable(Protocol):
    def run(self, scope: Scope, feeds: Sequence[Array | Sequences]) -> list[Array | Sequences]: ...


def runnable(trained: Trained, engine: str | None, threads: int | None) -> Runnable:
    if engine not in (None, "headrace"):
        raise user_line().error(f"there is no engine {engine!r}")
    inputs, outputs = ([port.name for port in ports] for ports in (trained.inputs, trained.outputs))
    return Step(trained.program, inputs, outputs, threads)
