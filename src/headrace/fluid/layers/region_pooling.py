"""Layers that pool each region of interest into a grid of bins.

`input` is NCHW. `rois` has a sequence of (left, top, right, bottom) for each image, and `spatial_scale` takes those to
the pixels of `input`. The result is [regions, channels, pooled_height, pooled_width].
"""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["deformable_roi_pooling", "prroi_pool", "psroi_pool", "roi_align", "roi_perspective_transform", "roi_pool"]


def roi_pool(
    input: Variable,
    rois: Variable,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    rois_lod: Variable | None = None,
) -> Variable:
    """The largest pixel of each bin. `rois_lod` holds offsets, from 0, to use in place of those of `rois`."""
    return LayerHelper("roi_pool").emit(
        "roi_pool",
        {"X": input, "ROIs": rois, "RoisLod": rois_lod},
        ["Out", "Argmax"],
        pooled_height=pooled_height,
        pooled_width=pooled_width,
        spatial_scale=spatial_scale,
    )[0]


def roi_align(
    input: Variable,
    rois: Variable,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    name: str | None = None,
    rois_lod: Variable | None = None,
) -> Variable:
    """The mean of interpolated samples in each bin: `sampling_ratio` each way, or else about one for each pixel."""
    return LayerHelper("roi_align", name=name).emit(
        "roi_align",
        {"X": input, "ROIs": rois, "RoisLod": rois_lod},
        pooled_height=pooled_height,
        pooled_width=pooled_width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
    )


def prroi_pool(
    input: Variable,
    rois: Variable,
    spatial_scale: float = 1.0,
    pooled_height: int = 1,
    pooled_width: int = 1,
    batch_roi_nums: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """The exact mean of the interpolated image over each bin. `batch_roi_nums` may count each image's regions.

    Unlike Fluid, which gives NaN, the gradient of the corners of a region with no area is 0.
    """
    return LayerHelper("prroi_pool", name=name).emit(
        "prroi_pool",
        {"X": input, "ROIs": rois, "BatchRoINums": batch_roi_nums},
        spatial_scale=spatial_scale,
        pooled_height=pooled_height,
        pooled_width=pooled_width,
    )


def psroi_pool(
    input: Variable,
    rois: Variable,
    output_channels: int,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    name: str | None = None,
) -> Variable:
    """The mean of each bin, in channels of its own: `input` has one for each bin of each output channel."""
    return LayerHelper("psroi_pool", name=name).emit(
        "psroi_pool",
        {"X": input, "ROIs": rois},
        output_channels=output_channels,
        spatial_scale=spatial_scale,
        pooled_height=pooled_height,
        pooled_width=pooled_width,
    )


def deformable_roi_pooling(
    input: Variable,
    rois: Variable,
    trans: Variable,
    no_trans: bool = False,
    spatial_scale: float = 1.0,
    group_size: Sequence[int] = [1, 1],
    pooled_height: int = 1,
    pooled_width: int = 1,
    part_size: Sequence[int] | None = None,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
    position_sensitive: bool = False,
    name: str | None = None,
) -> Variable:
    """The mean of samples in each bin, after `trans` has moved it by `trans_std` times its region's size.

    `trans` is [regions, 2, *part_size], with the move across first.

    Unlike Fluid, the gradient is right when `part_size` is not square. Fluid's takes its height for its width.
    """
    helper = LayerHelper("deformable_psroi_pooling", input=input, name=name)
    channels, bins = helper.input().shape[1], pooled_height * pooled_width
    return helper.emit(
        "deformable_psroi_pooling",
        {"Input": input, "ROIs": rois, "Trans": trans},
        ["Output", "TopCount"],
        no_trans=no_trans,
        spatial_scale=spatial_scale,
        output_dim=channels // bins if position_sensitive and bins else channels,
        group_size=group_size,
        pooled_height=pooled_height,
        pooled_width=pooled_width,
        part_size=[pooled_height, pooled_width] if part_size is None else part_size,
        sample_per_part=sample_per_part,
        trans_std=trans_std,
    )[0]


def roi_perspective_transform(
    input: Variable,
    rois: Variable,
    transformed_height: int,
    transformed_width: int,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> tuple[Variable, Variable, Variable]:
    """Quadrilaterals made upright, a mask of the pixels that they fill, and the 3 by 3 matrices that map those back.

    A row of `rois` holds four corners (x, y), clockwise from the top left.
    """
    out, mask, matrices, *_ = LayerHelper("roi_perspective_transform", name=name).emit(
        "roi_perspective_transform",
        {"X": input, "ROIs": rois},
        ["Out", "Mask", "TransformMatrix", "Out2InIdx", "Out2InWeights"],
        transformed_height=transformed_height,
        transformed_width=transformed_width,
        spatial_scale=spatial_scale,
    )
    return out, mask, matrices
