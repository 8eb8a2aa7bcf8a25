"""Non-maximum suppression. Each layer gives a sequence for each image, of rows (class, score, coordinates...)."""

from typing import Any

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import without_gradient

__all__ = ["locality_aware_nms", "matrix_nms", "multiclass_nms"]


def suppressed(helper: LayerHelper, op_type: str, boxes: Variable, scores: Variable, **attrs: Any) -> list[Variable]:
    """The detections, and the numbers of their boxes if the operator gives those."""
    slots = ["Out", "Index"] if op_type in ("multiclass_nms2", "matrix_nms") else ["Out"]
    outputs = helper.emit(op_type, {"BBoxes": boxes, "Scores": scores}, slots, **attrs)
    # The width is 1 for a batch with no detections, but later layers are built for the usual one.
    outputs[0].desc.set_shape([-1, boxes.shape[2] + 2 if boxes.shape[2] > 0 else -1])
    return list(map(without_gradient, outputs))


def multiclass_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    name: str | None = None,
) -> Variable:
    """Of each class's `nms_top_k` best boxes, those that overlap no better one; then each image's `keep_top_k` best.

    Unlike Fluid, this and the other kinds of suppression declare -1 rows, since the number depends on the data.
    """
    return suppressed(
        LayerHelper("multiclass_nms", name=name),
        "multiclass_nms",
        bboxes,
        scores,
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        normalized=normalized,
        nms_eta=nms_eta,
        background_label=background_label,
    )[0]


def multiclass_nms2(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
    return_index: bool = False,
    name: str | None = None,
) -> Variable | tuple[Variable, Variable]:
    """`multiclass_nms`, which can also give each box's place among all in the batch. With no detections it is empty."""
    detections, index = suppressed(
        LayerHelper("multiclass_nms2", name=name),
        "multiclass_nms2",
        bboxes,
        scores,
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        normalized=normalized,
        nms_eta=nms_eta,
        background_label=background_label,
    )
    return (detections, index) if return_index else detections


def locality_aware_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = -1,
    name: str | None = None,
) -> Variable:
    """`multiclass_nms` for one class, after consecutive boxes that overlap are merged and their scores added."""
    return suppressed(
        LayerHelper("locality_aware_nms", name=name),
        "locality_aware_nms",
        bboxes,
        scores,
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        normalized=normalized,
        nms_eta=nms_eta,
        background_label=background_label,
    )[0]


def matrix_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    name: str | None = None,
) -> Variable | tuple[Variable, Variable]:
    """Lowers the score of each box that overlaps a better one, and keeps those still above `post_threshold`."""
    detections, index = suppressed(
        LayerHelper("matrix_nms", name=name),
        "matrix_nms",
        bboxes,
        scores,
        score_threshold=score_threshold,
        post_threshold=post_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        use_gaussian=use_gaussian,
        gaussian_sigma=gaussian_sigma,
        background_label=background_label,
        normalized=normalized,
    )
    return (detections, index) if return_index else detections
