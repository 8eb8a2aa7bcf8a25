"""How checkpoints learn of the passes over data that a script has no loop for: a program's readers, and datasets."""

from collections.abc import Callable, Generator, Iterable
from typing import Any

from headrace.program.desc import ProgramDesc

Reader = Callable[[], Iterable[Any]]

follower: Callable[[Reader, object], Iterable[Any]] | None = None
"""It is set for as long as a loop over `Checkpoints.epochs` lasts."""

steps = 0
"""Of training, by any Executor. A batch that the script skips takes none, and so is not counted by its fellows."""


def followed(reader: Reader, source: object = None) -> Generator[Any, None, None]:
    """The items of one pass of training, which come from `source`."""
    yield from reader() if follower is None else follower(reader, source)


def trains(program: ProgramDesc) -> bool:
    return any("ParamOut" in op.outputs or op.type == "send" for block in program.blocks for op in block.ops)
