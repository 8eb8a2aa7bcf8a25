"""The masks that Mask R-CNN should learn: each object's outline, as seen through a region that lies on it."""

from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.facts import current_facts
from headrace.ops.define import operator
from headrace.ops.detection.boxes import pairwise_overlaps
from headrace.ops.regions.batches import column, for_each_row, image_sizes, per_image, select, table_of
from headrace.ops.regions.polygons import filled
from headrace.ops.regions.scenes import CLASSES, CROWDS, IMAGES, REGIONS
from headrace.ops.samples import Sample, exactly, ragged
from headrace.ops.values import Ragged, outline, segment_ids


def _items_of(offsets: Value, chosen: Value, wanted: Value | None = None) -> Ragged:
    """For each of the `chosen` sequences, the numbers of its items: none where it is not `wanted`."""
    starts = g.take_rows(offsets, chosen)
    lengths = g.take_rows(offsets, chosen + 1) - starts
    items = outline(lengths if wanted is None else g.where(wanted, lengths, 0))
    return items.holding(g.take_rows(starts, items.owners) + items.positions)


def _bounds(points: Ragged) -> Value:
    """The box around each sequence."""
    return g.concat(
        [g.scatter_rows(points.values, points.owners, points.count, end) for end in ("minimum", "maximum")], 1
    )


_CORNERS = [
    *([1, 1], [8, 2], [4, 7]),
    *([8, 7], [15, 8.5], [14, 16], [9, 13], [16, 9], [22, 7], [21.5, 15]),
    *([20, 2], [30, 2], [30, 9]),
    *([12, 13], [25, 26], [25, 14], [13, 24]),
    *([30, 3], [33, 3], [32, 6]),
]
_OUTLINES = ragged([3, 2], ragged([1, 2, 1, 1, 1], ragged([3, 4, 3, 3, 4, 3], exactly(_CORNERS))))


def _masked(*labels: int, outlines: Any = _OUTLINES, **attrs: int) -> Sample:
    labelled = ragged([6, 4], exactly(labels, "int32").reshape(-1, 1))
    return Sample(IMAGES, CLASSES, CROWDS, outlines, REGIONS, labelled, **{"num_classes": 3, "resolution": 7} | attrs)


_LABELS = 1, 2, 0, 1, 0, 2, 0, 2, 2, 1


@operator(
    "ImInfo GtClasses IsCrowd GtSegms Rois LabelsInt32 -> MaskRois RoiHasMaskInt32 MaskInt32",
    samples=[_masked(*_LABELS), _masked(0, 2, 0, 0, 0, 0, 0, 0, 0, 0, resolution=14)],
    rejects=[
        (_masked(*_LABELS, num_classes=2), "the label 2 at [1] is outside [0, 2)"),
        (_masked(*_LABELS, resolution=0), "must be positive"),
        (_masked(*_LABELS, outlines=ragged([10, 10], exactly(_CORNERS))), "gt_segms needs three levels"),
    ],
)
def generate_mask_labels(
    info: Value,
    classes: Value,
    crowds: Value,
    outlines: Ragged,
    regions: Ragged,
    labels: Value,
    *,
    num_classes: int,
    resolution: int,
) -> list[Ragged]:
    """The regions with a label above 0, their places in their images, and a mask for each class: -1 but for their own.

    An image with no such region gives its first, with nothing to learn.
    """
    g.require(min(num_classes, resolution) > 0, "num_classes and resolution must be positive")
    # While a Program is built, a declared depth is only a hint.
    fits = len(outlines.levels) == 3 or current_facts().example is None
    g.require(fits, "gt_segms needs three levels of offsets: for images, objects and polygons")
    object_offsets, polygon_offsets, corner_offsets = (outlines.levels * 3)[:3]
    boxes, images = table_of(regions.values, 4, "regions"), regions.count
    points = g.cast(table_of(outlines.values, 2, "corners in gt_segms"), boxes.dtype)
    bounds = _bounds(Ragged(points, (g.take_rows(corner_offsets, polygon_offsets),)))
    objects = per_image(Ragged(bounds, (object_offsets,)), images, "outlines")
    is_usable = (for_each_row(classes, bounds, "gt_classes") > 0) & g.equal(for_each_row(crowds, bounds, "is_crowd"), 0)
    labels = g.checked_index(for_each_row(labels, boxes, "labels_int32"), num_classes, "label", ignore=-1)

    is_alone = g.take_rows(g.scatter_rows(labels, regions.owners, images, "maximum"), regions.owners) <= 0
    chosen = select(regions, (labels > 0) | (is_alone & g.equal(regions.positions, 0)))
    count, labels = chosen.values.shape[0], g.take_rows(labels, chosen.values)
    scales = column(g.take_rows(image_sizes(info, images, boxes)[2], chosen.owners))
    boxes = g.take_rows(boxes, chosen.values) / scales
    is_offered = column(is_usable) & g.equal(column(objects.owners), chosen.owners)
    overlaps = g.where(is_offered, pairwise_overlaps(bounds, boxes, pixels=True), -1)
    nearest = g.first_true(is_offered & g.equal(overlaps, g.reduce_max(overlaps, [0])), 0)

    polygons = _items_of(polygon_offsets, nearest, labels > 0)
    corners = _items_of(corner_offsets, polygons.values)
    levels = polygons.offsets, corners.offsets
    frames = g.take_rows(boxes, segment_ids(g.take_rows(corners.offsets, polygons.offsets), corners.values.shape[0]))
    near, far = g.split(frames, [2, 2], 1)
    seen = (g.take_rows(points, corners.values) - near) * resolution / g.maximum(far - near, 1)
    masks = g.reshape(filled(Ragged(seen, levels), resolution), (count, 1, resolution**2))

    is_own = g.equal(column(labels), g.iota((count, num_classes), 1)) & column(labels > 0)
    masks = g.reshape(g.where(g.along_axis(is_own, 0, 3), masks, -1), (count, num_classes * resolution**2))
    places = column(g.cast(g.take_rows(regions.positions, chosen.values), g.INT32))
    return [chosen.holding(each) for each in (boxes * scales, places, masks)]
