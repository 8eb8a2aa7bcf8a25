"""Puts kernels into waves. The kernels of one wave depend only on earlier waves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from heapq import nlargest
from itertools import groupby

from headrace.compiler.sections import Launchable, Repetition
from headrace.compiler.units import Unit
from headrace.kernels.expressions import Buffer
from headrace.sizes import typical


def in_waves(kernels: Mapping[Unit, Sequence[Launchable]], measures: set[Buffer]) -> list[list[Launchable]]:
    starts = _earliest_starts(kernels)
    _postpone(starts, {unit: len(stages) for unit, stages in kernels.items()}, measures)

    waves: dict[int, list[Launchable]] = {}
    for unit, stages in kernels.items():
        for number, kernel in enumerate(stages, starts[unit]):
            waves.setdefault(number, []).append(kernel)
    # Short tasks come last, to fill the time in which the other threads finish their long ones.
    return [sorted(waves[number], key=lambda kernel: -typical(kernel.work)) for number in sorted(waves)]


def _earliest_starts(kernels: Mapping[Unit, Sequence[Launchable]]) -> dict[Unit, int]:
    """Scans that have as many others before them wait for one another, so as to run side by side."""
    scans = {
        unit
        for unit, each in kernels.items()
        if each and isinstance(last := each[-1], Repetition) and last.is_self_contained
    }
    depths: dict[Unit, int] = {}
    for unit in TopologicalSorter({unit: unit.after for unit in kernels}).static_order():
        depths[unit] = max((depths[other] + (other in scans) for other in unit.after), default=0)

    def round_of(unit: Unit) -> tuple[int, bool]:
        return depths[unit], unit in scans

    starts: dict[Unit, int] = {}
    for (_, are_scans), (*units,) in groupby(sorted(depths, key=round_of), round_of):
        for unit in units:
            starts[unit] = max((starts[other] + len(kernels[other]) for other in unit.after), default=0)
        if are_scans:
            end = max(starts[unit] + len(kernels[unit]) for unit in units)
            starts |= {unit: end - len(kernels[unit]) for unit in units}
    return starts


def _postpone(starts: dict[Unit, int], lengths: Mapping[Unit, int], measures: set[Buffer]) -> None:
    """A unit waits until it is needed, or until what it alone keeps alive would outweigh its results.

    That adds no wave, so small kernels still have company. `starts` lists each unit after those that it follows.
    """
    weights = {buffer: typical(buffer.bytes) for unit in starts for buffer in unit.writes}
    readers: dict[Buffer, list[Unit]] = defaultdict(list)
    for unit in starts:
        for buffer in filter(weights.__contains__, unit.reads):
            readers[buffer].append(unit)

    def end_of(unit: Unit) -> int:
        return starts[unit] + lengths[unit]

    # The two readers of each buffer that end last. Units only ever move later, so no other need be looked at again.
    latest = {buffer: nlargest(2, each, key=end_of) for buffer, each in readers.items()}

    def needed_until(buffer: Buffer, but_for: Unit) -> int:
        return max((end_of(other) for other in latest[buffer] if other is not but_for), default=0)

    for unit in reversed(starts):
        if not unit.before or unit.can_fail or not measures.isdisjoint(unit.writes):
            continue
        end = min(starts[other] for other in unit.before)
        if end == starts[unit] + lengths[unit]:
            continue
        saved = sum(weights[buffer] for buffer in unit.writes)
        for until, weight in sorted((needed_until(x, unit), weights[x]) for x in unit.reads if x in readers):
            if (saved := saved - weight) < 0:
                end = min(end, until)
                break
        starts[unit] = max(starts[unit], end - lengths[unit])
        latest |= {x: nlargest(2, {*latest[x], unit}, key=end_of) for x in unit.reads if x in latest}
