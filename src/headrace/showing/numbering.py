"""Gives each operator an origin of its own, by which values and kernels lead back to it."""

from dataclasses import dataclass, field, replace

from headrace.errors import Origin
from headrace.inference import Trained


@dataclass(frozen=True)
class _Numbered(Origin):
    number: int = field(kw_only=True)


def numbered(trained: Trained) -> Trained:
    """A copy that shares the weights."""
    program = trained.program.copy()
    for number, op in enumerate(op for block in program.blocks for op in block.ops):
        op.origin = _Numbered(op.origin.file, op.origin.line, number=number)
    return replace(trained, program=program)
