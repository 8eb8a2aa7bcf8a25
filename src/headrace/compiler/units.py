"""A unit is one pass over memory: what it reads and writes, and which others it must follow."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from headrace.compiler.sections import HostWork, Repetition, buffers_of
from headrace.errors import Site
from headrace.kernels.expressions import AddressOf, Buffer, Element, Reduction, buffers_in, elements_in, replaced, walk
from headrace.kernels.group import Chain, Group, extents, position_in
from headrace.kernels.statements import Kernel

_LARGEST_UNIT = 400
"""In expression nodes. Past this, a body spills registers and is slow to compile."""

Stage: TypeAlias = Group | Chain | Kernel | Repetition | HostWork


@dataclass(frozen=True, eq=False)
class Task:
    """The stages that compute some buffers, one after another."""

    stages: Sequence[Stage]
    writes: Sequence[Buffer]
    needs: Sequence[Buffer] = ()
    """What must be complete first, whether or not a stage reads it."""
    is_closed: bool = False
    """Otherwise it is one group that stores each element at its own position, and can be fused."""
    sites: Sequence[Site] = ()
    as_totals: Group | None = None
    """Another form of its one stage, which is better if it can join the unit that computes its terms."""


class Unit:
    """A task, and those that have joined it."""

    def __init__(self, number: int, task: Task) -> None:
        self.bit = 1 << number
        self.stages, self.writes, self.is_closed = list(task.stages), list(task.writes), task.is_closed
        self.sites = dict.fromkeys(task.sites)
        self.reads: dict[Buffer, bool] = dict.fromkeys(task.needs, False)
        """Whether each buffer is read only at the position being written."""
        self.after: dict[Unit, None] = {}
        self.before: dict[Unit, None] = {}
        self.ancestors = 0
        for stage in task.stages:
            self._note_reads(read for read in reads_of(stage) if read[0] not in task.writes)

    def _note_reads(self, reads: Iterable[tuple[Buffer, bool]]) -> None:
        for buffer, in_step in reads:
            self.reads[buffer] = in_step and self.reads.get(buffer, True)

    @cached_property
    def can_fail(self) -> bool:
        return any(each.failures if isinstance(each, Group) else not isinstance(each, Chain) for each in self.stages)

    @property
    def open_group(self) -> Group | None:
        return None if self.is_closed or not isinstance(stage := self.stages[0], Group) else stage

    def follows(self, other: Unit) -> bool:
        return bool(self.ancestors & other.bit)

    def run_after(self, others: Iterable[Unit]) -> None:
        added = 0
        for other in others:
            if other is not self:
                self.after[other] = other.before[self] = None
                added |= other.ancestors | other.bit
        pending = [self]
        while pending:
            unit = pending.pop()
            if added & ~unit.ancestors:
                unit.ancestors |= added
                pending += unit.before

    def accepts(self, new: Unit, sources: Collection[Unit]) -> bool:
        """Whether `new`, which reads from `sources`, can be computed in this unit's loops."""
        ours, theirs = self.open_group, new.open_group
        if ours is None or theirs is None or extents(ours.ranges) != extents(theirs.ranges):
            return False
        if theirs.reduced and (
            ours.reduced != theirs.reduced or any(each.is_matmul or each.slides for each in (ours, theirs))
        ):
            return False
        return (
            all(new.reads.get(buffer, True) for buffer in self.writes)
            and not any(source.follows(self) for source in sources)
            and len(walk(ours.values + ours.terms + theirs.values + theirs.terms)) <= _LARGEST_UNIT
        )

    def absorb(self, new: Unit) -> None:
        ours, theirs = self.open_group, new.open_group
        assert ours is not None and theirs is not None
        computed = {target.buffer: value for target, value in zip(ours.targets, ours.values)}
        given = {load: computed[load.buffer] for load in elements_in(theirs.expressions) if load.buffer in computed}
        theirs = theirs.changed(lambda expressions: replaced(expressions, given))
        joined = {
            part: getattr(ours, part) + getattr(theirs, part) for part in ("targets", "values", "totals", "terms")
        }
        self.stages = [replace(ours, **joined)]
        self._note_reads(read for read in new.reads.items() if read[0] not in computed)
        self.writes += new.writes
        self.sites |= new.sites

    def become(self, chain: Chain, members: Sequence[Unit]) -> None:
        """Stand for `members`, itself among them."""
        self.writes = [buffer for unit in members for buffer in unit.writes]
        self.reads = {buffer: False for unit in members for buffer in unit.reads if buffer not in self.writes}
        self.sites = {site: None for unit in members for site in unit.sites}
        self.stages, self.is_closed = [chain], True

    def keep_only(self, needed: Collection[Buffer]) -> None:
        """Stop storing what was computed only for the unit's own use."""
        if (group := self.open_group) is not None:
            kept = [pair for pair in zip(group.targets, group.values) if pair[0].buffer in needed]
            self.stages = [
                replace(group, targets=tuple(target for target, _ in kept), values=tuple(value for _, value in kept))
            ]
            self.writes = [buffer for buffer in self.writes if buffer in needed]


def reads_of(stage: Stage) -> Iterator[tuple[Buffer, bool]]:
    assert not isinstance(stage, Chain), "chains are made from finished units"
    if not isinstance(stage, Group):
        yield from ((buffer, False) for buffer in buffers_of(stage))
        return
    position, collides = position_in(stage.ranges), any(each.collides for each in stage.ranges)
    offsets = (offset for target in stage.targets for offset in target.operands)
    for expr in walk([*stage.values, *stage.terms, *stage.failures, *offsets], stop_at=Reduction):
        if isinstance(expr, Reduction | AddressOf):
            yield from ((buffer, False) for buffer in buffers_in([expr]))
        elif isinstance(expr, Element):
            yield expr.buffer, expr.index == position and not expr.operands and not collides
