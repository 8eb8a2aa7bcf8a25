"""Layers that take a two-stage detector from anchors to regions, and on to boxes.

A box is (left, top, right, bottom) in pixels, with all four inside it. `im_info` has a row for each image: its height
and width as it is fed, and the factor by which it was scaled to those.
"""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed, without_gradient

__all__ = [
    "anchor_generator",
    "box_clip",
    "box_decoder_and_assign",
    "collect_fpn_proposals",
    "distribute_fpn_proposals",
    "generate_proposals",
    "retinanet_detection_output",
]


def anchor_generator(
    input: Variable,
    anchor_sizes: Sequence[float] | float | None = None,
    aspect_ratios: Sequence[float] | float | None = None,
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    stride: Sequence[float] | None = None,
    offset: float = 0.5,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Anchors and their variances, both [height, width, ratios * sizes, 4]. `stride` is across and then down."""
    anchors, variances = LayerHelper("anchor_generator", name=name).emit(
        "anchor_generator",
        {"Input": input},
        ["Anchors", "Variances"],
        anchor_sizes=listed(anchor_sizes),
        aspect_ratios=listed(aspect_ratios),
        variances=variance,
        stride=listed(stride),
        offset=offset,
    )
    return without_gradient(anchors), without_gradient(variances)


def generate_proposals(
    scores: Variable,
    bbox_deltas: Variable,
    im_info: Variable,
    anchors: Variable,
    variances: Variable,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    name: str | None = None,
    return_rois_num: bool = False,
) -> tuple[Variable, ...]:
    """Each image's best regions after suppression, their scores, and if asked where each image's regions end.

    Unlike Fluid, which leaves both to chance, anchors with equal scores are taken in their own order, and the regions
    come best first even with an `nms_thresh` of 0.
    """
    outputs = LayerHelper("generate_proposals", name=name).emit(
        "generate_proposals",
        {"Scores": scores, "BboxDeltas": bbox_deltas, "ImInfo": im_info, "Anchors": anchors, "Variances": variances},
        ["RpnRois", "RpnRoiProbs", "RpnRoisLod"],
        pre_nms_topN=pre_nms_top_n,
        post_nms_topN=post_nms_top_n,
        nms_thresh=nms_thresh,
        min_size=min_size,
        eta=eta,
    )
    return tuple(map(without_gradient, outputs))[: 3 if return_rois_num else 2]


def collect_fpn_proposals(
    multi_rois: Sequence[Variable],
    multi_scores: Sequence[Variable],
    min_level: int,
    max_level: int,
    post_nms_top_n: int,
    name: str | None = None,
) -> Variable:
    """From the proposals of a pyramid's levels, the `post_nms_top_n` best of the whole batch."""
    levels = max_level - min_level + 1
    inputs = {"MultiLevelRois": listed(multi_rois)[:levels], "MultiLevelScores": listed(multi_scores)[:levels]}
    helper = LayerHelper("collect_fpn_proposals", name=name)
    return without_gradient(helper.emit("collect_fpn_proposals", inputs, "FpnRois", post_nms_topN=post_nms_top_n))


def distribute_fpn_proposals(
    fpn_rois: Variable, min_level: int, max_level: int, refer_level: int, refer_scale: int, name: str | None = None
) -> tuple[list[Variable], Variable]:
    """The regions for each level, and the rows to gather from all those to restore their order.

    A region with the area of a square of side `refer_scale` goes to `refer_level`, and each doubling is a level up.
    """
    *levels, order = LayerHelper("distribute_fpn_proposals", name=name).emit(
        "distribute_fpn_proposals",
        {"FpnRois": fpn_rois},
        ["MultiFpnRois"] * (max_level - min_level + 1) + ["RestoreIndex"],
        min_level=min_level,
        max_level=max_level,
        refer_level=refer_level,
        refer_scale=refer_scale,
    )
    return levels, order


def box_clip(input: Variable, im_info: Variable, name: str | None = None) -> Variable:
    """A sequence of boxes for each image, cut to that image as it was before it was scaled."""
    return LayerHelper("box_clip", name=name).emit("box_clip", {"Input": input, "ImInfo": im_info}, "Output")


def box_decoder_and_assign(
    prior_box: Variable,
    prior_box_var: Variable | None,
    target_box: Variable,
    box_score: Variable,
    box_clip: float,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Each region's box for every class, and for its best class but 0. `box_clip` limits the log of its growth."""
    boxes, assigned = LayerHelper("box_decoder_and_assign", name=name).emit(
        "box_decoder_and_assign",
        {"PriorBox": prior_box, "PriorBoxVar": prior_box_var, "TargetBox": target_box, "BoxScore": box_score},
        ["DecodeBox", "OutputAssignBox"],
        box_clip=box_clip,
    )
    return boxes, assigned


def retinanet_detection_output(
    bboxes: Sequence[Variable],
    scores: Sequence[Variable],
    anchors: Sequence[Variable],
    im_info: Variable,
    score_threshold: float = 0.05,
    nms_top_k: int = 1000,
    keep_top_k: int = 100,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
) -> Variable:
    """From the deltas, scores and anchors of each level, each image's rows of (class from 1, score, box), best first.

    Unlike Fluid, which accepts `nms_eta` and then passes 1 to its operator, this uses it.
    """
    detections = LayerHelper("retinanet_detection_output").emit(
        "retinanet_detection_output",
        {"BBoxes": bboxes, "Scores": scores, "Anchors": anchors, "ImInfo": im_info},
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        nms_threshold=nms_threshold,
        keep_top_k=keep_top_k,
        nms_eta=nms_eta,
    )
    return without_gradient(detections)
