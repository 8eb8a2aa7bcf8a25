"""YOLOv3's head. For each anchor its channels hold x, y, width, height, objectness, and a logit for each class."""

from dataclasses import dataclass

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.detection.boxes import columns, corners, from_columns, overlaps, require_boxes
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.sizes import Size

_OBJECTNESS, _CLASSES = 4, 5
"""Where those begin among the channels of an anchor."""
_LEAST_SIDE = 1e-6
"""A smaller object is padding."""
_LEAST_SCORE = 1e-5
_MOST_SMOOTHING = 1 / 40
_IGNORED = -1


def _sigmoid(x: Value) -> Value:
    return 1 / (1 + g.exp(-x))


def _cross_entropy(logits: Value, targets: Value | float) -> Value:
    """Written so that its derivative is right at 0 too, where `abs` would have none."""
    positive = g.maximum(logits, 0)
    return positive - logits * targets + g.log(1 + g.exp(logits - 2 * positive))


def _anchor_sizes(anchors: Ints, dtype: DType) -> Value:
    valid = len(anchors) % 2 == 0 and min(anchors, default=0) > 0
    g.require(valid, f"anchors must hold pairs of a positive width and height, got {list(anchors)}")
    return g.constant(np.reshape(anchors, (-1, 2)), dtype)


@dataclass(frozen=True)
class _Head:
    x: Value
    """`[images, anchors, channels, cells]`"""
    height: Size
    width: Size
    stride: int

    @classmethod
    def of(cls, x: Value, anchors: Size, classes: int, stride: int) -> "_Head":
        g.require(min(classes, stride) > 0, f"class_num and downsample_ratio must be positive, got {classes}, {stride}")
        channels = anchors * (_CLASSES + classes)
        fits = x.rank == 4 and x.dtype.kind == "f" and g.sizes_equal(x.shape[1], channels)
        g.require(fits, f"needs NCHW floats with {channels} channels, 5 + class_num for each anchor; got {x}")
        images, _, height, width = x.shape
        return cls(g.reshape(x, (images, anchors, _CLASSES + classes, height * width)), height, width, stride)

    def channel(self, number: int) -> Value:
        images, anchors, _, cells = self.x.shape
        return g.reshape(g.slice_axis(self.x, 2, number, 1), (images, anchors, cells))

    def predictions(self, anchors: Value, scale_x_y: float) -> list[Value]:
        """x, y, width and height, in fractions of the image."""
        grid, centres, sizes = (self.height, self.width), [], []
        for axis, (count, sides) in enumerate(zip(grid[::-1], columns(anchors, 2))):
            cells = g.cast(g.reshape(g.iota(grid, 1 - axis), self.x.shape[-1:]), self.x.dtype)
            centres.append((cells + _sigmoid(self.channel(axis)) * scale_x_y + (1 - scale_x_y) / 2) / count)
            sizes.append(g.exp(self.channel(2 + axis)) * g.along_axis(sides, 0, 2) / (count * self.stride))
        return centres + sizes


_ANCHORS = (10, 14, 23, 27, 60, 40)
_IMAGE_SIZES = exactly([[90, 120], [64, 48]], "int32")


@operator(
    "X ImgSize -> Boxes Scores",
    lod_from="",
    samples=[
        Sample(floats(2, 21, 3, 3, low=-2, high=2), _IMAGE_SIZES, class_num=2, anchors=_ANCHORS, conf_thresh=0.4),
        Sample(floats(2, 18, 2, 2), _IMAGE_SIZES, class_num=1, anchors=_ANCHORS, clip_bbox=False, scale_x_y=1.2),
        Sample(floats(2, 18, 2, 2), _IMAGE_SIZES, class_num=1, anchors=_ANCHORS, downsample_ratio=8),
        Sample(exactly(np.zeros((1, 6, 1, 2))), exactly([[32, 64]], "int32"), class_num=1, anchors=(8, 4)).against(
            lambda *_: (exactly([[[12, 14, 20, 18], [44, 14, 52, 18]]]), exactly([[[0.25], [0.25]]]))
        ),
    ],
    rejects=[
        (Sample(floats(2, 20, 3, 3), _IMAGE_SIZES, class_num=2, anchors=_ANCHORS), "with 21 channels"),
        (Sample(floats(2, 7, 3, 3), _IMAGE_SIZES, class_num=2, anchors=(1, 2, 3)), "anchors must hold pairs"),
        (Sample(floats(1, 7, 3, 3), _IMAGE_SIZES, class_num=2, anchors=(1, 2)), "a height and a width for each image"),
    ],
)
def yolo_box(
    x: Value,
    image_sizes: Value,
    *,
    class_num: int,
    anchors: Ints = (),
    downsample_ratio: int = 32,
    conf_thresh: float = 0.01,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
) -> tuple[Value, Value]:
    """Boxes in pixels and their scores, for each anchor and cell. Both are 0 at an objectness below `conf_thresh`."""
    anchor_sizes = _anchor_sizes(anchors, x.dtype)
    head = _Head.of(x, anchor_sizes.shape[0], class_num, downsample_ratio)
    images, count, _, cells = head.x.shape
    fits = g.shapes_equal(image_sizes.shape, (images, 2))
    g.require(fits, f"ImgSize needs a height and a width for each image of {x}, got {image_sizes}")
    height, width = (g.along_axis(each, 0, 3) for each in columns(g.cast(image_sizes, x.dtype), 2))
    predictions = head.predictions(anchor_sizes, scale_x_y)
    boxes = corners(*(each * size for each, size in zip(predictions, (width, height) * 2)))
    if clip_bbox:
        limits = from_columns([width, height] * 2) - 1
        boxes = g.where(g.iota([4], 0) < 2, g.maximum(boxes, 0), g.minimum(boxes, limits))
    objectness = _sigmoid(g.slice_axis(head.x, 2, _OBJECTNESS, 1))
    doubtful = objectness < conf_thresh
    scores = g.where(doubtful, 0, objectness * _sigmoid(g.slice_axis(head.x, 2, _CLASSES, class_num)))
    boxes = g.where(g.reshape(doubtful, (images, count, cells, 1)), 0, boxes)
    scores = g.reshape(g.move_axis(scores, 2, 3), (images, count * cells, class_num))
    return g.reshape(boxes, (images, count * cells, 4)), scores


@dataclass(frozen=True)
class _Objects:
    """Each field is `[images, objects]`, and lists run over x and y."""

    centres: list[Value]
    sizes: list[Value]
    labels: Value
    scores: Value
    present: Value

    @classmethod
    def of(cls, boxes: Value, labels: Value, scores: Value | None, x: Value) -> "_Objects":
        require_boxes(boxes, 3, "GTBox")
        g.require(g.sizes_equal(boxes.shape[0], x.shape[0]), f"needs objects for each image of {x}, got {boxes}")
        for slot, each in (("GTLabel", labels), ("GTScore", scores)):
            fits = each is None or g.shapes_equal(each.shape, boxes.shape[:2])
            g.require(fits, f"{slot} needs a number for each of the objects {boxes}, got {each}")
        *centres, width, height = columns(boxes)
        present = (width >= _LEAST_SIDE) & (height >= _LEAST_SIDE)
        message = "GTBox holds fractions of the image, but the object at {position} has its centre at {value}"
        centres = [g.check(each, ~present | (g.absolute(each - 0.5) <= 1.5), message) for each in centres]
        return cls(
            [g.where(present, each, 0) for each in centres],
            [g.where(present, each, 1) for each in (width, height)],
            g.cast(labels, g.INT64),
            g.full(present.shape, 1, x.dtype) if scores is None else scores,
            present,
        )


def _most_alike(sizes: list[Value], anchors: Value) -> Value:
    """The anchor that overlaps each size most when they have one centre."""
    width, height = (g.along_axis(each, 0, 3) for each in sizes)
    widths, heights = columns(anchors, 2)
    shared = g.minimum(width, widths) * g.minimum(height, heights)
    likeness = shared / (width * height + widths * heights - shared)
    return g.first_true(g.equal(likeness, g.reduce_max(likeness, [2], keep=True)), 2)


def _near_an_object(predictions: list[Value], objects: _Objects, threshold: float) -> Value:
    guesses = corners(*(g.stop_gradient(each) for each in predictions))
    images, anchors, cells, _ = guesses.shape
    truths = g.reshape(corners(*objects.centres, *objects.sizes), (images, objects.present.shape[1], 1, 4))
    shared = overlaps(g.reshape(guesses, (images, 1, anchors * cells, 4)), truths)
    most = g.reduce_max(g.where(g.along_axis(objects.present, 0, 3), shared, 0), [1])
    return g.reshape(most > threshold, (images, anchors, cells))


def _object_losses(taken: Value, shifts: list[Value], growths: list[Value], objects: _Objects, smooth: bool) -> Value:
    """`taken` holds the channels of the prediction that answers for each object."""
    classes = taken.shape[2] - _CLASSES
    x, y, width, height = columns(g.slice_axis(taken, 2, 0, 4))
    misplacement = _cross_entropy(x, shifts[0]) + _cross_entropy(y, shifts[1])
    misplacement = misplacement + g.absolute(width - growths[0]) + g.absolute(height - growths[1])
    doubt = min(1 / g.fixed(classes), _MOST_SMOOTHING) if smooth else 0
    is_label = g.equal(g.along_axis(objects.labels, 0, 3), g.iota([classes], 0))
    wanted = g.where(is_label, 1 - doubt, g.constant(doubt, taken.dtype))
    confusion = g.reduce_sum(_cross_entropy(g.slice_axis(taken, 2, _CLASSES, classes), wanted), [2])
    return (misplacement * (2 - objects.sizes[0] * objects.sizes[1]) + confusion) * objects.scores


def _scene(scores: object = None, boxes: object = None, **attrs: object) -> Sample:
    defaults = {"class_num": 3, "anchors": _ANCHORS, "anchor_mask": (2, 1), "downsample_ratio": 16}
    return Sample(floats(2, 16, 4, 4), _TRUTHS if boxes is None else boxes, _LABELS, scores, **(defaults | attrs))


_LABELS = ints(2, 4, high=3, dtype="int32")
_TRUTHS = exactly(
    [
        [[0.3, 0.6, 0.4, 0.4], [0.8, 0.2, 0.9, 0.6], [0.0] * 4, [0.1, 0.1, 0.1, 0.2]],
        [[0.6, 0.55, 0.3, 0.5], [0.6, 0.55, 0.8, 0.7], [0.4, 0.9, 0.35, 0.4], [0.0] * 4],
    ]
)


@operator(
    "X GTBox GTLabel GTScore? -> Loss ObjectnessMask GTMatchMask",
    gradient="GTBox GTLabel GTMatchMask GTScore? Loss@GRAD ObjectnessMask X -> X@GRAD",
    lod_from="",
    samples=[
        _scene(floats(2, 4, low=0.2), ignore_thresh=0.4),
        _scene(use_label_smooth=False, scale_x_y=1.5, ignore_thresh=0.3, anchor_mask=(0, 1)),
        _scene(exactly([[0.0, 1, 1, 1], [0.5, 0, 1, 0]]), ignore_thresh=0.3),
        Sample(exactly(np.zeros((2, 8, 2, 2))), _TRUTHS, _LABELS, class_num=3, anchors=_ANCHORS, anchor_mask=(0,)),
    ],
    rejects=[
        (_scene(anchor_mask=(0, 3)), "anchor_mask must choose among the 3 anchors"),
        (_scene(boxes=_TRUTHS * 64), "GTBox holds fractions of the image"),
        (_scene(floats(2, 3)), "GTScore needs a number for each"),
    ],
)
def yolov3_loss(
    x: Value,
    boxes: Value,
    labels: Value,
    scores: Value | None,
    *,
    class_num: int,
    anchors: Ints = (),
    anchor_mask: Ints = (),
    downsample_ratio: int = 32,
    ignore_thresh: float = 0.7,
    use_label_smooth: bool = True,
    scale_x_y: float = 1,
) -> tuple[Value, Value, Value]:
    """Each image's loss; each prediction's wanted objectness, or -1; and each object's place in the mask, or -1.

    An object, given as (x, y, width, height), is for the cell of its centre and the anchor most like it to predict.
    """
    all_anchors = _anchor_sizes(anchors, x.dtype)
    valid = len(anchor_mask) > 0 and all(0 <= each < len(anchors) // 2 for each in anchor_mask)
    g.require(valid, f"anchor_mask must choose among the {len(anchors) // 2} anchors, got {list(anchor_mask)}")
    head = _Head.of(x, len(anchor_mask), class_num, downsample_ratio)
    objects, mask = _Objects.of(boxes, labels, scores, x), g.constant(anchor_mask, g.INT64)
    (images, count, channels, cells), grid = head.x.shape, (head.width, head.height)
    own_anchors = g.take_rows(all_anchors, mask)

    pixels = [size * (side * downsample_ratio) for size, side in zip(objects.sizes, grid)]
    anchor = g.first_true(g.equal(g.along_axis(_most_alike(pixels, all_anchors), 0, 3), mask), 2)
    matched = objects.present & (anchor < count)
    spots = [centre * side for centre, side in zip(objects.centres, grid)]
    column, row = (g.minimum(g.maximum(g.floor(spot), 0), side - 1) for spot, side in zip(spots, grid))
    cell = g.cast(row, g.INT64) * head.width + g.cast(column, g.INT64)

    sides = (g.gather(g.broadcast(each, (images, count)), anchor, 1) for each in columns(own_anchors, 2))
    growths = [g.log(size / side) for size, side in zip(pixels, sides)]
    places = g.along_axis(anchor * (channels * cells) + cell, 0, 3) + g.iota([channels], 0) * cells
    flat = g.gather(
        g.reshape(x, (images, count * channels * cells)), g.reshape(places, (images, anchor.shape[1] * channels)), 1
    )
    losses = _object_losses(
        g.reshape(flat, places.shape), [spots[0] - column, spots[1] - row], growths, objects, use_label_smooth
    )

    # Where objects share a prediction, the last gives its score.
    numbers = g.where(matched, g.iota(matched.shape, 1), -1)
    owners = g.scatter(numbers, anchor * cells + cell, 1, count * cells, "maximum")
    near = _near_an_object(head.predictions(own_anchors, scale_x_y), objects, ignore_thresh)
    owned, owners_scores = (g.reshape(each, near.shape) for each in (owners >= 0, g.gather(objects.scores, owners, 1)))
    wanted = g.where(owned, owners_scores, g.where(near, _IGNORED, g.constant(0, x.dtype)))
    wanted = g.reshape(wanted, (images, count, head.height, head.width))
    is_object, logits = wanted > _LEAST_SCORE, g.reshape(head.channel(_OBJECTNESS), wanted.shape)
    weights = g.where(is_object, wanted, g.cast(wanted > _IGNORED / 2, x.dtype))
    doubts = _cross_entropy(logits, g.cast(is_object, x.dtype)) * weights

    total = g.reduce_sum(g.where(matched, losses, 0), [1]) + g.reduce_sum(doubts, [1, 2, 3])
    return total, wanted, g.cast(g.where(matched, anchor, -1), g.INT32)
