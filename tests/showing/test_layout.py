import random
from itertools import combinations, pairwise

import pytest
from showing.shown_models import described, looping, of_type, saved

from headrace.showing.layout import draw, layers

BOX = (200, 40)


def overlap(a, b):
    return all(a[axis] < b[axis] + b[axis + 2] and b[axis] < a[axis] + a[axis + 2] for axis in (0, 1))


@pytest.mark.parametrize("seed", range(10))
def test_edges_go_down_and_nothing_overlaps(seed):
    chance = random.Random(seed)
    sizes = [(chance.randrange(50, 400), chance.randrange(20, 200)) for _ in range(40)]
    edges = [(chance.randrange(target), target) for target in range(1, 40) for _ in range(chance.randrange(4))]
    drawing = draw(sizes, edges)
    boxes = [(*corner, *size) for corner, size in zip(drawing.corners, sizes)]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    assert set(drawing.routes) == set(edges)
    for points in drawing.routes.values():
        for (x, y), (next_x, next_y) in pairwise(points):
            assert y < next_y
            assert not any(overlap((min(x, next_x), y, abs(next_x - x), next_y - y), box) for box in boxes)


def test_two_thousand_operators_in_forks_stay_in_one_straight_column():
    block = [(0, 1), (0, 2), (0, 3), (1, 4), (2, 4), (4, 5), (3, 5), (5, 6), (0, 6)]
    drawing = draw([BOX] * 2005, [(first + a, first + b) for first in range(0, 2004, 6) for a, b in block])
    assert len({x for x, _ in drawing.corners[::6]}) == 1
    assert drawing.size[0] < 5 * BOX[0]


def test_the_longest_edges_get_no_lane_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(layers, "_MOST_WAYPOINTS", 3)
    drawing = draw([BOX] * 8, [*pairwise(range(8)), (0, 7), (1, 4)])
    assert drawing.strays == {(0, 7)} and (0, 7) in drawing.routes


def test_nothing_to_draw():
    assert draw([], []).size == (0, 0)


def test_blocks_lie_inside_their_operators(tmp_path):
    document = described(saved(tmp_path, looping))
    nodes = document["nodes"]
    for holder in of_type(document, "while") + of_type(document, "conditional_block"):
        left, top, width, height = holder["box"]
        assert holder["inner"]
        for x, y, w, h in (nodes[number]["box"] for number in holder["inner"]):
            assert left < x < x + w < left + width and top < y < y + h < top + height
