"""From the sizes of boxes and the edges between them to coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from headrace.showing.layout.layers import Edge, Slot, connect, layered, ranks
from headrace.showing.layout.ordering import untangle
from headrace.showing.layout.placing import place

Point = tuple[int, int]

_LEAST_GAP, _MOST_GAP = 24, 110
_BETWEEN_ARROWS = 14


@dataclass(frozen=True)
class Drawing:
    size: Point
    corners: list[Point]
    """The top left of each box."""
    routes: dict[Edge, list[Point]]
    """From the bottom of one box to the top of another. None but `strays` passes behind a box."""
    strays: set[Edge]
    """Edges for which there was no lane."""


def draw(sizes: Sequence[Point], edges: Sequence[Edge]) -> Drawing:
    edges = list(dict.fromkeys(edges))
    boxes = [Slot(rank, width) for rank, (width, _) in zip(ranks(len(sizes), edges), sizes)]
    lanes = connect(boxes, edges)
    layers = layered(boxes)
    untangle(layers)
    place(layers)

    slots = [slot for layer in layers for slot in layer]
    left = min((slot.x - slot.width / 2 for slot in slots), default=0)
    for slot in slots:
        slot.x = round(slot.x - left)
    heights = [0] * len(layers)
    for box, (_, height) in zip(boxes, sizes):
        heights[box.rank] = max(heights[box.rank], height)
    tops = list(accumulate((height + _gap_below(layer) for height, layer in zip(heights, layers)), initial=0))

    def route(source: int, target: int) -> list[Point]:
        first, last = boxes[source], boxes[target]
        passed = [first, *lanes.get((source, target), ())]
        points = [(int(each.x), tops[each.rank] + down) for each in passed for down in (0, heights[each.rank])]
        points[0] = int(first.x), tops[first.rank] + sizes[source][1]
        return _without_straight_runs([*points, (_arrival(passed[-1], last), tops[last.rank])])

    width = max((round(slot.x + slot.width / 2) for slot in slots), default=0)
    corners = [(round(box.x - box.width / 2), tops[box.rank]) for box in boxes]
    size = width, tops[-2] + heights[-1] if layers else 0
    return Drawing(size, corners, {edge: route(*edge) for edge in edges}, set(edges).difference(lanes))


def _gap_below(layer: list[Slot]) -> int:
    """Edges that go far across need room to turn."""
    across = max((abs(slot.x - lower.x) for slot in layer for lower in slot.below), default=0)
    return round(min(_LEAST_GAP + across / 12, _MOST_GAP))


def _arrival(last: Slot, box: Slot) -> int:
    """Arrows reach a box side by side, in the order of where they come from."""
    passed = sum(min(last.x, box.x) <= each.x <= max(last.x, box.x) for each in box.above if each.x != box.x)
    step = min(_BETWEEN_ARROWS, box.width * 0.4 / max(len(box.above), 1))
    return round(box.x + passed * (step if last.x > box.x else -step))


def _without_straight_runs(points: list[Point]) -> list[Point]:
    points = list(dict.fromkeys(points))
    bends = (b for a, b, c in zip(points, points[1:], points[2:]) if not a[0] == b[0] == c[0])
    return [points[0], *bends, points[-1]]
