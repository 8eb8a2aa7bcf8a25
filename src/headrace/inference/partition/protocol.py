"""What an engine is told, and what it must do."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from headrace.execution import Sequences
from headrace.graph.core import Primitive
from headrace.inference.trained import Port, Trained
from headrace.runtime.scope import Array, Scope

OURS = "headrace"

Function = Callable[[list[Array]], Sequence[Array]]


class Runnable(Protocol):
    def run(self, scope: Scope, feeds: Sequence[Array | Sequences]) -> list[Array | Sequences]: ...


class Operation(NamedTuple):
    """An operator that takes and gives plain tensors, and whose results depend on nothing else."""

    type: str
    attributes: Mapping[str, Any]
    """With the defaults filled in."""
    inputs: Mapping[str, list[Port]]
    """By slot."""
    outputs: Mapping[str, list[Port]]
    """Only those that something reads."""
    primitives: Sequence[Primitive]
    """What headrace would compute it with. These are internal, and may change in any release."""


@runtime_checkable
class Engine(Protocol):
    name: str

    def supports(self, operation: Operation) -> bool: ...

    def build(self, part: Trained, threads: int) -> Function:
        """A function from the part's inputs to its outputs, which many threads may call at once."""


class Part(NamedTuple):
    """A stretch of operators, and who runs it."""

    engine: str
    operators: list[str]
    inputs: list[str]
    outputs: list[str]
