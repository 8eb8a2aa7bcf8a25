"""Boxes."""

import math

from headrace import graph as g
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.tensors import Tensor, constant


@converts("NonMaxSuppression")
def suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    if center_point_box:
        centres, sides = s.split(boxes, -1, [2, 2])
        boxes = s.concat([a.add(centres, a.multiply(sides, half)) for half in (-0.5, 0.5)], -1)
    limits = most or constant(0, g.INT64), overlap or constant(0, g.FLOAT32), least or constant(-math.inf, scores.dtype)
    return emit("headrace_suppress", boxes, scores, *limits)


@converts("RoiAlign")
def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    version: int,
) -> Tensor:
    shift = coordinate_transformation_mode or ("half_pixel" if version >= 16 else "output_half_pixel")
    require(shift in ("half_pixel", "output_half_pixel"), f"coordinate_transformation_mode cannot be {shift!r}")
    require(mode in ("avg", "max"), f"the mode must be avg or max, got {mode!r}")
    return emit(
        "headrace_roi_align",
        x,
        boxes,
        images,
        pooled_height=output_height,
        pooled_width=output_width,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        half_pixel=shift == "half_pixel",
        takes_max=mode == "max",
    )
