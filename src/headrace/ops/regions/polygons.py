"""Filling polygons on a square grid, with the same pixels as COCO's masks have.

Corners are rounded to a grid five times as fine, and edges are digital lines on that. A pixel is inside a polygon if
an odd number of edges cross the middle of its column above it.
"""

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.values import Ragged

_FINE = 5
_MIDDLE = _FINE // 2
_FARTHEST = 1e8


def _crossing(x0: int, y0: int, x1: int, y1: int, x: int) -> int:
    """The upper of the two fine rows in which an edge steps between the fine columns `x` and `x + 1`."""
    is_steep = abs(y1 - y0) > abs(x1 - x0)
    if y1 < y0 if is_steep else x1 < x0:
        x0, y0, x1, y1 = x1, y1, x0, y0
    if is_steep:
        slope, before, after = (x1 - x0) / (y1 - y0), 0, y1 - y0
        while after - before > 1:
            step = (before + after) // 2
            if (int(x0 + slope * step + 0.5) <= x) == (x0 <= x):
                before = step
            else:
                after = step
        row = y0 + before
    else:
        slope = (y1 - y0) / (x1 - x0)
        row = int(y0 + slope * (x - x0 + int(slope < 0)) + 0.5)
    return row


def _fill(
    shape: int, polygon_offsets: Array, corner_offsets: Array, corners: Array, masks: Array, flips: Array
) -> None:
    size = masks.shape[1]
    for polygon in range(polygon_offsets[shape], polygon_offsets[shape + 1]):
        first, stop = corner_offsets[polygon], corner_offsets[polygon + 1]
        for corner in range(first, stop):
            other = corner + 1 if corner + 1 < stop else first
            x0, y0, x1, y1 = corners[corner, 0], corners[corner, 1], corners[other, 0], corners[other, 1]
            for column in range(max(_first_from(min(x0, x1)), 0), min(_first_from(max(x0, x1)), size)):
                row = max(_first_from(_crossing(x0, y0, x1, y1, column * _FINE + _MIDDLE)), 0)
                if row < size:
                    flips[shape, row, column] ^= 1
        for column in range(size):
            inside = 0
            for row in range(size):
                inside ^= flips[shape, row, column]
                flips[shape, row, column] = 0
                masks[shape, row, column] |= inside


def _first_from(fine: int) -> int:
    """The first pixel whose middle is not before that fine position."""
    return (fine - _MIDDLE + _FINE - 1) // _FINE


def filled(shapes: Ragged, size: int) -> Value:
    """An int32 mask for each shape, which is a sequence of polygons, each of which is a sequence of (x, y)."""
    points = g.cast(shapes.values, g.FLOAT64)
    points = g.check(points, g.absolute(points) < _FARTHEST, "a polygon's corner is not finite, or is far too large")
    count = shapes.levels[0].shape[0] - 1
    inputs, outputs = [*shapes.levels, g.cast(points * _FINE + 0.5, g.INT64)], [((count, size, size), g.INT32)] * 2
    return g.routine(_fill, inputs, outputs, items=count, work=64 * count * size * size)[0]
