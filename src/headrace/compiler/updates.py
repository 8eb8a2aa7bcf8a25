"""Has the new values of parameters written over the old ones, once that is safe."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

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
    numbers = count(max((unit.bit for unit in units), default=0).bit_length())
    # One empty unit stands for all the checks, or each update would have to follow each of them.
    checked = Unit(next(numbers), Task([], [], is_closed=True))
    checked.run_after(unit for unit in units if unit.can_fail or any(buffer in measures for buffer in unit.writes))
    units.append(checked)

    aliases = {}
    for new, old in updates:
        writer, earlier = writers[new], [*readers[old], checked]
        if not writer.reads.get(old, True) or any(unit.follows(writer) for unit in earlier):
            earlier.append(writer)
            source, new = new, replace(new)
            writer = Unit(
                next(numbers), Task([filling(new, source)], [new], is_closed=True, sites=[*writer.sites][-1:])
            )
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
