"""The regions on which the second stage trains, with the class and the deltas that each should learn."""

from functools import partial
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Floats
from headrace.ops.define import operator
from headrace.ops.detection.boxes import columns, encode, pairwise_overlaps
from headrace.ops.regions.anchor_targets import TIED
from headrace.ops.regions.batches import (
    column,
    for_each_row,
    image_sizes,
    per_image,
    sample_objects_and_background,
    select,
    table_of,
)
from headrace.ops.regions.references import cascade_labels
from headrace.ops.regions.scenes import CLASSES, CROWDS, IMAGES, OBJECTS, REGIONS
from headrace.ops.registry import Randomness
from headrace.ops.requirements import share_of
from headrace.ops.samples import Sample
from headrace.ops.values import Ragged, outline


def _objects_first(objects: Ragged, regions: Ragged) -> Ragged:
    """Each image's objects and then its regions."""
    first_region = objects.values.shape[0]
    both = outline(objects.lengths + regions.lengths, first_region + regions.values.shape[0])
    start, count, later = (g.take_rows(each, both.owners) for each in (objects.starts, objects.lengths, regions.starts))
    rows = both.positions + g.where(both.positions < count, start, first_region + later - count)
    return both.holding(g.take_rows(g.concat([objects.values, regions.values], 0), rows))


_UNITS = [0.1, 0.1, 0.2, 0.2]


def _labelled(**attrs: Any) -> Sample:
    usual = {"batch_size_per_im": 6, "fg_fraction": 0.5, "fg_thresh": 0.5, "bg_thresh_hi": 0.5, "bg_thresh_lo": 0}
    targets = {"bbox_reg_weights": _UNITS, "class_nums": 3, "use_random": False}
    return Sample(REGIONS, CLASSES, CROWDS, OBJECTS, IMAGES, **usual | targets | attrs)


@operator(
    "RpnRois GtClasses IsCrowd GtBoxes ImInfo -> Rois LabelsInt32 BboxTargets BboxInsideWeights BboxOutsideWeights",
    samples=[
        _labelled(),
        _labelled(batch_size_per_im=64, fg_thresh=0.25, bg_thresh_lo=0.01, is_cls_agnostic=True, class_nums=2),
        _labelled(is_cascade_rcnn=True, batch_size_per_im=2).against(partial(cascade_labels, units=_UNITS)),
        _labelled(batch_size_per_im=4, use_random=True).random(),
        _labelled(is_cascade_rcnn=True),
    ],
    rejects=[
        (_labelled(class_nums=2), "the class 2 at [1] is outside [0, 2)"),
        (_labelled(bbox_reg_weights=[1]), "needs 4 positive bbox_reg_weights"),
        (_labelled(batch_size_per_im=0), "must be positive"),
    ],
)
def generate_proposal_labels(
    regions: Ragged,
    classes: Value,
    crowds: Value,
    objects: Ragged,
    info: Value,
    *,
    batch_size_per_im: int,
    fg_fraction: float,
    fg_thresh: float,
    bg_thresh_hi: float,
    bg_thresh_lo: float,
    bbox_reg_weights: Floats,
    class_nums: int,
    use_random: bool = True,
    is_cascade_rcnn: bool = False,
    is_cls_agnostic: bool = False,
    seed: int = 0,
    random: Randomness,
) -> list[Ragged]:
    """For each image, regions on objects and then background, drawn from its objects' boxes and its proposals.

    A later stage of a cascade draws nothing, and takes it that the objects' boxes already lead the proposals.
    """
    fits = len(bbox_reg_weights) == 4 and min(bbox_reg_weights) > 0
    g.require(fits, f"needs 4 positive bbox_reg_weights, got {list(bbox_reg_weights)}")
    g.require(min(batch_size_per_im, class_nums) > 0, "batch_size_per_im and class_nums must be positive")
    proposals, images = table_of(regions.values, 4, "proposals"), regions.count
    boxes = g.cast(table_of(objects.values, 4, "gt_boxes"), proposals.dtype)
    objects, scales = per_image(objects.holding(boxes), images, "gt_boxes"), image_sizes(info, images, boxes)[2]
    classes, crowds = for_each_row(classes, boxes, "gt_classes"), for_each_row(crowds, boxes, "is_crowd")
    if not is_cls_agnostic:
        classes = g.checked_index(classes, class_nums, "class")
        crowds = g.where(classes < 0, 1, crowds)  # never so, but the check must run even if only the regions are used

    def leads(rows: Ragged) -> Value:
        return rows.positions < g.take_rows(objects.lengths, rows.owners)

    unscaled = proposals / column(g.take_rows(scales, regions.owners))
    if is_cascade_rcnn:
        candidates = regions.holding(g.where(column(leads(regions)), proposals, unscaled))
    else:
        candidates = _objects_first(objects, regions.holding(unscaled))
    overlaps = pairwise_overlaps(boxes, candidates.values, pixels=True)
    overlaps = g.where(g.equal(column(objects.owners), candidates.owners), overlaps, -1)
    largest = g.maximum(g.reduce_max(overlaps, [0]), 0)
    nearest = g.first_true(largest - overlaps < TIED, 0)
    own_crowds = g.take_rows(crowds, g.take_rows(objects.starts, candidates.owners) + candidates.positions)
    largest = g.where(leads(candidates) & ~g.equal(own_crowds, 0), -1, largest)

    is_object = (largest >= fg_thresh) & (nearest < boxes.shape[0])
    masks = is_object, ~is_object & (largest >= bg_thresh_lo) & (largest < bg_thresh_hi)
    if is_cascade_rcnn:
        left, top, right, bottom = columns(candidates.values)
        has_area = g.minimum(right - left, bottom - top) + 1 > 0
        masks = masks[0] & has_area, masks[1] & has_area
    else:
        quotas = share_of(batch_size_per_im, fg_fraction, "fg_fraction"), batch_size_per_im
        masks = sample_objects_and_background(candidates, *masks, *quotas, random.fresh(seed) if use_random else None)

    chosen = select(candidates, *masks)
    taken, nearest, is_object = (g.take_rows(each, chosen.values) for each in (candidates.values, nearest, is_object))
    labels = column(g.where(is_object, g.take_rows(classes, nearest), 0))
    deltas = encode(g.take_rows(boxes, nearest), taken, pixels=True) / g.constant(bbox_reg_weights, boxes.dtype)
    targets, weights = _by_class(deltas, g.minimum(labels, 1) if is_cls_agnostic else labels, class_nums)
    scaled = taken * column(g.take_rows(scales, chosen.owners))
    return [chosen.holding(each) for each in (scaled, g.cast(labels, g.INT32), targets, weights, weights)]


def _by_class(deltas: Value, labels: Value, classes: int) -> tuple[Value, Value]:
    """Rows with four places for each class, and 1 at the places that hold the deltas. Background has none."""
    count = deltas.shape[0]
    is_own = g.along_axis(g.equal(labels, g.iota((count, classes), 1)) & (labels > 0), 0, 3)
    targets = g.where(is_own, g.reshape(deltas, (count, 1, 4)), 0)
    weights = g.broadcast(g.cast(is_own, deltas.dtype), targets.shape)
    return g.reshape(targets, (count, 4 * classes)), g.reshape(weights, (count, 4 * classes))
