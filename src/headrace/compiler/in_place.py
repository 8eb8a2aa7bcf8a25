"""Lets a kernel write its result over a temporary that it is the last to read."""

from collections.abc import Callable, Iterable, Iterator

from headrace.compiler.sections import Launchable, Section, buffers_of
from headrace.compiler.units import Unit
from headrace.kernels.expressions import Buffer
from headrace.kernels.group import extents
from headrace.sizes import flatten_index


def overwritable(units: Iterable[Unit]) -> dict[Buffer, list[Buffer]]:
    """For each result, the buffers of its size of which its unit reads only the element that it would replace."""
    return {
        result: [
            old
            for old, in_step in unit.reads.items()
            if in_step and (old.size, old.itemsize) == (result.size, result.itemsize)
        ]
        for unit in units
        for result in _written_in_step(unit)
    }


def _written_in_step(unit: Unit) -> Iterator[Buffer]:
    if (group := unit.open_group) is not None:
        position = flatten_index((each.symbol for each in group.ranges), extents(group.ranges))
        elsewhere = {target.buffer for target in group.targets if target.index != position or target.operands}
        yield from (target.buffer for target in group.targets if target.buffer not in elsewhere)


def choose_overwrites(section: Section, is_temporary: Callable[[Buffer], bool]) -> dict[Buffer, Buffer]:
    """The buffer whose memory each new one takes.

    One kernel must be both the first to touch the new buffer and the last to touch the old, with no other beside it.
    """
    first: dict[Buffer, Launchable] = {}
    last: dict[Buffer, Launchable | None] = {}
    for wave in section.waves:
        users: dict[Buffer, Launchable | None] = {}
        for launch in wave:
            for buffer in filter(is_temporary, buffers_of(launch)):
                first.setdefault(buffer, launch)
                users[buffer] = None if buffer in users else launch
        last |= users
    last |= dict.fromkeys(section.outputs)

    chosen = {}
    for new, launch in first.items():
        if old := next((old for old in section.overwritable.get(new, ()) if last.get(old) is launch), None):
            chosen[new], last[old] = old, None
    return chosen
