"""Resizing images and volumes."""

from numbers import Real
from typing import Any

from headrace.arguments import require_among
from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed, without_gradient
from headrace.fluid.layers.size_inputs import Integers, constants_of, size_inputs
from headrace.fluid.layers.windows import planar_layout

__all__ = ["image_resize", "image_resize_short", "interpolate", "resize_bilinear", "resize_nearest", "resize_trilinear"]

_RANKS = {"NEAREST": 2, "BILINEAR": 2, "BICUBIC": 2, "TRILINEAR": 3}
_SIZES = "out_d", "out_h", "out_w"


def _is_positive(given: Any) -> bool:
    return isinstance(given, Real) and 0 < float(given) < 2**31


def _checked_shape(out_shape: Integers, rank: int) -> Integers:
    """Scripts work sizes out by division, so fractions are dropped."""
    if isinstance(out_shape, Variable):
        return out_shape
    sizes = listed(out_shape)
    if len(sizes) != rank or not all(isinstance(each, Variable) or _is_positive(each) for each in sizes):
        raise user_line().error(f"out_shape must be a Variable or {rank} positive sizes, got {out_shape!r}")
    return [each if isinstance(each, Variable) else int(each) for each in sizes]


def image_resize(
    input: Variable,
    out_shape: Integers | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    resample: str = "BILINEAR",
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    """Resize to `out_shape`, or else by `scale`. With `actual_shape`, those give only the declared shape.

    `align_corners` keeps the corner elements where they are. Without it, `align_mode` 0 lines up the outer edges of
    the images, and 1 their first elements.

    Unlike Fluid, an even colour of uint8 stays as it is, where Fluid's rounding can darken it by 1. Other elements may
    differ from Fluid's by 1.
    """
    require_among("resample", resample, _RANKS)
    if align_mode not in (0, 1):
        raise user_line().error(f"align_mode must be 0 or 1, got {align_mode!r}")
    if not isinstance(align_corners, bool):
        raise TypeError(f"align_corners must be True or False, got {align_corners!r}")
    if not isinstance(actual_shape, Variable | None):
        raise TypeError(f"actual_shape must be a Variable, got {actual_shape!r}")
    rank, method = _RANKS[resample], resample.lower()
    attrs: dict[str, Any] = {"interp_method": method, "align_corners": align_corners, "align_mode": align_mode}
    attrs |= {"data_layout": planar_layout(data_format, rank), **dict.fromkeys(_SIZES, -1)}

    helper, inputs = LayerHelper(f"{method}_interp", name=name), {"X": input}
    if out_shape is not None:
        out_shape = _checked_shape(out_shape, rank)
        inputs |= size_inputs(helper, out_shape, "OutSize", "SizeTensor")
        attrs.update(zip(_SIZES[-rank:], constants_of(out_shape) or ()))
    elif isinstance(scale, Variable):
        inputs["Scale"] = without_gradient(scale)
    elif _is_positive(scale):
        attrs["scale"] = scale
    else:
        raise user_line().error(f"resizing needs out_shape or a positive scale, got scale={scale!r}")
    if actual_shape is not None:
        inputs["OutSize"] = without_gradient(actual_shape)
    return helper.emit(helper.layer_type, inputs, **attrs)


interpolate = image_resize


def image_resize_short(input: Variable, out_short_len: int, resample: str = "BILINEAR") -> Variable:
    """Resize NCHW images in proportion, so that their shorter side is `out_short_len`."""
    if not isinstance(input, Variable):
        raise TypeError(f"image_resize_short takes a Variable as input, got {type(input).__name__}")
    sides = input.shape[2:]
    if len(sides) != 2 or min(sides) <= 0:
        wanted = "NCHW images of known size"
        raise user_line().error(f"image_resize_short needs {wanted}, but {input.name} is declared {list(input.shape)}")
    if not _is_positive(out_short_len):
        raise user_line().error(f"out_short_len must be a positive number, got {out_short_len!r}")
    scale = out_short_len / min(sides)
    return image_resize(input, [int(side * scale + 0.5) for side in sides], resample=resample)


def resize_bilinear(
    input: Variable,
    out_shape: Integers | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    """`image_resize`, mixing the four elements around each place."""
    return image_resize(input, out_shape, scale, name, "BILINEAR", actual_shape, align_corners, align_mode, data_format)


def resize_trilinear(
    input: Variable,
    out_shape: Integers | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCDHW",
) -> Variable:
    """`image_resize` of volumes, mixing the eight elements around each place."""
    return image_resize(
        input, out_shape, scale, name, "TRILINEAR", actual_shape, align_corners, align_mode, data_format
    )


def resize_nearest(
    input: Variable,
    out_shape: Integers | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    """`image_resize`, copying one element to each place: the nearest with `align_corners`, or else the one before."""
    return image_resize(input, out_shape, scale, name, "NEAREST", actual_shape, align_corners, data_format=data_format)
