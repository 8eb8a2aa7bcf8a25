"""Non-maximum suppression: from scores for every class and box, to a few rows of (class, score, box) for each image."""

from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.detection.examples import some_boxes, some_polygons
from headrace.ops.detection.suppression import Chosen, best, suppress
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.spans import sequences_in, tensor
from headrace.ops.values import Ragged
from headrace.sizes import Size, largest, smallest

_COORDINATES = (4, 8, 16, 24, 32)


@dataclass(frozen=True)
class Candidates:
    """A group of candidates for each image and class, with the classes of an image together."""

    images: Size
    classes: Size
    scores: Value
    """`[groups, positions]`"""
    shapes: Value
    """`[sets, positions, coordinates]`, with a set for each image or for each group."""
    starts: Value
    """For each group, the number of its first shape among all that were given."""
    stride: Size
    """How far apart its shapes were given."""
    given: Value
    """All the shapes, a row each."""

    def ranked(self, background_label: int, above: float, most: int) -> Chosen:
        """The best of each group. The background has none."""
        labels = g.reshape(g.iota([self.images, self.classes], 1), self.starts.shape)
        return best(self.scores, above, most, among=~g.equal(labels, background_label))

    def detections(self, kept: Chosen, scores: Value, most: int, keys: Value | None) -> tuple[Ragged, Ragged]:
        """The `most` best of what each image has kept, and the numbers of their shapes.

        `scores` and `keys` have an entry for each position in `kept`. Rows are in the order of their classes and then
        of their `keys`, or with no keys in that of their scores.
        """
        grid = (self.images, self.classes, kept.positions.shape[1])

        def by_image(x: Value) -> Value:
            return g.reshape(x, (self.images, self.classes * grid[2]))

        scores, labels = by_image(g.where(kept.used, scores, -np.inf)), by_image(g.iota(grid, 1))
        numbers = by_image(g.along_axis(self.starts, 0, 2) + kept.positions * self.stride)
        top = best(scores, most=most)
        if keys is not None:
            top = top.sorted_by(top.of(labels * self.scores.shape[1] + by_image(keys)))
        rows = top.packed(top.of(numbers))
        label, score = (g.along_axis(g.cast(top.of(each), scores.dtype), 0, 3) for each in (labels, scores))
        table = g.concat([top.packed(g.concat([label, score], 2)).values, g.take_rows(self.given, rows.values)], 1)
        return rows.holding(table), rows.holding(g.along_axis(g.cast(rows.values, g.INT32), 0, 2))


def _require_shapes(shapes: Value, scores: Value) -> None:
    alike = shapes.dtype == scores.dtype and scores.dtype.kind == "f"
    g.require(alike, f"needs boxes and scores of one floating-point dtype, got {shapes} and {scores}")
    fits = shapes.rank == 3 and any(g.sizes_equal(shapes.shape[2], count) for count in _COORDINATES)
    g.require(fits, f"BBoxes needs 3 axes, and on the last a box or a polygon of 4, 8, 12 or 16 corners; got {shapes}")


def shared_shapes(shapes: Value, scores: Value) -> Candidates:
    """All the classes of an image score the same shapes."""
    _require_shapes(shapes, scores)
    images, count, width = shapes.shape
    fits = scores.rank == 3 and g.shapes_equal(scores.shape[::2], (images, count))
    g.require(fits, f"needs scores of [images, classes, boxes] for the boxes {shapes}, got {scores}")
    classes = scores.shape[1]
    starts = g.reshape(g.iota([images, classes], 0) * count, (images * classes,))
    scores = g.reshape(scores, (images * classes, count))
    return Candidates(images, classes, scores, shapes, starts, 1, g.reshape(shapes, (images * count, width)))


def _own_shapes(regions: Ragged, scores: Value) -> Candidates:
    """Each region has a shape for each class. Images with fewer regions are padded."""
    _require_shapes(regions.values, scores)
    rows, classes, width = regions.values.shape
    fits = g.shapes_equal(scores.shape, (rows, classes))
    g.require(fits, f"needs scores of [regions, classes] for the boxes {regions.values}, got {scores}")
    images, longest = regions.count, g.measure(g.maximum(g.reduce_max(regions.lengths), 0))
    grid, groups = (images, classes, longest), images * classes
    starts = g.along_axis(regions.starts, 0, 2) * classes + g.iota([classes], 0)
    numbers = g.reshape(g.along_axis(starts, 0, 3) + g.iota(grid, 2) * classes, (groups * longest,))
    padded = g.reshape(g.take_rows(g.reshape(scores, (rows * classes,)), numbers), grid)
    padded = g.reshape(
        g.where(g.iota(grid, 2) < g.along_axis(regions.lengths, 0, 3), padded, -np.inf), (groups, longest)
    )
    given = g.reshape(regions.values, (rows * classes, width))
    shapes = g.reshape(g.take_rows(given, numbers), (groups, longest, width))
    return Candidates(images, classes, padded, shapes, g.reshape(starts, (groups,)), classes, given)


def marked_if_empty(detections: Ragged) -> Ragged:
    """Where a whole batch has none, Fluid gives `[[-1]]` as one sequence, and scripts look for that."""
    rows, width = detections.values.shape
    any_found = smallest(rows, 1)
    marked = g.slice_axis(g.pad(detections.values, [(0, 1), (0, 0)], -1), 0, 0, largest(rows, 1))
    places = g.iota([2 + largest(detections.count - 1, 0) * any_found], 0)
    offsets = g.where(g.as_value(rows, g.INT64) > 0, g.take_rows(detections.offsets, places), places)
    return Ragged(g.slice_axis(marked, 1, 0, 1 + (width - 1) * any_found), (offsets,))


def nms_sample(shapes: Any, scores: Any, **attrs: object) -> Sample:
    return Sample(shapes, scores, **({"score_threshold": 0.2, "nms_top_k": -1, "keep_top_k": -1} | attrs))


_BOXES, _SCORES = some_boxes(3, 20), floats(3, 4, 20, low=0)
_REGIONS = ragged([8, 1, 5], some_boxes(14, 3, scale=20)), ragged([8, 1, 5], floats(14, 3, low=0))
_TIED = exactly(np.arange(240).reshape(3, 4, 20) * 7 % 4 / 4)
_SEVEN_TENTHS = exactly([[[0, 0, 10, 1], [0, 0, 7, 1], [20, 0, 20, 1], [20, 0, 20, 1]]]), exactly([[[4, 3, 2, 1]]])
_SAMPLES = [
    nms_sample(_BOXES, _SCORES, nms_top_k=12, keep_top_k=9),
    nms_sample(*_REGIONS, keep_top_k=6, normalized=False),
    nms_sample(_BOXES, _SCORES, score_threshold=2),
    nms_sample(_BOXES, _SCORES, score_threshold=0.99, background_label=2),
    nms_sample(*_REGIONS, nms_top_k=3, background_label=-1),
    nms_sample(_BOXES * 9, _SCORES, nms_threshold=0.8, nms_eta=0.8, normalized=False, background_label=-1),
    nms_sample(_BOXES, _TIED, nms_top_k=8, keep_top_k=7),
    nms_sample(*_SEVEN_TENTHS, nms_threshold=0.7, background_label=-1),
    nms_sample(_BOXES, _SCORES, keep_top_k=0),
    *(nms_sample(some_polygons(2, 9, corners=corners), floats(2, 2, 9, low=0)) for corners in (4, 8)),
]


@operator(
    "BBoxes Scores -> Out Index",
    samples=_SAMPLES[:5],
    rejects=[
        (nms_sample(floats(3, 20, 5), _SCORES), "a box or a polygon"),
        (nms_sample(_BOXES, floats(3, 20, 4)), "needs scores of [images, classes, boxes]"),
        (nms_sample(_BOXES, floats(3, 20)), "the input BBoxes needs sequences"),
        (nms_sample(_REGIONS[0], floats(14, 2)), "needs scores of [regions, classes]"),
    ],
)
def multiclass_nms2(
    shapes: Value | Ragged,
    scores: Value,
    *,
    background_label: int = 0,
    score_threshold: float,
    nms_top_k: int,
    nms_threshold: float = 0.3,
    nms_eta: float = 1,
    keep_top_k: int,
    normalized: bool = True,
) -> tuple[Ragged, Ragged]:
    """Within a class, rows are in the order of their scores; or of their regions, if `scores` is a matrix."""
    by_region = scores.rank == 2
    found = _own_shapes(sequences_in(shapes, "BBoxes"), scores) if by_region else shared_shapes(tensor(shapes), scores)
    ranked = found.ranked(background_label, score_threshold, nms_top_k)
    kept = suppress(found.shapes, ranked, nms_threshold, eta=nms_eta, pixels=not normalized, most=keep_top_k)
    keys = kept.positions if by_region else g.iota(kept.positions.shape, 1)
    return found.detections(kept, kept.of(found.scores), keep_top_k, keys)


@operator("BBoxes Scores -> Out", type="multiclass_nms", samples=_SAMPLES)
@wraps(multiclass_nms2.function)
def multiclass_nms(*inputs: Any, **attrs: Any) -> Ragged:
    return marked_if_empty(multiclass_nms2(*inputs, **attrs)[0])
