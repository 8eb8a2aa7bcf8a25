"""Fuses groups into units, each of which becomes one pass over memory, and orders the units.

A group joins a unit over the same ranges if all that it reads from that unit is the element at its own position.
That one test gives elementwise chains, the epilogues of matmuls and reductions, and optimizers that update their
state in a single pass.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from headrace.compiler.units import Task, Unit, reads_of
from headrace.kernels.expressions import Buffer
from headrace.kernels.group import Group
from headrace.sizes import typical
from headrace.traversal import post_order

_SIBLINGS_TRIED = 4
_WORTH_SHARING = 256
"""Groups that merely read the same buffer are fused if it has this many elements."""


def fuse(tasks: Sequence[Task], outputs: Collection[Buffer]) -> list[Unit]:
    """Each task comes after those that write what it reads, other than the measures of its sizes."""
    units: list[Unit] = []
    writers: dict[Buffer, Unit] = {}
    readers: dict[Buffer, dict[Unit, None]] = defaultdict(dict)
    for task in _in_order(tasks):
        new = Unit(len(units), task)
        sources = dict.fromkeys(writers[read] for read in new.reads if read in writers)
        if task.as_totals:
            totals = Unit(len(units), replace(task, stages=[task.as_totals]))
            new = totals if any(unit.accepts(totals, sources) for unit in sources) else new
        home = next((unit for unit in [*sources, *_siblings(new, readers)] if unit.accepts(new, sources)), new)
        if home is new:
            units.append(new)
        else:
            home.absorb(new)
        home.run_after(sources)
        writers |= dict.fromkeys(task.writes, home)
        for read in new.reads:
            readers[read][home] = None

    needed = set(outputs).union(*(unit.reads for unit in units))
    for unit in units:
        unit.keep_only(needed)
    return units


def _siblings(new: Unit, readers: Mapping[Buffer, Collection[Unit]]) -> Iterator[Unit]:
    """The latest units with which it could share a read: both sum over it, or both take it in step."""
    is_sum = any(isinstance(stage, Group) and stage.reduced for stage in new.stages)
    for buffer, in_step in new.reads.items():
        if typical(buffer.size) >= _WORTH_SHARING:
            latest = list(readers[buffer])[-_SIBLINGS_TRIED:]
            yield from (unit for unit in latest if is_sum or (in_step and unit.reads.get(buffer)))


def _in_order(tasks: Sequence[Task]) -> list[Task]:
    writers = {buffer: task for task in tasks for buffer in task.writes}

    def earlier(task: Task) -> list[Task]:
        reads = [*task.needs, *(buffer for stage in task.stages for buffer, _ in reads_of(stage))]
        return [writers[buffer] for buffer in reads if buffer in writers]

    return post_order(tasks, earlier) if any(task.needs for task in tasks) else list(tasks)
