"""Operators that hold a block, and what such a block uses from the blocks around it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from headrace.errors import Origin
from headrace.program.desc import AttrType, BlockDesc, OpDesc, ProgramDesc

_DEEPEST = 64
"""Tracing takes a dozen of Python's frames for each."""
_MOST_REPEATS = 16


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


def require_bounded_nesting(program: ProgramDesc, origin: Origin) -> None:
    """A block is traced for each operator that holds it, so a small file could otherwise take for ever."""
    blocks, level = program.blocks, Counter({0: 1})
    room = _MOST_REPEATS * sum(len(block.ops) for block in blocks)
    for _ in range(_DEEPEST + 1):
        inner = Counter[int]()
        for index, count in level.items():
            room -= count * len(blocks[index].ops)
            for held in (held for op in blocks[index].ops for held in held_blocks(op) if 0 < held < len(blocks)):
                inner[held] += count
        if room < 0:
            raise origin.error("the program is damaged: a block holds itself, or is held by many operators")
        if not (level := inner):
            return
    raise origin.error(f"its blocks are nested more than {_DEEPEST} deep, or hold themselves")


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
