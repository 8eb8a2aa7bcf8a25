"""What every format is read into, and written from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.errors import Origin
from headrace.graph.core import DType
from headrace.program import pruning
from headrace.program.desc import NUMPY_TYPES, ProgramDesc
from headrace.runtime.scope import Scope


class Port(NamedTuple):
    """An input or output, as it is declared."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    """With -1 for a size that varies. For sequences, it is that of all their rows."""
    lod_level: int
    """How many levels of offsets cut the rows into sequences."""


def offsets_names(name: str, depth: int) -> list[str]:
    """Where sequences travel as plain tensors. Outermost first: each level cuts the next, and the last the rows."""
    return [name + ".offsets" * (depth - level) for level in range(depth)]


@dataclass(frozen=True)
class Trained:
    program: ProgramDesc
    """Its feed and fetch operators list the inputs and outputs."""
    scope: Scope
    """Holds its persistable variables."""
    source: str
    """Where it is from, for errors."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of how it was read."""
    refresh_tables: Callable[[], None] = lambda: None
    """Reads what has been saved to its growing tables since. It may be running meanwhile."""

    def __post_init__(self) -> None:
        inputs, _ = pruning.inputs_and_outputs(self.program, self.source)
        if len(set(inputs)) < len(inputs):
            raise Origin(self.source).error(f"the model lists an input twice: {inputs}")

    @property
    def input_names(self) -> list[str]:
        return pruning.feed_names(self.program.blocks[0])

    @property
    def output_names(self) -> list[str]:
        return pruning.fetch_names(self.program.blocks[0])

    @property
    def inputs(self) -> list[Port]:
        return self._ports(self.input_names)

    @property
    def outputs(self) -> list[Port]:
        return self._ports(self.output_names)

    def _ports(self, names: list[str]) -> list[Port]:
        declared = (self.program.blocks[0].vars[name] for name in names)
        return [Port(var.name, NUMPY_TYPES[var.dtype], var.shape, var.lod_level) for var in declared]
