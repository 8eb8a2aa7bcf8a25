"""Layers that choose what anchors and regions should learn.

The `gt_` arguments and `is_crowd` have a sequence for each image, in its pixels before it was scaled.
"""

from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.positions import gather
from headrace.fluid.layers.shapes import reshape

__all__ = [
    "generate_mask_labels",
    "generate_proposal_labels",
    "retinanet_target_assign",
    "rpn_target_assign",
    "sigmoid_focal_loss",
]

_ANCHOR_TARGETS = ["LocationIndex", "ScoreIndex", "TargetLabel", "TargetBBox", "BBoxInsideWeight"]


def _with_predictions(
    outputs: list[Variable], deltas: Variable, logits: Variable, classes: int
) -> tuple[Variable, ...]:
    """The first two outputs number anchors, and give way to what was predicted for those."""
    moved, scored, *targets = map(without_gradient, outputs)
    logits, deltas = reshape(logits, [-1, classes]), reshape(deltas, [-1, 4])
    return gather(logits, scored), gather(deltas, moved), *targets


def rpn_target_assign(
    bbox_pred: Variable,
    cls_logits: Variable,
    anchor_box: Variable,
    anchor_var: Variable,
    gt_boxes: Variable,
    is_crowd: Variable,
    im_info: Variable,
    rpn_batch_size_per_im: int = 256,
    rpn_straddle_thresh: float = 0.0,
    rpn_fg_fraction: float = 0.5,
    rpn_positive_overlap: float = 0.7,
    rpn_negative_overlap: float = 0.3,
    use_random: bool = True,
) -> tuple[Variable, ...]:
    """For a sample of anchors: the logits, the deltas, the labels, the deltas' targets, and the deltas' weights.

    As in Fluid, `anchor_var` is not used. Without `use_random`, the sample is the first anchors that qualify.

    Unlike Fluid, the sample follows `Program.random_seed`, so that a run can be repeated; and an image with no objects
    gives only background, where Fluid fails.
    """
    helper = LayerHelper("rpn_target_assign")
    outputs = helper.emit(
        "rpn_target_assign",
        {"Anchor": anchor_box, "GtBoxes": gt_boxes, "IsCrowd": is_crowd, "ImInfo": im_info},
        _ANCHOR_TARGETS,
        rpn_batch_size_per_im=rpn_batch_size_per_im,
        rpn_straddle_thresh=rpn_straddle_thresh,
        rpn_positive_overlap=rpn_positive_overlap,
        rpn_negative_overlap=rpn_negative_overlap,
        rpn_fg_fraction=rpn_fg_fraction,
        use_random=use_random,
        seed=helper.main_program.random_seed,
    )
    return _with_predictions(outputs, bbox_pred, cls_logits, 1)


def retinanet_target_assign(
    bbox_pred: Variable,
    cls_logits: Variable,
    anchor_box: Variable,
    anchor_var: Variable,
    gt_boxes: Variable,
    gt_labels: Variable,
    is_crowd: Variable,
    im_info: Variable,
    num_classes: int = 1,
    positive_overlap: float = 0.5,
    negative_overlap: float = 0.4,
) -> tuple[Variable, ...]:
    """As `rpn_target_assign`, for all anchors and with classes for labels; then each image's `fg_num`."""
    outputs = LayerHelper("retinanet_target_assign").emit(
        "retinanet_target_assign",
        {"Anchor": anchor_box, "GtBoxes": gt_boxes, "GtLabels": gt_labels, "IsCrowd": is_crowd, "ImInfo": im_info},
        [*_ANCHOR_TARGETS, "ForegroundNumber"],
        positive_overlap=positive_overlap,
        negative_overlap=negative_overlap,
    )
    return _with_predictions(outputs, bbox_pred, cls_logits, num_classes)


def sigmoid_focal_loss(
    x: Variable, label: Variable, fg_num: Variable, gamma: float = 2.0, alpha: float = 0.25
) -> Variable:
    """A loss for each logit, divided by `fg_num`. Labels count classes from 1; 0 is background and -1 is ignored."""
    inputs = {"X": x, "Label": label, "FgNum": fg_num}
    return LayerHelper("sigmoid_focal_loss").emit("sigmoid_focal_loss", inputs, gamma=gamma, alpha=alpha)


def generate_proposal_labels(
    rpn_rois: Variable,
    gt_classes: Variable,
    is_crowd: Variable,
    gt_boxes: Variable,
    im_info: Variable,
    batch_size_per_im: int = 256,
    fg_fraction: float = 0.25,
    fg_thresh: float = 0.25,
    bg_thresh_hi: float = 0.5,
    bg_thresh_lo: float = 0.0,
    bbox_reg_weights: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    class_nums: int | None = None,
    use_random: bool = True,
    is_cls_agnostic: bool = False,
    is_cascade_rcnn: bool = False,
) -> tuple[Variable, ...]:
    """A sample of the objects and proposals: regions, labels, deltas for each class, and those deltas' two weights.

    Unlike Fluid, the sample follows `Program.random_seed`, so that a run can be repeated; and an image with no objects
    gives only background, where Fluid fails.

    Unlike Fluid, which then writes past the end of its outputs, `is_cascade_rcnn` may keep more regions than
    `batch_size_per_im`.
    """
    if class_nums is None:
        raise user_line().error("generate_proposal_labels needs class_nums", "count the background as a class")
    helper = LayerHelper("generate_proposal_labels")
    outputs = helper.emit(
        "generate_proposal_labels",
        {"RpnRois": rpn_rois, "GtClasses": gt_classes, "IsCrowd": is_crowd, "GtBoxes": gt_boxes, "ImInfo": im_info},
        ["Rois", "LabelsInt32", "BboxTargets", "BboxInsideWeights", "BboxOutsideWeights"],
        batch_size_per_im=batch_size_per_im,
        fg_fraction=fg_fraction,
        fg_thresh=fg_thresh,
        bg_thresh_hi=bg_thresh_hi,
        bg_thresh_lo=bg_thresh_lo,
        bbox_reg_weights=bbox_reg_weights,
        class_nums=class_nums,
        use_random=use_random,
        is_cls_agnostic=is_cls_agnostic,
        is_cascade_rcnn=is_cascade_rcnn,
        seed=helper.main_program.random_seed,
    )
    return tuple(map(without_gradient, outputs))


def generate_mask_labels(
    im_info: Variable,
    gt_classes: Variable,
    is_crowd: Variable,
    gt_segms: Variable,
    rois: Variable,
    labels_int32: Variable,
    num_classes: int,
    resolution: int,
) -> tuple[Variable, ...]:
    """The regions that lie on objects, their places among their image's `rois`, and their masks.

    `gt_segms` holds (x, y), cut into images, objects and polygons. A row of the masks has `resolution` squared
    elements for each class, which are -1 except for the region's own.
    """
    objects = {"GtClasses": gt_classes, "IsCrowd": is_crowd, "GtSegms": gt_segms}
    outputs = LayerHelper("generate_mask_labels").emit(
        "generate_mask_labels",
        {"ImInfo": im_info, **objects, "Rois": rois, "LabelsInt32": labels_int32},
        ["MaskRois", "RoiHasMaskInt32", "MaskInt32"],
        num_classes=num_classes,
        resolution=resolution,
    )
    return tuple(map(without_gradient, outputs))
