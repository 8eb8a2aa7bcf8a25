"""Places slots across the page. Chains and lanes become columns, which move as one and so stay straight."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise

from headrace.showing.layout.layers import Slot

_BETWEEN_BOXES, _BESIDE_LANE = 28, 18
_ROUNDS = 24


@dataclass(eq=False)
class _Column:
    top: int
    left: dict[_Column, float] = field(default_factory=dict)
    """The least distance from each of its neighbours on that side."""
    right: dict[_Column, float] = field(default_factory=dict)
    linked: list[_Column] = field(default_factory=list)
    x: float = 0


def place(layers: list[list[Slot]]) -> None:
    columns = _columns(layers)
    for layer in layers:
        for a, b in pairwise(layer):
            distance = (a.width + b.width) / 2 + (_BETWEEN_BOXES if a.width and b.width else _BESIDE_LANE)
            first, second = columns[a], columns[b]
            first.right[second] = second.left[first] = max(distance, first.right.get(second, 0))
    for slot, column in columns.items():
        column.linked += [columns[each] for each in slot.above + slot.below if columns[each] is not column]

    order = list(TopologicalSorter({column: column.left for column in columns.values()}).static_order())
    for column in order:
        column.x = max((other.x + distance for other, distance in column.left.items()), default=0)
    for number in range(_ROUNDS):
        for column in order[:: 1 if number % 2 else -1]:
            _settle(column)
    for slot, column in columns.items():
        slot.x = column.x


def _settle(column: _Column) -> None:
    """As near to what it is linked with as its neighbours allow."""
    if column.linked:
        low = max((other.x + distance for other, distance in column.left.items()), default=-math.inf)
        high = min((other.x - distance for other, distance in column.right.items()), default=math.inf)
        column.x = min(max(sum(other.x for other in column.linked) / len(column.linked), low), high)


def _columns(layers: list[list[Slot]]) -> dict[Slot, _Column]:
    """No two cross, so they have an order from left to right."""
    columns: dict[Slot, _Column] = {}
    boxes_below: dict[Slot, int] = {}
    for slot in (slot for layer in reversed(layers) for slot in layer):
        boxes_below[slot] = bool(slot.width) + max((boxes_below[each] for each in slot.below), default=0)

    def priority(edge: tuple[Slot, Slot]) -> tuple[float, ...]:
        """Lanes come first. A column follows its longest branch and goes on where that rejoins, so nothing drifts."""
        upper, lower = edge
        kind = 2 if bool(upper.width) != bool(lower.width) else int(bool(upper.width))
        middle = (upper.below[0].position + upper.below[-1].position) / 2
        return kind, columns[upper].top, -boxes_below[lower], abs(lower.position - middle)

    for rank, layer in enumerate(layers):
        taken: list[tuple[int, int]] = []
        edges = [(above, slot) for slot in layer for above in slot.above]
        for upper, lower in sorted(edges, key=priority):
            pair = upper.position, lower.position
            at = bisect_left(taken, pair)
            beside = [*taken[max(at - 1, 0) : at], pair, *taken[at : at + 1]]
            if all(a < c and b < d for (a, b), (c, d) in pairwise(beside)):
                taken.insert(at, pair)
                columns[lower] = columns[upper]
        columns |= {slot: _Column(rank) for slot in layer if slot not in columns}
    return columns
