"""Operators that bring data in. The Executor does their work and feeds the result, so steps know nothing of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from headrace.fluid.feeding.following import trains
from headrace.fluid.feeding.queues import Batch
from headrace.fluid.feeding.readers import ReaderVariable
from headrace.fluid.framework import Block
from headrace.program.desc import OpDesc, ProgramDesc
from headrace.program.pruning import READER_OPS


@dataclass(frozen=True)
class Source:
    names: Sequence[str]
    take: Callable[[int], list[Batch]]
    """Values for those names, for each of that many places or of the first few."""


def without_sources(program: ProgramDesc, block: Block) -> tuple[ProgramDesc, list[Source]]:
    """`program` with no such operators in its first block, and what they would give. `block` has the readers."""
    first, *others = program.blocks
    sources = [_reading(op, block, trains(program)) for op in first.ops if op.type == "read"]
    ops = [op for op in first.ops if op.type not in READER_OPS]
    return ProgramDesc([replace(first, ops=ops), *others]), sources


def _reading(op: OpDesc, block: Block, is_training: bool) -> Source:
    reader = block.vars.get(next(iter(op.input_names()), ""))
    if not isinstance(reader, ReaderVariable):
        hint = "build the program again, or save it with save_inference_model"
        raise op.origin.error("read: its reader was not saved with the program", hint)
    if len(names := op.output_names()) != len(reader.queue.fields):
        raise op.origin.error(f"read: its reader gives {len(reader.queue.fields)} tensors, not {len(names)}")
    drop_last = "drop_last" not in op.attrs or op.attrs["drop_last"].value
    return Source(names, partial(reader.queue.take, drop_last=drop_last, trains=is_training))
