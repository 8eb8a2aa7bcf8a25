"""From a region proposal network's scores and deltas to its best regions."""

import math
from functools import partial

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.detection.boxes import columns, decode, from_columns
from headrace.ops.detection.suppression import Chosen, best, suppress
from headrace.ops.regions.batches import box_rows, column, flat, image_sizes
from headrace.ops.regions.references import unsuppressed_proposals
from headrace.ops.regions.scenes import ANCHORS, IMAGES
from headrace.ops.samples import Sample, floats
from headrace.ops.values import Ragged

_LARGEST_GROWTH = math.log(1000 / 16)
"""So that a wild delta cannot overflow: a cell of 16 pixels may grow to an image of 1000."""


def clipped(boxes: Value, height: Value, width: Value) -> Value:
    """To the pixels of an image, whose sizes broadcast to the axes before the last."""
    return g.maximum(g.minimum(boxes, from_columns([width, height, width, height]) - 1), 0)


def anchors_of(chosen: Chosen, anchors: Value) -> Value:
    """From rows that all the groups share."""
    return g.reshape(g.take_rows(anchors, flat(chosen.positions)), (*chosen.positions.shape, 4))


def _proposing(deltas: int = 8, **attrs: float) -> Sample:
    usual = {"pre_nms_topN": 20, "post_nms_topN": 6, "nms_thresh": 0.5, "min_size": 0.1, "eta": 1}
    inputs = floats(2, 2, 3, 4), floats(2, deltas, 3, 4), IMAGES, ANCHORS.reshape(3, 4, 2, 4)
    return Sample(*inputs, floats(3, 4, 2, 4, low=0.1), **usual | attrs)


@operator(
    "Scores BboxDeltas ImInfo Anchors Variances -> RpnRois RpnRoiProbs RpnRoisLod?",
    lod_from="",
    samples=[
        _proposing(),
        _proposing(pre_nms_topN=0, post_nms_topN=0, nms_thresh=0.9, eta=0.8, min_size=9),
        _proposing(nms_thresh=0).against(partial(unsuppressed_proposals, most=20)),
        _proposing(min_size=500),
        _proposing(nms_thresh=0, pre_nms_topN=0),
        _proposing(min_size=18),
    ],
    rejects=[(_proposing(deltas=4), "needs 4 deltas, an anchor and its variances for each score")],
)
def generate_proposals(
    scores: Value,
    deltas: Value,
    info: Value,
    anchors: Value,
    variances: Value,
    *,
    pre_nms_topN: int,
    post_nms_topN: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
) -> tuple[Ragged, Ragged, Value]:
    """Each image's regions, best first; their scores; and where each image's regions end.

    An image may have none. Without a positive `nms_thresh`, `post_nms_topN` is unused too.
    """
    g.require(scores.rank == 4 and scores.dtype.kind == "f", f"needs scores in NCHW, got {scores}")
    anchors, variances = box_rows(anchors, "anchors"), box_rows(variances, "variances")
    images, kinds, *places = scores.shape
    count = kinds * places[0] * places[1]
    fits = g.shapes_equal(deltas.shape, (images, 4 * kinds, *places))
    fits = fits and g.sizes_equal(anchors.shape[0], count) and g.sizes_equal(variances.shape[0], count)
    g.require(fits, "needs 4 deltas, an anchor and its variances for each score")
    scores = g.reshape(g.move_axis(scores, 1, -1), (images, count))
    deltas = g.reshape(g.move_axis(deltas, 1, -1), (images, count, 4))
    height, width, scale = map(column, image_sizes(info, images, deltas))

    top = best(scores, most=pre_nms_topN or -1)
    boxes = decode(anchors_of(top, variances) * top.of(deltas), anchors_of(top, anchors), True, _LARGEST_GROWTH)
    boxes, scores = clipped(boxes, height, width), top.scores(scores)
    left, upper, right, lower = columns(boxes)
    is_large = g.minimum(right - left, lower - upper) / scale + 1 >= max(min_size, 1)
    kept = best(g.where(is_large, scores, -np.inf))
    if nms_thresh > 0:
        kept = suppress(boxes, kept, nms_thresh, eta=eta, pixels=True, most=post_nms_topN or -1)

    regions, scores = kept.packed(kept.of(boxes)), kept.packed(kept.of(scores)).values
    return regions, regions.holding(column(scores)), regions.starts + regions.lengths
