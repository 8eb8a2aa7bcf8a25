"""Cutting a program into what each place runs and what runs once. A training step usually has one stage of each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from headrace.ops.control.access import Blocks
from headrace.program.desc import OpDesc, ProgramDesc
from headrace.program.nesting import blocks_under
from headrace.program.roles import OpRole, role_of


@dataclass
class Stage:
    is_shared: bool
    """Whether it runs once, on the first place's values."""
    ops: list[OpDesc] = field(default_factory=list)
    reads: dict[str, None] = field(default_factory=dict)
    """What it may read before it has replaced it."""
    writes: set[str] = field(default_factory=set)
    summed: set[str] = field(default_factory=set)
    """The gradients that it leaves to be summed over the places."""


def parameter_gradients(op: OpDesc) -> list[str]:
    """Those that are complete after `op`."""
    if not role_of(op) & OpRole.Backward or "op_role_var" not in op.attrs:
        return []
    return [name for name in op.attrs["op_role_var"].value[1::2] if name in op.output_names()]


def cut_into_stages(program: ProgramDesc, feeds: Iterable[str]) -> list[Stage]:
    """The two kinds alternate. An operator joins the earliest of its kind that keeps reads and writes in order."""
    ops = [op for op in program.blocks[0].ops if op.type not in ("feed", "fetch")]
    for block in blocks_under(program, ops):
        for op in block.ops:
            if parameter_gradients(op):
                raise op.origin.error("an optimizer inside a branch cannot run on more than one place", "set CPU_NUM=1")
    blocks, stages = Blocks(program.blocks), [Stage(is_shared=False)]
    readable_from: dict[str, int] = defaultdict(int)
    last_used: dict[str, int] = defaultdict(int)
    differing, settled = set(feeds), set[str]()  # between the places; and alike because they follow from the sums

    for op in ops:
        access, gradients = blocks.access(op), parameter_gradients(op)
        reads = [*access.reads, *(() if access.replaces else access.writes)]
        differs = access.is_random or not differing.isdisjoint(reads)
        follows_sums = not (differs or gradients or settled.isdisjoint(reads))
        is_shared = follows_sums or bool(role_of(op) & OpRole.Optimize)

        number = max([0, *(readable_from[name] for name in reads), *(last_used[name] for name in access.writes)])
        number += number % 2 != is_shared
        stages += [Stage(is_shared=later % 2 == 1) for later in range(len(stages), number + 1)]
        _add(stages[number], op, reads, access.writes, gradients)

        for name in (*reads, *access.writes):
            last_used[name] = max(last_used[name], number)
        for name in access.writes:
            readable_from[name] = number + (name in gradients)
            differing.discard(name)
            settled.discard(name)
            if is_shared or name in gradients:
                settled.add(name)
            elif differs:
                differing.add(name)
    return stages


def _add(stage: Stage, op: OpDesc, reads: Sequence[str], writes: Sequence[str], gradients: Sequence[str]) -> None:
    stage.ops.append(op)
    stage.reads |= dict.fromkeys(name for name in reads if name not in stage.writes)
    stage.writes.update(writes)
    stage.summed.difference_update(writes)
    stage.summed.update(gradients)
