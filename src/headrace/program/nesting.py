"""Operators that hold a block, and what such a block uses from the blocks around it."""

from collections.abc import Iterable, Iterator

from headrace.program.desc import AttrType, BlockDesc, OpDesc, ProgramDesc


def held_blocks(op: OpDesc) -> list[int]:
    """The indices of the blocks that `op` runs."""
    return [attr.value for attr in op.attrs.values() if attr.type == AttrType.BLOCK]


def blocks_under(program: ProgramDesc, ops: Iterable[OpDesc]) -> Iterator[BlockDesc]:
    """The blocks that `ops` run, at any depth."""
    pending, seen = list(ops), {0}
    while pending:
        for index in held_blocks(pending.pop()):
            if index not in seen and index in range(len(program.blocks)):
                seen.add(index)
                pending += program.blocks[index].ops
                yield program.blocks[index]


def outer_reads(block: BlockDesc) -> list[str]:
    """The variables of enclosing blocks that `block` reads before it has surely written them."""
    reads: dict[str, None] = {}
    own = set(block.vars)
    for op in block.ops:
        reads |= dict.fromkeys(name for name in op.input_names() if name not in own)
        if not writes_in_part(op):
            own.update(op.output_names())
    return list(reads)


def outer_writes(block: BlockDesc) -> list[str]:
    """The variables of enclosing blocks that `block` writes."""
    return list(dict.fromkeys(name for op in block.ops for name in op.output_names() if name not in block.vars))


def writes_in_part(op: OpDesc) -> bool:
    """Whether some of what the outputs held before `op` may be left after it."""
    return op.type in ("while", "conditional_block", "write_to_array")
