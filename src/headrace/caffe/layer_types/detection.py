"""The layers of the detectors SSD and Fast R-CNN."""

import math

import numpy as np

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.graph import require
from headrace.program.caffe.schema import Message, enum_name

_LOWEST = float(np.finfo("float32").min)


def _height_and_width(given: Message, name: str, prefix: str) -> list[float]:
    """From the field for both, or the field for each. Zeros if there is none."""
    sides = [f"{prefix}_h", f"{prefix}_w"]
    has_sides = any(map(given.HasField, sides))
    require(not (has_sides and given.HasField(name)), f"takes {name}, or both of {sides}")
    values = [getattr(given, side if has_sides else name) for side in sides]
    require(min(values) > 0 or not (has_sides or given.HasField(name)), f"needs a positive {name}, or both of {sides}")
    return values


def _counting_to(layer: LayerEmitter, size: Tensor) -> Tensor:
    """The integers from 0 to `size`, which is left out."""
    return layer.op("range", layer.joined_sizes([0]), size, layer.joined_sizes([1]))


@layer_type("PriorBox", bottoms=2)
def prior_box(layer: LayerEmitter, features: Tensor, image: Tensor) -> Tensor:
    """`[1, 2, 4 * priors]`: the corners, and then their variances."""
    given = layer.spec.prior_box_param
    require(bool(given.min_size), "needs a min_size")
    require(len(given.variance) in (0, 1, 4), f"needs one variance or four, got {len(given.variance)}")
    image_size, steps = _height_and_width(given, "img_size", "img"), _height_and_width(given, "step", "step")
    rounded = int if given.whole_sizes else float
    parts = layer.outputs(
        "prior_box",
        features,
        layer.full([1, 1, *map(int, image_size)], 0) if all(image_size) else image,
        min_sizes=[float(rounded(size)) for size in given.min_size],
        max_sizes=[float(rounded(size)) for size in given.max_size],
        aspect_ratios=list(given.aspect_ratio) or [1.0],
        variances=(list(given.variance or [0.1]) * 4)[:4],
        flip=given.flip,
        clip=given.clip,
        step_h=steps[0],
        step_w=steps[1],
        offset=given.offset,
        min_max_aspect_ratios_order=True,
    )
    return layer.op("concat", [part.reshape(1, 1, -1) for part in parts], axis=1).with_gradient_of(None)


def _decoded(layer: LayerEmitter, deltas: Tensor, priors: Tensor) -> Tensor:
    """Boxes in the shape of `deltas`, which is `[sets, priors, 4]`."""
    given = layer.spec.detection_output_param
    corners, variances = (priors.slice(0, 0, 1).slice(1, row, row + 1).reshape(-1, 4) for row in range(2))
    deltas = deltas if given.variance_encoded_in_target else deltas * variances
    code = enum_name(given, "code_type")
    if code == "CENTER_SIZE":
        return layer.op("box_coder", corners, None, deltas, code_type="decode_center_size")
    if code == "CORNER_SIZE":
        deltas *= (corners.slice(1, 2, 4) - corners.slice(1, 0, 2)).then("expand", expand_times=[1, 2])
    return deltas + corners


def _suppressed(layer: LayerEmitter, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Rows of (class, score), and for each the number of its box."""
    given = layer.spec.detection_output_param
    limits = given.nms_param
    require(limits.nms_threshold >= 0, f"nms_threshold must not be negative, got {limits.nms_threshold:g}")
    require(0 < limits.eta <= 1, f"eta must be above 0 and at most 1, got {limits.eta:g}")
    rows, numbers = layer.outputs(
        "multiclass_nms2",
        boxes,
        scores,
        background_label=given.background_label_id,
        score_threshold=given.confidence_threshold if given.HasField("confidence_threshold") else _LOWEST,
        nms_top_k=limits.top_k if limits.HasField("top_k") else -1,
        nms_threshold=limits.nms_threshold,
        nms_eta=limits.eta,
        keep_top_k=given.keep_top_k,
    )
    return rows.slice(1, 0, 2), numbers


def _or_blanks(layer: LayerEmitter, rows: Tensor, images: Tensor) -> Tensor:
    """If a whole batch has no detection, each image gets a row of its number and -1s."""
    numbers = _counting_to(layer, images).to_float().reshape(-1, 1)
    blanks = numbers.then("pad", paddings=[0, 0, 0, 6], pad_value=-1.0)
    table = layer.op("concat", [rows, blanks])
    is_found = table.slice(1, 1, 2).reshape(-1).test("greater_equal", 0)
    is_shown = is_found + is_found.sum().test("less_than", 1)
    return table.then("gather", is_shown.then("where_index"))


@layer_type("DetectionOutput", bottoms=3)
def detection_output(layer: LayerEmitter, deltas: Tensor, scores: Tensor, priors: Tensor) -> Tensor:
    """`[1, 1, rows, 7]`: image, class, score and corners, in the order of the first two and then of falling score."""
    given = layer.spec.detection_output_param
    classes, sets = given.num_classes, 1 if given.share_location else given.num_classes
    require(classes > 0, "needs a num_classes")
    require(priors.rank >= 3 and priors.shape[1] == 2, f"needs the top of a PriorBox last, got {list(priors.shape)}")
    count = math.prod(priors.shape[2:]) // 4
    for x, width in (deltas, 4 * sets), (scores, classes):
        fits = x.rank > 1 and (x.shape[0], math.prod(x.shape[1:])) == (deltas.shape[0], count * width)
        require(fits, f"needs {width} numbers for each image and each of {count} priors, got {x.name} {list(x.shape)}")
    [images] = deltas.sizes(0, 1)
    by_class = deltas.reshape(0, -1, sets, 4).transpose([0, 2, 1, 3])
    boxes = _decoded(layer, by_class.reshape_to(-1, *by_class.sizes(2)), priors)
    boxes = boxes.then("clip", min=0.0, max=1.0) if given.clip else boxes
    boxes = boxes.reshape_to(*by_class.sizes()).transpose([0, 2, 1, 3])
    [priors_each] = boxes.sizes(1, 2)
    # In SSD a box without area overlaps nothing. For our operator that holds only if it is inside out.
    low, high = boxes.slice(3, 0, 2), boxes.slice(3, 2, 4)
    rivals = layer.op("concat", [low, high - high.test("less_equal", low)], axis=3)
    if given.share_location:
        rivals, scores = rivals.reshape(0, -1, 4), scores.reshape(0, -1, classes).transpose([0, 2, 1])
    else:
        offsets = _counting_to(layer, images + 1) * priors_each
        rivals, scores = rivals.reshape(-1, classes, 4).then("lod_reset", offsets), scores.reshape(-1, classes)
    found, numbers = _suppressed(layer, rivals, scores)
    owners = numbers.then("elementwise_floordiv", priors_each * sets).to_float()
    rows = layer.op("concat", [owners, found, boxes.reshape(-1, 4).then("gather", numbers)], axis=1)
    if not given.share_location:  # where the operator leaves a class in the order of its priors
        rows = rows.then("gather", _order(layer, 0 - rows.slice(1, 2, 3)))
        rows = rows.then("gather", _order(layer, rows.slice(1, 0, 1) * classes + rows.slice(1, 1, 2)))
    return _or_blanks(layer, rows, images).reshape(1, 1, -1, 7).with_gradient_of(None)


def _order(layer: LayerEmitter, keys: Tensor) -> Tensor:
    """What sorts them, and leaves equal ones as they are."""
    return layer.outputs("argsort", keys.reshape(-1))[1]


@layer_type("ROIPooling", bottoms=2)
def roi_pooling(layer: LayerEmitter, x: Tensor, regions: Tensor) -> Tensor:
    """A region is the number of its image, and its corners."""
    given = layer.spec.roi_pooling_param
    require(min(given.pooled_h, given.pooled_w) > 0, "needs a pooled_h and a pooled_w")
    fits = regions.rank > 1 and math.prod(regions.shape[1:]) == 5
    require(fits, f"needs 5 numbers for each region, got {regions.name} {list(regions.shape)}")
    regions = regions.with_gradient_of(None).reshape(-1, 5)
    owners = regions.slice(1, 0, 1)
    # The operator wants the regions of an image together.
    order, ends = _order(layer, owners), _counting_to(layer, x.sizes(0, 1)[0] + 1).to_float().reshape(1, -1)
    pooled = x.then(
        "roi_pool",
        regions.slice(1, 1, 5).then("gather", order),
        (owners - ends).test("less_than", 0).sum([0]).to_index(),
        spatial_scale=given.spatial_scale,
        pooled_height=given.pooled_h,
        pooled_width=given.pooled_w,
    )
    return pooled.then("gather", _order(layer, order))
