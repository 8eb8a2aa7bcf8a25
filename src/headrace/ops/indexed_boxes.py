"""Detection on plain tensors, in which a box names its image by a number and not by the offsets of sequences."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.detection.suppression import Chosen, best
from headrace.ops.samples import Sample, exactly, floats


def _overlap(boxes: Array, image: int, a: int, b: int) -> tuple[float, float]:
    """The areas that two boxes share and cover."""
    height = min(boxes[image, a, 2], boxes[image, b, 2]) - max(boxes[image, a, 0], boxes[image, b, 0])
    width = min(boxes[image, a, 3], boxes[image, b, 3]) - max(boxes[image, a, 1], boxes[image, b, 1])
    shared = max(height, 0.0) * max(width, 0.0)
    first = (boxes[image, a, 2] - boxes[image, a, 0]) * (boxes[image, a, 3] - boxes[image, a, 1])
    second = (boxes[image, b, 2] - boxes[image, b, 0]) * (boxes[image, b, 3] - boxes[image, b, 1])
    return shared, first + second - shared


def _keep(
    group: int, boxes: Array, ranked: Array, counts: Array, limits: Array, kept: Array, totals: Array, classes: int
) -> None:
    count = 0
    for place in range(counts[group]):
        if count >= limits[0]:
            break
        is_clear = 1
        for earlier in range(count):
            shared, covered = _overlap(boxes, group // classes, ranked[group, place], kept[group, earlier])
            if shared > limits[1] * covered:
                is_clear = 0
                break
        kept[group, count] = ranked[group, place]
        count += is_clear
    totals[group] = count


_ROUNDING = 1 + 2**-24
"""Routines work in float64, where 7 / 10 exceeds a threshold of 0.7 that has been rounded to float32."""

_BOXES = exactly([[[0, 0, 1, 1], [1, 1.1, 0, 0.1], [0, 5, 1, 6], [0, 9, 1, 10]]])
_LIMITS = np.array([2]), exactly([0.5]), exactly([0.15])


@operator(
    "Boxes Scores Most Overlap Least -> Out",
    lod_from="",
    samples=[
        Sample(_BOXES, exactly([[[0.8, 0.9, 0.3, 0.2], [0.5, 0.4, 0.1, 0.1]]]), *_LIMITS).against(
            lambda *_: np.array([[0, 0, 1], [0, 0, 2], [0, 1, 0]])
        )
    ],
    rejects=[(Sample(_BOXES, floats(1, 2, 3), *_LIMITS), "needs boxes [image, box, 4]")],
)
def headrace_suppress(boxes: Value, scores: Value, most: Value, overlap: Value, least: Value) -> Value:
    """Rows of (image, class, box), for the best that score over `least` and overlap no better one by more than that.

    A box is any two opposite corners. Each class of each image keeps up to `most`.
    """
    fits = scores.rank == 3 and g.shapes_equal(boxes.shape, (*scores.shape[::2], 4))
    g.require(fits, f"needs boxes [image, box, 4] and scores [image, class, box], got {boxes} and {scores}")
    images, classes, count = scores.shape
    corners, groups = g.split(boxes, [2, 2], 2), images * classes
    ranked = best(g.reshape(g.where(scores > g.reshape(least, ()), scores, -np.inf), (groups, count)))
    limits = [g.cast(g.reshape(most, (1,)), g.FLOAT64), g.cast(g.reshape(overlap, (1,)), g.FLOAT64) * _ROUNDING]
    inputs = [
        g.concat([g.minimum(*corners), g.maximum(*corners)], 2),
        ranked.positions,
        ranked.counts,
        g.concat(limits, 0),
    ]
    types = [((groups, count), g.INT64), ((groups,), g.INT64)]
    kept = Chosen(*g.routine(_keep, inputs, types, items=groups, work=1024 * groups * count, classes=classes))
    rows = kept.packed(kept.positions)
    columns = g.floor_divide(rows.owners, classes), g.fmod(rows.owners, classes), rows.values
    return g.concat([g.along_axis(column, 0, 2) for column in columns], 1)


def _between(place: float, size: int) -> tuple[int, int, float]:
    """The elements on each side, and the weight of the second."""
    inside = min(max(place, 0.0), size - 1.0)
    return int(inside), min(int(inside) + 1, size - 1), inside - int(inside)


def _add_sample(x: Array, image: int, y: float, at: float, out: Array, bin: int, share: float, is_first: bool) -> None:
    """With no `share`, a bin has the largest of the weighted corners."""
    top, bottom, down = _between(y, x.shape[1])
    left, right, across = _between(at, x.shape[2])
    counts = 1.0 if y >= -1 and y <= x.shape[1] and at >= -1 and at <= x.shape[2] else 0.0
    for c in range(x.shape[3]):
        above, below = counts * (1 - down), counts * down
        first, second = x[image, top, left, c] * above * (1 - across), x[image, top, right, c] * above * across
        third, fourth = x[image, bottom, left, c] * below * (1 - across), x[image, bottom, right, c] * below * across
        if share > 0:
            out[bin, c] += (first + second + third + fourth) * share
        else:
            largest = max(max(first, second), max(third, fourth))
            out[bin, c] = largest if is_first else max(out[bin, c], largest)


def _pool_bin(
    bin: int, x: Array, boxes: Array, images: Array, out: Array, rows: int, columns: int, ratio: int, is_max: bool
) -> None:
    box, row, column = bin // (rows * columns), bin // columns % rows, bin % columns
    height, width = boxes[box, 3] / rows, boxes[box, 2] / columns
    down = ratio if ratio > 0 else int(height) + int(height > int(height))
    across = ratio if ratio > 0 else int(width) + int(width > int(width))
    for i in range(down):
        for j in range(across):
            y = boxes[box, 1] + height * (row + (i + 0.5) / down)
            at = boxes[box, 0] + width * (column + (j + 0.5) / across)
            _add_sample(x, images[box], y, at, out, bin, 0.0 if is_max else 1 / (down * across), i + j == 0)


_FARTHEST = 2.0**16
_RAMP = np.arange(40, dtype="float32").reshape(2, 1, 4, 5)
_REGION, _BINS = exactly([[1, 1, 4, 3]]), {"pooled_height": 1, "pooled_width": 2}


@operator(
    "X Boxes Images -> Out",
    lod_from="",
    samples=[
        Sample(_RAMP, _REGION, np.array([1]), **_BINS).against(lambda *_: exactly([[[[28.75, 30.25]]]])),
        Sample(_RAMP, _REGION, np.array([0]), half_pixel=False, **_BINS).against(
            lambda *_: exactly([[[[11.75, 13.25]]]])
        ),
    ],
    rejects=[
        (Sample(_RAMP, _REGION, np.array([2]), **_BINS), "the image 2 at [0] is outside [0, 2)"),
        (Sample(_RAMP, exactly([[0, 0, np.inf, 1]]), np.array([0]), **_BINS), "is not finite"),
    ],
)
def headrace_roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    half_pixel: bool = True,
    takes_max: bool = False,
) -> Value:
    """As `roi_align` without `half_pixel`. With it, elements lie at their cells' centres, and a box may be tiny."""
    fits = x.rank == 4 and images.rank == 1 and g.shapes_equal(boxes.shape, (images.size, 4))
    g.require(fits, f"needs images, rows of 4 coordinates and the image of each, got {x}, {boxes} and {images}")
    fits = min(pooled_height, pooled_width) > 0 and sampling_ratio < _FARTHEST
    g.require(fits, "the pooled height and width must be positive, and the sampling ratio modest")
    boxes *= spatial_scale
    boxes = g.check(
        boxes, g.absolute(boxes) < _FARTHEST, "the coordinate {value} at {position} is not finite, or is far out"
    )
    start, end = g.split(boxes, [2, 2], 1)
    spans = g.concat([start - 0.5, end - start] if half_pixel else [start, g.maximum(end - start, 1)], 1)
    bins, channels = images.size * pooled_height * pooled_width, x.shape[1]
    [out] = g.routine(
        _pool_bin,
        [g.move_axis(x, 1, 3), spans, g.checked_index(images, x.shape[0], "image")],
        [((bins, channels), x.dtype)],
        items=bins,
        work=64 * bins * channels,
        rows=pooled_height,
        columns=pooled_width,
        ratio=sampling_ratio,
        is_max=takes_max,
    )
    return g.move_axis(g.reshape(out, (images.size, pooled_height, pooled_width, channels)), 3, 1)
