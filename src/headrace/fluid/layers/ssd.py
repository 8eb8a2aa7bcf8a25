"""SSD's loss and its detections, from what `multi_box_head` gives."""

from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers import shapes
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.boxes import bipartite_match, box_coder, iou_similarity, target_assign
from headrace.fluid.layers.classification import softmax, softmax_with_cross_entropy
from headrace.fluid.layers.losses import smooth_l1
from headrace.fluid.layers.reductions import reduce_sum
from headrace.fluid.layers.suppression import suppressed
from headrace.fluid.layers.tensor import cast

__all__ = ["detection_output", "ssd_loss"]


def detection_output(
    loc: Variable,
    scores: Variable,
    prior_box: Variable,
    prior_box_var: Variable | Sequence[float] | None,
    background_label: int = 0,
    nms_threshold: float = 0.3,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    score_threshold: float = 0.01,
    nms_eta: float = 1.0,
    return_index: bool = False,
) -> Variable | tuple[Variable, Variable]:
    """`multiclass_nms` of the boxes that the deltas `loc` lead to, by the softmax of `scores`.

    Unlike Fluid, it uses `background_label` and `nms_eta`, in whose places Fluid always puts the defaults.
    """
    outputs = suppressed(
        LayerHelper("detection_output"),
        "multiclass_nms2" if return_index else "multiclass_nms",
        box_coder(prior_box, prior_box_var, loc, "decode_center_size"),
        without_gradient(shapes.transpose(softmax(scores), [0, 2, 1])),
        background_label=background_label,
        nms_threshold=nms_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        score_threshold=score_threshold,
        nms_eta=nms_eta,
    )
    return (outputs[0], outputs[1]) if return_index else outputs[0]


def _by_prior(x: Variable) -> Variable:
    """A row for each prior of each image."""
    return shapes.flatten(x, 2)


def ssd_loss(
    location: Variable,
    confidence: Variable,
    gt_box: Variable,
    gt_label: Variable,
    prior_box: Variable,
    prior_box_var: Variable | Sequence[float] | None = None,
    background_label: int = 0,
    overlap_threshold: float = 0.5,
    neg_pos_ratio: float = 3.0,
    neg_overlap: float = 0.5,
    loc_loss_weight: float = 1.0,
    conf_loss_weight: float = 1.0,
    match_type: str = "per_prediction",
    mining_type: str = "max_negative",
    normalize: bool = True,
    sample_size: int | None = None,
) -> Variable:
    """For each image, the smooth L1 loss of the matched priors, and the cross entropy of those and the worst others.

    `normalize` divides by the number of matched priors in the batch. As in Fluid, `mining_type` must be
    `max_negative`, with which `sample_size` has no effect.
    """
    helper = LayerHelper("ssd_loss", confidence=confidence, gt_label=gt_label)
    if mining_type != "max_negative":
        raise user_line().error(f"ssd_loss: mining_type must be max_negative, got {mining_type!r}")
    if len(helper.input("confidence").shape) != 3:
        raise user_line().error(f"ssd_loss: confidence must be [images, priors, classes], got {list(confidence.shape)}")
    sizes = shapes.shape(confidence)
    matches, overlaps = bipartite_match(iou_similarity(gt_box, prior_box), match_type, overlap_threshold)
    kept_axes = [0] * max(len(helper.input("gt_label").shape) - 1, 1)
    labels = without_gradient(shapes.reshape(gt_label, [*kept_axes, -1, 1]))

    # A first cross entropy, which trains nothing, only ranks the negatives.
    classes, _ = target_assign(labels, matches, mismatch_value=background_label)
    logits = _by_prior(confidence)
    hardness = softmax_with_cross_entropy(logits, without_gradient(_by_prior(cast(classes, "int64"))))
    grid = shapes.slice(sizes, [0], [0], [2])

    def by_image(column: Variable) -> Variable:
        return shapes.reshape(column, [-1, 0], actual_shape=grid)

    assert isinstance(hardness, Variable)
    negatives, matches = helper.emit(
        "mine_hard_examples",
        {"ClsLoss": without_gradient(by_image(hardness)), "MatchIndices": matches, "MatchDist": overlaps},
        ["NegIndices", "UpdatedMatchIndices"],
        neg_pos_ratio=neg_pos_ratio,
        neg_dist_threshold=neg_overlap,
        mining_type=mining_type,
        sample_size=sample_size,
    )

    deltas, is_matched = target_assign(box_coder(prior_box, prior_box_var, gt_box), matches, None, background_label)
    classes, is_counted = target_assign(labels, matches, negatives, background_label)
    class_loss = softmax_with_cross_entropy(logits, without_gradient(cast(_by_prior(classes), "int64")))
    class_loss = class_loss * without_gradient(_by_prior(is_counted))
    box_loss = smooth_l1(_by_prior(location), without_gradient(_by_prior(deltas)))
    is_matched = without_gradient(_by_prior(is_matched))
    box_loss = box_loss * is_matched
    loss = reduce_sum(by_image(conf_loss_weight * class_loss + loc_loss_weight * box_loss), 1, keep_dim=True)
    return loss / reduce_sum(is_matched) if normalize else loss
