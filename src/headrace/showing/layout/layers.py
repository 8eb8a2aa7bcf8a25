"""Puts boxes in layers, with a waypoint wherever an edge passes through one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

Edge = tuple[int, int]
"""From one box to a later one."""

_MOST_WAYPOINTS = 40_000
"""Past this, the longest edges get no lanes, which would take long to place and be too many to follow."""


@dataclass(eq=False)
class Slot:
    """A box, or a waypoint, which has no width."""

    rank: int
    width: float = 0
    above: list[Slot] = field(default_factory=list)
    below: list[Slot] = field(default_factory=list)
    position: int = 0
    x: float = 0

    def link(self, lower: Slot) -> None:
        self.below.append(lower)
        lower.above.append(self)


def ranks(count: int, edges: Sequence[Edge]) -> list[int]:
    """As early as each can be, and then later where that shortens edges, as for a constant."""
    sources: list[list[int]] = [[] for _ in range(count)]
    targets: list[list[int]] = [[] for _ in range(count)]
    for source, target in edges:
        sources[target].append(source)
        targets[source].append(target)
    rank, is_side_chain = [0] * count, [False] * count
    for box in range(count):
        rank[box] = max((rank[source] + 1 for source in sources[box]), default=0)
        is_side_chain[box] = all(is_side_chain[source] and len(targets[source]) == 1 for source in sources[box])
    for box in reversed(range(count)):
        if targets[box] and (is_side_chain[box] or len(targets[box]) > len(sources[box])):
            rank[box] = min(rank[target] for target in targets[box]) - 1
    return rank


def connect(boxes: Sequence[Slot], edges: Sequence[Edge]) -> dict[Edge, list[Slot]]:
    """The waypoints of each edge that gets a lane. Edges from one box share theirs."""
    lanes = [[box] for box in boxes]
    routes, left = {}, _MOST_WAYPOINTS
    for source, target in sorted(edges, key=lambda edge: boxes[edge[1]].rank - boxes[edge[0]].rank):
        lane, span = lanes[source], boxes[target].rank - boxes[source].rank
        if span - len(lane) > left:
            continue
        while len(lane) < span:
            lane.append(Slot(lane[-1].rank + 1))
            lane[-2].link(lane[-1])
            left -= 1
        lane[span - 1].link(boxes[target])
        routes[source, target] = lane[1:span]
    return routes


def layered(boxes: Sequence[Slot]) -> list[list[Slot]]:
    """In the order of a depth-first walk, which keeps branches together."""
    layers: list[list[Slot]] = [[] for _ in range(max((box.rank + 1 for box in boxes), default=0))]
    seen, pending = set[Slot](), sorted(boxes, key=lambda box: box.rank)[::-1]
    while pending:
        if (slot := pending.pop()) not in seen:
            seen.add(slot)
            layers[slot.rank].append(slot)
            pending += [*slot.above, *reversed(slot.below)]
    return layers
