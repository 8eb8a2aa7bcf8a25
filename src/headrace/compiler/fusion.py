"""Fuses groups into units, each of which becomes one pass over memory, and orders the units.

A group joins a unit over the same ranges if all that it reads from that unit is the element at its own position.
That one test gives elementwise chains, the epilogues of matmuls and reductions, and optimizers that update their
state in a single pass.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from headrace.kernels.expressions import Buffer, Element, Reduction, elements_in, replaced, walk
from headrace.kernels.group import Group, Range, extents
from headrace.kernels.statements import Kernel
from headrace.sizes import Size, flatten_index, typical

_LARGEST_UNIT = 400
"""In expression nodes. Past this, a body spills registers and is slow to compile."""

_WORTH_SHARING = 256
"""Groups that merely read the same buffer are fused if it has this many elements."""


class Unit:
    """Stages that run one after another. Most units have one: a group, which others may join."""

    def __init__(self, number: int, stages: Sequence[Group | Kernel], writes: Buffer) -> None:
        self.bit = 1 << number
        self.stages = list(stages)
        self.writes = [writes]
        self.reads: dict[Buffer, bool] = {}
        """Whether each buffer is read only at the position being written."""
        self.after: dict[Unit, None] = {}
        self.before: dict[Unit, None] = {}
        self.ancestors = 0
        for stage in stages:
            self._note_reads(_reads(stage))
        self.reads.pop(writes, None)

    def _note_reads(self, reads: Iterable[tuple[Buffer, bool]]) -> None:
        for buffer, in_step in reads:
            self.reads[buffer] = in_step and self.reads.get(buffer, True)

    @cached_property
    def can_fail(self) -> bool:
        return any(isinstance(stage, Group) and stage.failures for stage in self.stages)

    @property
    def open_group(self) -> Group | None:
        [stage, *others] = self.stages
        return stage if isinstance(stage, Group) and not others and not self.can_fail else None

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
        if theirs.reduced and (ours.is_matmul or theirs.is_matmul or ours.reduced != theirs.reduced):
            return False
        return (
            all(new.reads.get(buffer, True) for buffer in self.writes)
            and not any(source.follows(self) for source in sources)
            and len(walk(ours.values + theirs.values)) <= _LARGEST_UNIT
        )

    def absorb(self, new: Unit) -> None:
        ours, theirs = self.open_group, new.open_group
        assert ours is not None and theirs is not None
        computed = dict(zip(self.writes, ours.values))
        given = {load: computed[load.buffer] for load in elements_in(theirs.values) if load.buffer in computed}
        values = replaced(theirs.values, given)
        self.stages = [replace(ours, targets=ours.targets + theirs.targets, values=ours.values + values)]
        self._note_reads(read for read in new.reads.items() if read[0] not in computed)
        self.writes += new.writes

    def keep_only(self, needed: Collection[Buffer]) -> None:
        """Stop storing what was computed only for the unit's own use."""
        if (group := self.open_group) is not None:
            kept = [pair for pair in zip(group.targets, group.values) if pair[0].buffer in needed]
            self.stages = [
                replace(group, targets=tuple(target for target, _ in kept), values=tuple(value for _, value in kept))
            ]
            self.writes = [target.buffer for target, _ in kept]


def _position(group: Group) -> Size:
    return flatten_index((each.symbol for each in group.ranges), extents(group.ranges))


def _reads(stage: Group | Kernel) -> Iterator[tuple[Buffer, bool]]:
    if isinstance(stage, Kernel):
        yield from ((argument, False) for argument in stage.arguments if isinstance(argument, Buffer))
        return
    position, collides = _position(stage), any(each.collides for each in stage.ranges)
    for expr in walk(stage.values + stage.failures, stop_at=Reduction):
        if isinstance(expr, Reduction):
            yield from ((load.buffer, False) for load in elements_in([expr]))
        elif isinstance(expr, Element):
            yield expr.buffer, expr.index == position and not expr.operands and not collides


def fuse(tasks: Sequence[tuple[Sequence[Group | Kernel], Buffer]], outputs: Collection[Buffer]) -> list[Unit]:
    """`tasks` holds the stages that compute each buffer, after those of the buffers they read."""
    units: list[Unit] = []
    writers: dict[Buffer, Unit] = {}
    readers: dict[Buffer, dict[Unit, None]] = defaultdict(dict)
    for stages, buffer in tasks:
        new = Unit(len(units), stages, buffer)
        sources = dict.fromkeys(writers[read] for read in new.reads if read in writers)
        shared = [read for read, in_step in new.reads.items() if _is_worth_sharing(read, in_step, new)]
        siblings = [unit for read in shared for unit in list(readers[read])[-4:]]
        home = next((unit for unit in [*sources, *siblings] if unit.accepts(new, sources)), new)
        if home is new:
            units.append(new)
        else:
            home.absorb(new)
        home.run_after(sources)
        writers[buffer] = home
        for read in new.reads:
            readers[read][home] = None

    needed = set(outputs).union(*(unit.reads for unit in units))
    for unit in units:
        unit.keep_only(needed)
    return units


def _is_worth_sharing(buffer: Buffer, in_step: bool, unit: Unit) -> bool:
    group = unit.open_group
    return group is not None and (in_step or bool(group.reduced)) and typical(buffer.size) >= _WORTH_SHARING


def update_in_place(units: list[Unit], updates: Sequence[tuple[Buffer, Buffer]]) -> dict[Buffer, Buffer]:
    """Have each (new, old) pair share its memory, and return the buffers that stand for the old ones.

    The write waits for every reader of the old value, and for every check. Where it cannot, a copy at the end does.
    """
    writers = {buffer: unit for unit in units for buffer in unit.writes}
    readers: dict[Buffer, list[Unit]] = defaultdict(list)
    for unit in units:
        for buffer in unit.reads:
            readers[buffer].append(unit)
    checks = [unit for unit in units if unit.can_fail]

    aliases = {}
    for new, old in updates:
        writer, earlier = writers[new], readers[old] + checks
        if writer.can_fail or not writer.reads.get(old, True) or any(unit.follows(writer) for unit in earlier):
            earlier.append(writer)
            whole = Range.named("i0", new.size)
            source, new = Element(new, whole.symbol), replace(new)
            writer = Unit(len(units), [Group("copy", (whole,), (Element(new, whole.symbol),), (source,))], new)
            units.append(writer)
        writer.run_after(earlier)
        aliases[new] = old
    return aliases
