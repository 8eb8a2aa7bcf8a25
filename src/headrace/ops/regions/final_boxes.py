"""From a detector's last deltas to its boxes."""

from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.detection.boxes import decode, from_columns
from headrace.ops.detection.suppression import Chosen, best, suppress
from headrace.ops.regions.batches import box_rows, column, image_sizes, table_of
from headrace.ops.regions.proposals import anchors_of, clipped
from headrace.ops.regions.scenes import ANCHORS, IMAGES
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.unary import round_half_away
from headrace.ops.values import Ragged


@operator(
    "Input ImInfo -> Output",
    samples=[
        Sample(ragged([2, 3], floats(5, 2, 4, low=-10, high=60)), IMAGES),
        Sample(ragged([1, 4], floats(5, 4, low=-10, high=60)), IMAGES),
    ],
    rejects=[
        (Sample(ragged([5], floats(5, 4)), IMAGES), "im_info needs a row for each of 1 images"),
        (Sample(ragged([2, 3], floats(5, 3)), IMAGES), "the boxes must have 4 floats on their last axis"),
    ],
)
def box_clip(boxes: Ragged, info: Value) -> Ragged:
    """To each image as it was before it was scaled."""
    x = boxes.values
    fits = x.rank > 1 and x.dtype.kind == "f" and g.sizes_equal(x.shape[-1], 4)
    g.require(fits, f"the boxes must have 4 floats on their last axis, got {x}")
    *sizes, scale = image_sizes(info, boxes.count, x)
    height, width = (g.take_rows(round_half_away(size / scale), boxes.owners) for size in sizes)
    return boxes.holding(clipped(x, g.along_axis(height, 0, x.rank - 1), g.along_axis(width, 0, x.rank - 1)))


_VARIANCES = exactly([0.1, 0.1, 0.2, 0.2])


@operator(
    "PriorBox PriorBoxVar? TargetBox BoxScore -> DecodeBox OutputAssignBox",
    lod_from="TargetBox -> DecodeBox, PriorBox -> OutputAssignBox",
    samples=[
        Sample(ANCHORS[:5], _VARIANCES, floats(5, 12, low=-9, high=9), floats(5, 3, low=0), box_clip=0.5),
        Sample(ANCHORS[:5], _VARIANCES, floats(5, 4), floats(5, 1, low=0)),
    ],
    rejects=[
        (Sample(ANCHORS[:5], _VARIANCES, floats(5, 8), floats(5, 3)), "needs a score and 4 deltas for each class")
    ],
)
def box_decoder_and_assign(
    priors: Value, variances: Value | None, deltas: Value, scores: Value, *, box_clip: float = 4.135
) -> tuple[Value, Value]:
    """Each region's box for every class, and for its best class but the background: or else the region itself."""
    priors = table_of(priors, 4, "prior boxes")
    count = priors.shape[0]
    fits = scores.rank == 2 and g.sizes_equal(scores.shape[0], count)
    fits = fits and g.shapes_equal(deltas.shape, (count, 4 * scores.shape[1]))
    g.require(fits, "needs a score and 4 deltas for each class of each prior box")
    shape, deltas = deltas.shape, g.reshape(deltas, (count, scores.shape[1], 4))
    if variances is not None:
        g.require(g.sizes_equal(variances.size, 4), f"needs 4 variances, got {variances}")
        deltas = deltas * g.reshape(variances, (4,))
    boxes = decode(deltas, g.reshape(priors, (count, 1, 4)), True, box_clip)
    scores = g.where(g.iota(scores.shape, 1) > 0, scores, -1)
    winners = best(scores, above=-1, most=1)
    assigned = g.where(column(winners.counts > 0), g.reshape(winners.of(boxes), (count, 4)), priors)
    # Offsets pass only to an output that has the very rows of its source.
    return g.reshape(boxes, (shape[0], 4 * scores.shape[1])), g.reshape(assigned, priors.shape)


def _detecting(last_scores: int = 8, **attrs: Any) -> Sample:
    usual = {"score_threshold": 0.6, "nms_top_k": 9, "nms_threshold": 0.3, "nms_eta": 1, "keep_top_k": 10}
    deltas, scores = [floats(2, 16, 4), floats(2, 8, 4)], [floats(2, 16, 3), floats(2, last_scores, 3)]
    return Sample(deltas, scores, [ANCHORS[:16], ANCHORS[16:]], IMAGES, **usual | attrs)


@operator(
    "BBoxes[] Scores[] Anchors[] ImInfo -> Out",
    lod_from="",
    samples=[_detecting(), _detecting(score_threshold=0, nms_top_k=-1, nms_threshold=0.7, nms_eta=0.7, keep_top_k=99)],
    rejects=[(_detecting(last_scores=7), "each level needs deltas [images, anchors, 4] and scores")],
)
def retinanet_detection_output(
    deltas: list[Value],
    scores: list[Value],
    anchors: list[Value],
    info: Value,
    *,
    score_threshold: float,
    nms_top_k: int,
    nms_threshold: float,
    nms_eta: float,
    keep_top_k: int,
) -> Ragged:
    """For each image, rows of a class from 1, a score and a box, best first. The last level's threshold is 0."""
    message = "each level needs deltas [images, anchors, 4] and scores [images, anchors, classes]"
    g.require(len(deltas) == len(scores) == len(anchors) and scores[0].rank == 3, message)
    images, _, classes = scores[0].shape
    levels = []
    for number, (moves, table, priors) in enumerate(zip(deltas, scores, anchors), 1):
        priors = box_rows(priors, "anchors")
        count = priors.shape[0]
        fits = g.shapes_equal(moves.shape, (images, count, 4)) and g.shapes_equal(table.shape, (images, count, classes))
        g.require(fits, message)
        table = g.reshape(table, (images, count * classes))
        top = best(table, score_threshold if number < len(scores) else 0, nms_top_k)
        places = Chosen(g.floor_divide(top.positions, classes), top.counts)
        boxes = decode(places.of(moves), anchors_of(places, priors), pixels=True)
        levels.append((top.scores(table), top.positions - places.positions * classes, boxes))
    found, labels, boxes = (g.concat(parts, 1) for parts in zip(*levels))
    height, width, scale = map(column, image_sizes(info, images, boxes))
    boxes = clipped(boxes / g.along_axis(scale, 0, 3), round_half_away(height / scale), round_half_away(width / scale))

    room = found.shape[1]
    is_own = g.equal(g.reshape(labels, (images, 1, room)), g.iota((classes, 1), 0))
    by_class = g.reshape(g.where(is_own, g.reshape(found, (images, 1, room)), -np.inf), (images * classes, room))
    kept = suppress(boxes, best(by_class), nms_threshold, eta=nms_eta, pixels=True, most=keep_top_k)
    of_image = (images, classes * kept.positions.shape[1])
    top = best(g.reshape(kept.scores(by_class), of_image), most=keep_top_k)
    chosen = Chosen(top.of(g.reshape(kept.positions, of_image)), top.counts)
    heads = from_columns([g.cast(chosen.of(labels) + 1, boxes.dtype), g.cast(chosen.of(found), boxes.dtype)])
    return chosen.packed(g.concat([heads, chosen.of(boxes)], 2))
