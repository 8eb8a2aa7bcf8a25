"""Comparing boxes, and matching them with priors."""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["bipartite_match", "box_coder", "iou_similarity", "polygon_box_transform", "target_assign"]


def iou_similarity(x: Variable, y: Variable, box_normalized: bool = True, name: str | None = None) -> Variable:
    """Intersection over union, with a row for each box in `x` and a column for each in `y`.

    Unlike Fluid, it gives 0 for two boxes that have no area, where dividing would give NaN.
    """
    helper = LayerHelper("iou_similarity", name=name)
    return helper.emit("iou_similarity", {"X": x, "Y": y}, box_normalized=box_normalized)


def box_coder(
    prior_box: Variable,
    prior_box_var: Variable | Sequence[float] | None,
    target_box: Variable,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    name: str | None = None,
    axis: int = 0,
) -> Variable:
    """The deltas from each prior to each target, over the variances; or with `decode_center_size`, the way back.

    Unlike Fluid, it takes None for `prior_box_var`, which is the default of `ssd_loss`. The variances are then 1.
    """
    tensor, numbers = (prior_box_var, None) if isinstance(prior_box_var, Variable) else (None, prior_box_var)
    return LayerHelper("box_coder", name=name).emit(
        "box_coder",
        {"PriorBox": prior_box, "PriorBoxVar": tensor, "TargetBox": target_box},
        "OutputBox",
        code_type=code_type,
        box_normalized=box_normalized,
        axis=axis,
        variance=numbers,
    )


def bipartite_match(
    dist_matrix: Variable, match_type: str | None = None, dist_threshold: float | None = None, name: str | None = None
) -> tuple[Variable, Variable]:
    """For each sequence and column, the row that it is paired with or -1, and their similarity."""
    matches, similarities = LayerHelper("bipartite_match", name=name).emit(
        "bipartite_match",
        {"DistMat": dist_matrix},
        ["ColToRowMatchIndices", "ColToRowMatchDist"],
        match_type=match_type,
        dist_threshold=dist_threshold,
    )
    return matches, similarities


def target_assign(
    input: Variable,
    matched_indices: Variable,
    negative_indices: Variable | None = None,
    mismatch_value: int | None = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """For each prior, its object's entry in `input` or `mismatch_value`; and a weight of 1 if matched or negative.

    Unlike Fluid, it weighs the negatives rightly when an entry has several numbers. Fluid then marks other priors.
    """
    targets, weights = LayerHelper("target_assign", name=name).emit(
        "target_assign",
        {"X": input, "MatchIndices": matched_indices, "NegIndices": negative_indices},
        ["Out", "OutWeight"],
        mismatch_value=mismatch_value,
    )
    return targets, weights


def polygon_box_transform(input: Variable, name: str | None = None) -> Variable:
    """From each cell's distances to the corners of a polygon, to where they are. Cells are 4 pixels apart."""
    return LayerHelper("polygon_box_transform", name=name).emit("polygon_box_transform", {"Input": input}, "Output")
