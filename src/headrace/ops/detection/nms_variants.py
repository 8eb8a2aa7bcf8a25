"""Suppression that lowers scores in place of dropping boxes, and suppression that first merges neighbours."""

from dataclasses import replace

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.detection.boxes import require_boxes
from headrace.ops.detection.examples import some_boxes, some_polygons
from headrace.ops.detection.nms import marked_if_empty, nms_sample, shared_shapes
from headrace.ops.detection.shapes import overlap, overlap_limit
from headrace.ops.detection.suppression import Chosen, best, groups_sharing, suppress
from headrace.ops.samples import floats
from headrace.ops.spans import tensor
from headrace.ops.values import Ragged


def _decay(
    group: int,
    boxes: Array,
    ranked: Array,
    counts: Array,
    factors: Array,
    covered: Array,
    *,
    sharing: int,
    gaussian: bool,
    sigma: float,
    pixels: bool,
) -> None:
    """`covered` holds the most that each box overlaps a better one, which weakens its effect on the worse."""
    for place in range(counts[group]):
        most, least = 0.0, 0.0 if gaussian else 1.0
        for better in range(place):
            shared = overlap(boxes, group // sharing, ranked[group, place], ranked[group, better], pixels)
            excused = covered[group, better]
            effect = (excused * excused - shared * shared) * sigma if gaussian else (1 - shared) / (1 - excused)
            most, least = shared if shared > most else most, effect if effect < least else least
        covered[group, place], factors[group, place] = most, np.exp(least) if gaussian else least


_BOXES, _SCORES = some_boxes(2, 15), floats(2, 3, 15, low=0)


@operator(
    "BBoxes Scores -> Out Index",
    samples=[
        nms_sample(_BOXES, _SCORES, post_threshold=0.3, nms_top_k=9, keep_top_k=8),
        nms_sample(_BOXES * 9, _SCORES, use_gaussian=True, gaussian_sigma=3, normalized=False, background_label=-1),
        nms_sample(np.concatenate([_BOXES] * 2, 1), floats(2, 2, 30, low=0)),
        nms_sample(_BOXES, _SCORES, post_threshold=1),
    ],
    rejects=[(nms_sample(floats(2, 15, 8), _SCORES), "4 coordinates on the last")],
)
def matrix_nms(
    boxes: Value | Ragged,
    scores: Value,
    *,
    background_label: int = 0,
    score_threshold: float,
    post_threshold: float = 0,
    nms_top_k: int,
    keep_top_k: int,
    normalized: bool = True,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2,
) -> tuple[Ragged, Ragged]:
    """Matrix NMS, from SOLOv2. An image's rows are in the order of their lowered scores."""
    require_boxes(tensor(boxes), 3, "BBoxes")
    found = shared_shapes(tensor(boxes), scores)
    ranked = found.ranked(background_label, score_threshold, nms_top_k)
    groups, room = ranked.positions.shape
    factors, _ = g.routine(
        _decay,
        [found.shapes, ranked.positions, ranked.counts],
        [((groups, room), scores.dtype), ((groups, room), g.FLOAT64)],
        items=groups,
        work=64 * groups * room * room,
        sharing=groups_sharing(found.shapes, ranked),
        gaussian=use_gaussian,
        sigma=gaussian_sigma,
        pixels=not normalized,
    )
    lowered = ranked.of(found.scores) * factors
    passed = best(g.where(ranked.used, lowered, -np.inf), post_threshold, keep_top_k)
    return found.detections(Chosen(passed.of(ranked.positions), passed.counts), passed.of(lowered), keep_top_k, None)


def _merge_runs(
    image: int, shapes: Array, scores: Array, merged: Array, totals: Array, *, threshold: float, pixels: bool
) -> None:
    """A run of shapes that overlap becomes their mean, weighted by score, in the place of the first."""
    first = 0
    for place in range(shapes.shape[1]):
        score = scores[image, place]
        for axis in range(shapes.shape[2]):
            merged[image, place, axis] = shapes[image, place, axis]
        if place > 0 and overlap(merged, image, place, first, pixels) > threshold:
            total = totals[image, first]
            for axis in range(shapes.shape[2]):
                weighted = merged[image, first, axis] * total + shapes[image, place, axis] * score
                merged[image, first, axis] = weighted / (total + score)
            totals[image, first], totals[image, place] = total + score, -np.inf
        else:
            first, totals[image, place] = place, score


_QUADRANGLES, _ONE_CLASS = some_polygons(2, 15, corners=4), floats(2, 1, 15, low=0)


@operator(
    "BBoxes Scores -> Out",
    samples=[
        nms_sample(_QUADRANGLES, _ONE_CLASS, nms_top_k=8, keep_top_k=3),
        nms_sample(_BOXES * 9, _ONE_CLASS, nms_threshold=0.55, nms_eta=0.7, normalized=False),
        nms_sample(_BOXES, _ONE_CLASS, background_label=0),
    ],
    rejects=[(nms_sample(_BOXES, _SCORES), "takes the scores of one class")],
)
def locality_aware_nms(
    shapes: Value | Ragged,
    scores: Value,
    *,
    background_label: int = -1,
    score_threshold: float,
    nms_top_k: int,
    nms_threshold: float = 0.3,
    nms_eta: float = 1,
    keep_top_k: int,
    normalized: bool = True,
) -> Ragged:
    """From the EAST text detector: consecutive shapes that overlap are merged, and their scores added, before NMS."""
    found = shared_shapes(tensor(shapes), scores)
    g.require(g.sizes_equal(found.classes, 1), f"takes the scores of one class, got {scores}")
    merged, totals = g.routine(
        _merge_runs,
        [found.shapes, found.scores],
        [(found.shapes.shape, scores.dtype), (found.scores.shape, scores.dtype)],
        items=found.images,
        work=64 * found.shapes.size,
        threshold=overlap_limit(nms_threshold),
        pixels=not normalized,
    )
    found = replace(found, scores=totals, shapes=merged, given=g.reshape(merged, found.given.shape))
    ranked = found.ranked(background_label, score_threshold, nms_top_k)
    kept = suppress(merged, ranked, nms_threshold, eta=nms_eta, pixels=not normalized, most=keep_top_k)
    return marked_if_empty(found.detections(kept, kept.of(totals), keep_top_k, None)[0])
