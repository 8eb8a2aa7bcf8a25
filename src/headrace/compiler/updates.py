"""Has the new values of parameters written over the old ones, once that is safe."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from headrace.compiler.units import Stage, Task, Unit
from headrace.kernels.expressions import Buffer, Element
from headrace.kernels.group import Group, filling


def update_in_place(
    units: list[Unit], updates: Sequence[tuple[Buffer, Buffer]], measures: Collection[Buffer]
) -> dict[Buffer, Buffer]:
    """Have each (new, old) pair share its memory, and return the buffers that stand for the old ones.

    The write waits for every reader of the old value, and for all that can fail, which includes finding memory for a
    measured size. Where it cannot, a copy at the end does.
    """
    writers = {buffer: unit for unit in units for buffer in unit.writes}
    readers: dict[Buffer, list[Unit]] = defaultdict(list)
    for unit in units:
        for buffer in unit.reads:
            readers[buffer].append(unit)
    checks = [unit for unit in units if unit.can_fail or any(buffer in measures for buffer in unit.writes)]

    aliases = {}
    for new, old in updates:
        writer, earlier = writers[new], readers[old] + checks
        if writer in checks or not writer.reads.get(old, True) or any(unit.follows(writer) for unit in earlier):
            earlier.append(writer)
            source, new = new, replace(new)
            writer = Unit(len(units), Task([filling(new, source)], [new], is_closed=True, sites=[*writer.sites][-1:]))
            units.append(writer)
        elif len(writer.stages) > 1 and _is_copy(writer.stages[0], old):
            del writer.stages[0]
        writer.run_after(earlier)
        aliases[new] = old
    return aliases


def _is_copy(stage: Stage, source: Buffer) -> bool:
    value = stage.values[0] if isinstance(stage, Group) else None
    return (
        isinstance(stage, Group)
        and isinstance(value, Element)
        and (value.buffer, value.index, value.operands) == (source, stage.targets[0].index, ())
    )
