"""Puts kernels into waves. The kernels of one wave depend only on earlier waves."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from headrace.compiler.fusion import Unit
from headrace.compiler.sections import Launchable
from headrace.kernels.expressions import Buffer
from headrace.sizes import typical


def in_waves(kernels: Mapping[Unit, Sequence[Launchable]], measures: set[Buffer]) -> list[list[Launchable]]:
    starts: dict[Unit, int] = {}
    for unit in TopologicalSorter({unit: unit.after for unit in kernels}).static_order():
        starts[unit] = max((starts[other] + len(kernels[other]) for other in unit.after), default=0)
    # What depends on nothing would hold its memory from the very start, so it waits until it is needed.
    for unit in kernels:
        if unit.before and not unit.after and not unit.can_fail and measures.isdisjoint(unit.writes):
            starts[unit] = min(starts[other] for other in unit.before) - len(kernels[unit])

    waves: dict[int, list[Launchable]] = {}
    for unit, stages in kernels.items():
        for number, kernel in enumerate(stages, starts[unit]):
            waves.setdefault(number, []).append(kernel)
    # Short tasks come last, to fill the time in which the other threads finish their long ones.
    return [sorted(waves[number], key=lambda kernel: -typical(kernel.work)) for number in sorted(waves)]
