"""For routines: how much two of the shapes in `shapes[set]` overlap.

A shape is a box of 4 coordinates, or a polygon (x1, y1, x2, y2, ...) whose sides do not cross.
"""

import numpy as np

from headrace.graph.core import Array

_NEGLIGIBLE = 1e-9
"""The share of their area that rounding may leave to polygons which do not meet."""


def _box_overlap(boxes: Array, at: int, a: int, b: int, pixels: bool) -> float:
    left, top, right, bottom = boxes[at, a, 0], boxes[at, a, 1], boxes[at, a, 2], boxes[at, a, 3]
    other_left, other_top, other_right, other_bottom = (
        boxes[at, b, 0],
        boxes[at, b, 1],
        boxes[at, b, 2],
        boxes[at, b, 3],
    )
    width = min(right, other_right) - max(left, other_left)
    height = min(bottom, other_bottom) - max(top, other_top)
    ratio, extra = 0.0, 1 if pixels else 0
    if min(width, height) >= 0:
        shared = (width + extra) * (height + extra)
        area = (right - left + extra) * (bottom - top + extra)
        ratio = shared / (area + (other_right - other_left + extra) * (other_bottom - other_top + extra) - shared)
    return ratio


def _side(polygons: Array, at: int, polygon: int, corner: int) -> tuple[float, float, float, float]:
    """From the corner whose x is in that column, to the next."""
    after = corner + 2 if corner + 2 < polygons.shape[2] else 0
    x, y = polygons[at, polygon, corner], polygons[at, polygon, corner + 1]
    return x, y, polygons[at, polygon, after], polygons[at, polygon, after + 1]


def _polygon_area(polygons: Array, at: int, polygon: int) -> float:
    area = 0.0
    for corner in range(0, polygons.shape[2], 2):
        x, y, next_x, next_y = _side(polygons, at, polygon, corner)
        area += (next_x - x) * (y + next_y) / 2
    return abs(area)


def _mean_excess(first: float, last: float) -> float:
    """The mean of the positive part of a line from `first` to `last`."""
    high, low = max(first, last), min(first, last)
    return 0.0 if high <= 0 else (high + low) / 2 if low >= 0 else high * high / (2 * (high - low))


def _shared_area(polygons: Array, at: int, a: int, b: int) -> float:
    """A polygon is the signed sum of the strips under its sides, so two share the signed sum of what strips share."""
    area = 0.0
    for corner in range(0, polygons.shape[2], 2):
        x, y, next_x, next_y = _side(polygons, at, a, corner)
        for other_corner in range(0, polygons.shape[2], 2):
            u, v, next_u, next_v = _side(polygons, at, b, other_corner)
            start, stop = max(min(x, next_x), min(u, next_u)), min(max(x, next_x), max(u, next_u))
            if start < stop:
                slope, other_slope = (next_y - y) / (next_x - x), (next_v - v) / (next_u - u)
                first, last = y + slope * (start - x), y + slope * (stop - x)
                excess = _mean_excess(first - v - other_slope * (start - u), last - v - other_slope * (stop - u))
                strip = (stop - start) * ((first + last) / 2 - excess)
                area += strip if (next_x > x) == (next_u > u) else -strip
    return abs(area)


def _polygon_overlap(polygons: Array, at: int, a: int, b: int) -> float:
    shared, both = _shared_area(polygons, at, a, b), _polygon_area(polygons, at, a) + _polygon_area(polygons, at, b)
    return shared / (both - shared) if _NEGLIGIBLE * both < shared < both else 0.0


def overlap(shapes: Array, at: int, a: int, b: int, pixels: bool) -> float:
    """Intersection over union. As in Fluid, it is NaN for boxes that touch and have no area."""
    return _box_overlap(shapes, at, a, b, pixels) if shapes.shape[2] == 4 else _polygon_overlap(shapes, at, a, b)


def overlap_limit(threshold: float) -> float:
    """Routines work in float64, where 7 / 10 exceeds a threshold of 0.7 that has been rounded to float32."""
    return threshold + float(np.spacing(np.float32(threshold))) / 2
