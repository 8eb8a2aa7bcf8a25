"""What each anchor should learn: whether it covers an object, and the deltas that move it there."""

from dataclasses import dataclass

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.define import operator
from headrace.ops.detection.boxes import columns, encode, pairwise_overlaps
from headrace.ops.regions.batches import (
    box_rows,
    column,
    flat,
    for_each_row,
    image_sizes,
    sample_objects_and_background,
    select,
    table_of,
    table_rows,
)
from headrace.ops.regions.scenes import ANCHORS, CLASSES, CROWDS, IMAGES, OBJECTS
from headrace.ops.registry import Randomness
from headrace.ops.requirements import share_of
from headrace.ops.samples import Sample, floats, ragged
from headrace.ops.values import Ragged, evenly_cut

TIED = 1e-5
"""Overlaps this close count as equal."""


@dataclass(frozen=True)
class _Matches:
    """All but the boxes are [images, anchors]."""

    anchors: Value
    boxes: Value
    """Of the objects, in the pixels of the scaled images."""
    nearest: Value
    is_object: Value
    is_background: Value


def _match(
    anchors: Value, objects: Ragged, crowds: Value, info: Value, margin: float, positive: float, negative: float
) -> _Matches:
    """An anchor is an object's if they overlap enough, or if none overlaps that object more. So it may be both.

    Crowds take no part, nor do anchors that stick out of the image by more than a `margin` that is not negative.
    """
    anchors, images, owners = box_rows(anchors, "anchors"), objects.count, objects.owners
    height, width, scale = image_sizes(info, images, anchors)
    boxes = g.cast(table_of(objects.values, 4, "gt_boxes"), anchors.dtype) * column(g.take_rows(scale, owners))
    inside = g.full((images, anchors.shape[0]), True, g.BOOL)
    if margin >= 0:
        left, top, right, bottom = columns(anchors)
        inside = (
            (g.minimum(left, top) >= -margin) & (right < column(width) + margin) & (bottom < column(height) + margin)
        )

    counts = column(g.equal(for_each_row(crowds, boxes, "is_crowd"), 0)) & g.take_rows(inside, owners)
    overlaps = g.where(counts, pairwise_overlaps(boxes, anchors, pixels=True), -np.inf)
    largest = g.scatter_rows(overlaps, owners, images, "maximum")
    numbers = g.cast(g.iota(overlaps.shape, 0), g.INT32)
    candidates = g.where(g.equal(overlaps, g.take_rows(largest, owners)), numbers, boxes.shape[0])
    nearest = g.cast(g.scatter_rows(candidates, owners, images, "minimum"), g.INT64)
    is_best = g.reduce_max(overlaps, [1], keep=True) - overlaps < TIED
    is_object = g.scatter_rows(g.cast(is_best | (overlaps >= positive), g.INT32), owners, images) > 0
    return _Matches(anchors, boxes, nearest, is_object, inside & (largest < negative))


def _targets(matches: _Matches, objects: Value, background: Value, classes: Value) -> list[Ragged]:
    """The anchors to move, those to score, and the former's deltas, the latter's labels and the former's weights.

    An anchor that is in both masks is scored as background. Among those to move, the image's first object then
    stands in for it, with no weight.
    """
    table, (images, count) = table_rows(objects.shape), objects.shape
    scored = select(table, objects & ~background, background)
    labels = g.take_rows(classes, g.take_rows(flat(matches.nearest), scored.values))
    labels = g.where(g.take_rows(flat(background), scored.values), 0, labels)

    moved = select(table, objects & background, objects)
    is_idle = g.take_rows(flat(background), moved.values)
    firsts = g.iota([images], 0) * count + g.first_true(objects, 1)
    cells = g.where(is_idle, g.take_rows(firsts, moved.owners), moved.values)
    boxes = g.take_rows(matches.boxes, g.take_rows(flat(matches.nearest), cells))
    deltas = encode(boxes, g.take_rows(matches.anchors, cells - moved.owners * count), pixels=True)
    return [
        moved.holding(g.cast(cells, g.INT32)),
        scored.holding(g.cast(scored.values, g.INT32)),
        moved.holding(deltas),
        scored.holding(column(g.cast(labels, g.INT32))),
        moved.holding(g.broadcast(column(g.cast(~is_idle, deltas.dtype)), deltas.shape)),
    ]


def _sampled(margin: float, size: int, **attrs: float) -> Sample:
    usual = {"rpn_straddle_thresh": margin, "rpn_batch_size_per_im": size, "use_random": False}
    return Sample(ANCHORS, OBJECTS, CROWDS, IMAGES, **usual | attrs)


@operator(
    "Anchor GtBoxes IsCrowd ImInfo -> LocationIndex ScoreIndex TargetBBox TargetLabel BBoxInsideWeight",
    samples=[
        _sampled(0, 256),
        _sampled(-1, 7, rpn_fg_fraction=0.3, rpn_positive_overlap=0.4, rpn_negative_overlap=0.1),
        _sampled(6, 12, rpn_fg_fraction=0.5),
        _sampled(-1, 5, rpn_fg_fraction=0.2, rpn_negative_overlap=0.01, use_random=True).random(),
    ],
    rejects=[
        (Sample(ANCHORS, OBJECTS, CROWDS, IMAGES[:1], rpn_straddle_thresh=0), "im_info needs a row for each of 2"),
        (Sample(ANCHORS, ragged([1, 1], floats(2, 4)), CROWDS, IMAGES, rpn_straddle_thresh=0), "is_crowd needs an"),
        (Sample(floats(6, 5), OBJECTS, CROWDS, IMAGES, rpn_straddle_thresh=0), "anchors must have 4 floats"),
        (_sampled(0, 256, rpn_fg_fraction=np.inf), "rpn_fg_fraction is out of range: inf"),
    ],
)
def rpn_target_assign(
    anchors: Value,
    objects: Ragged,
    crowds: Value,
    info: Value,
    *,
    rpn_straddle_thresh: float,
    rpn_batch_size_per_im: int = 256,
    rpn_positive_overlap: float = 0.7,
    rpn_negative_overlap: float = 0.3,
    rpn_fg_fraction: float = 0.25,
    use_random: bool = True,
    seed: int = 0,
    random: Randomness,
) -> list[Ragged]:
    """Targets for a sample of each image's anchors. A size that is not positive takes them all."""
    matches = _match(anchors, objects, crowds, info, rpn_straddle_thresh, rpn_positive_overlap, rpn_negative_overlap)
    masks, most = (matches.is_object, matches.is_background), rpn_batch_size_per_im
    if most > 0:
        most_objects = share_of(most, rpn_fg_fraction, "rpn_fg_fraction") if rpn_fg_fraction > 0 else most
        table, key = table_rows(matches.nearest.shape), random.fresh(seed) if use_random else None
        masks = sample_objects_and_background(table, *masks, most_objects, most, key)
    return _targets(matches, *masks, g.full(matches.boxes.shape[:1], 1, g.INT64))


@operator(
    "Anchor GtBoxes GtLabels IsCrowd ImInfo"
    " -> LocationIndex ScoreIndex TargetBBox TargetLabel BBoxInsideWeight ForegroundNumber",
    samples=[
        Sample(ANCHORS, OBJECTS, CLASSES, CROWDS, IMAGES),
        Sample(ANCHORS, OBJECTS, CLASSES, CROWDS, IMAGES, positive_overlap=0.2, negative_overlap=0.01),
    ],
    rejects=[(Sample(ANCHORS, OBJECTS, floats(5, 1), CROWDS, IMAGES), "gt_labels needs an integer for each row")],
)
def retinanet_target_assign(
    anchors: Value,
    objects: Ragged,
    classes: Value,
    crowds: Value,
    info: Value,
    *,
    positive_overlap: float = 0.5,
    negative_overlap: float = 0.4,
) -> list[Ragged]:
    """Targets for all anchors, with classes for labels; and for each image, one more than the anchors to move."""
    matches = _match(anchors, objects, crowds, info, -1, positive_overlap, negative_overlap)
    classes = for_each_row(classes, matches.boxes, "gt_labels")
    targets = _targets(matches, matches.is_object, matches.is_background, classes)
    return [*targets, evenly_cut(column(g.cast(targets[0].lengths + 1, g.INT32)), objects.count, 1)]
