"""Resizing images and volumes. As in Fluid, the four operators are one, and `interp_method` says what it does."""

from collections.abc import Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.measuring import LARGEST_SIZE
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.images import channels_first, in_layout
from headrace.ops.resampling import Resampling
from headrace.ops.samples import Sample, exactly, floats, int32s, ints, ragged
from headrace.ops.size_inputs import sizes
from headrace.ops.values import Ragged
from headrace.sizes import Size

_RANKS = {"nearest": 2, "bilinear": 2, "bicubic": 2, "trilinear": 3}

_SMALL_NUMERATOR = 256
"""Up to this, a scale times any size below 65,536 is exact in float32."""


def _scaled(extent: Size, scale: float | Value) -> Size:
    """The product in float32, rounded down: 10 times 0.7 gives 7, though the float32 0.7 is a little less."""
    if not isinstance(scale, Value):
        g.require(scale < LARGEST_SIZE, f"scale is too large: {scale}")
        numerator, denominator = scale.as_integer_ratio()
        if isinstance(extent, int):
            return int(np.float32(extent) * np.float32(scale))
        if numerator <= _SMALL_NUMERATOR and denominator <= _SMALL_NUMERATOR:
            return extent * numerator // denominator
    return g.measure(g.cast(g.as_value(extent, g.FLOAT32) * scale, g.INT64))


def _checked_scale(scale: Value) -> Value:
    g.require(scale.dtype.kind != "b" and g.sizes_equal(scale.size, 1), f"the scale must be one number, got {scale}")
    scale = g.cast(g.reshape(scale, ()), g.FLOAT32)
    return g.check(scale, (scale > 0) & (scale < LARGEST_SIZE), "the scale must be positive and finite, got {value}")


def _new_shape(
    old: Sequence[Size], listed: Ints, scale: float | Value, whole: Value | None, parts: list[Value]
) -> list[Size]:
    """From the first that is given of `parts`, `whole`, `scale` and `listed`."""
    is_in_tensors = bool(parts) or whole is not None
    new: list[Size] = list(listed)
    if isinstance(scale, Value) and not is_in_tensors:
        new = [_scaled(extent, _checked_scale(scale)) for extent in old]
    elif not isinstance(scale, Value) and scale > 0:
        new = [_scaled(extent, scale) for extent in old]
    if is_in_tensors:
        count = len(parts) if parts or whole is None else whole.size
        g.require(g.sizes_equal(count, len(old)), f"needs {len(old)} sizes for the result, got {count}")
        declared = [size if isinstance(size, int) and size > 0 else -1 for size in new]
        new = sizes(declared, None if parts or whole is None else g.reshape(whole, (len(old),)), parts)
    g.require(all(g.size_at_least(size, 1) for size in new), f"the sizes of the result must be positive, got {new}")
    return new


def _images(x: Value, method: str, layout: str) -> Value:
    g.require(method in _RANKS, f"interp_method must be nearest, bilinear, bicubic or trilinear, got {method!r}")
    return channels_first(x, layout, _RANKS[method])


def _resized(x: Value, shape: Sequence[Size], resampling: Resampling) -> Value:
    """One axis at a time. Integers are mixed in float64, where an even colour stays exactly as it is."""
    needs_floats = x.dtype.kind != "f" and resampling.method != "nearest"
    g.require(not needs_floats or resampling.method != "bicubic", f"needs floating-point values, got {x}")
    out = g.cast(x, g.FLOAT64) if needs_floats else x
    for axis in reversed(range(2, x.rank)):
        out = resampling.resized(out, axis, shape[axis - 2])
    return g.cast(out, x.dtype)


def _interpolate(
    x: Value | Ragged,
    out_size: Value | None,
    size_tensors: list[Value],
    scale_tensor: Value | None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
) -> Value | Ragged:
    """Fluid passes offsets on only if the new sizes come from OutSize."""
    images = _images(x.values if isinstance(x, Ragged) else x, interp_method, data_layout)
    old, factor = images.shape[2:], scale if scale_tensor is None else scale_tensor
    new = _new_shape(old, (out_d, out_h, out_w)[-len(old) :], factor, out_size, size_tensors)
    out = in_layout(_resized(images, new, Resampling(interp_method, align_corners, align_mode)), data_layout)
    return x.holding(out) if isinstance(x, Ragged) and out_size is not None and not size_tensors else out


def _interpolate_grad(
    d_out: Value,
    out_size: Value | None,
    scale_tensor: Value | None,
    size_tensors: list[Value],
    x: Value,
    *,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_layout: str = "NCHW",
) -> Value:
    """The cotangent shows the new sizes, so none is measured again."""
    images, d_images = (_images(each, interp_method, data_layout) for each in (x, d_out))
    out = _resized(images, d_images.shape[2:], Resampling(interp_method, align_corners, align_mode))
    g.require(out.dtype == d_out.dtype and g.shapes_equal(out.shape, d_images.shape), f"expected {out}, got {d_images}")
    return g.vjp({out: g.reshape(d_images, out.shape)}, [x])[0]


def _define(op_type: str, samples: Sequence[Sample], rejects: Sequence[tuple[Sample, str]]) -> None:
    operator(
        "X OutSize? SizeTensor[]? Scale? -> Out",
        type=op_type,
        gradient="Out@GRAD OutSize? Scale? SizeTensor[]? X -> X@GRAD",
        samples=samples,
        rejects=rejects,
    )(_interpolate).gradient(_interpolate_grad)


_IMAGES, _VOLUMES = floats(2, 3, 5, 10), floats(2, 2, 3, 4, 5)

_define(
    "bilinear_interp",
    samples=[
        Sample(_IMAGES, out_h=12, out_w=7),
        Sample(_IMAGES, out_h=12, out_w=7, align_corners=False),
        Sample(_IMAGES, out_h=12, out_w=7, align_corners=False, align_mode=0),
        Sample(_IMAGES, out_h=1, out_w=10, align_corners=False, align_mode=0),
        Sample(floats(2, 2, 1, 1), out_h=3, out_w=4, align_mode=0),
        Sample(_IMAGES, scale=0.7),
        Sample(_IMAGES, out_h=2, out_w=2, scale=1.5, data_layout="NHWC"),
        Sample(ragged([2, 0], _IMAGES), int32s(4, 13)),
        Sample(ragged([2, 0], _IMAGES), out_h=2, out_w=3),
        Sample(_IMAGES, int32s(4, 13), [int32s(7), int32s(3)], out_h=-1, out_w=3),
        Sample(_IMAGES, None, None, exactly([1.3])),
        Sample(ints(1, 2, 3, 5, high=256, dtype="uint8"), out_h=5, out_w=17),
    ],
    rejects=[
        (Sample(_IMAGES), "must be positive, got [0, 0]"),
        (Sample(_IMAGES, scale=0.125), "must be positive, got [0, 1]"),
        (Sample(_IMAGES, scale=np.inf), "scale is too large"),
        (Sample(_IMAGES, None, None, exactly([np.nan])), "positive and finite, got nan"),
        (Sample(_IMAGES, None, None, floats(2)), "must be one number"),
        (Sample(_IMAGES, int32s(4, 5, 6)), "needs 2 sizes"),
        (Sample(_IMAGES, floats(2)), "needs one integer"),
        (Sample(_IMAGES, scale=2, interp_method="area"), "nearest, bilinear, bicubic or trilinear"),
        (Sample(_VOLUMES, scale=2), "4 axes"),
    ],
)

_define(
    "nearest_interp",
    samples=[
        Sample(_IMAGES, interp_method="nearest", out_h=9, out_w=7),
        Sample(_IMAGES, interp_method="nearest", scale=2, align_corners=False, align_mode=0, data_layout="NHWC"),
        # With these sizes, exact arithmetic would choose other elements than float32 does.
        Sample(floats(1, 1, 14, 26), interp_method="nearest", out_h=46, out_w=22, align_corners=False),
        Sample(ints(1, 2, 3, 4, high=256, dtype="uint8"), int32s(1, 6), interp_method="nearest"),
    ],
    rejects=[(Sample(_VOLUMES, interp_method="nearest", scale=2), "4 axes")],
)

_define(
    "bicubic_interp",
    samples=[
        Sample(_IMAGES, interp_method="bicubic", out_h=12, out_w=7),
        Sample(_IMAGES, interp_method="bicubic", out_h=12, out_w=7, align_corners=False),
        Sample(_IMAGES, interp_method="bicubic", out_h=1, out_w=9, align_corners=False, data_layout="NHWC"),
    ],
    rejects=[(Sample(ints(1, 1, 3, 3), interp_method="bicubic", scale=2), "needs floating-point values")],
)

_define(
    "trilinear_interp",
    samples=[
        Sample(_VOLUMES, interp_method="trilinear", out_d=5, out_h=3, out_w=8),
        Sample(_VOLUMES, interp_method="trilinear", scale=1.5, align_corners=False, align_mode=0),
        Sample(_VOLUMES, int32s(3, 1, 7), interp_method="trilinear", align_corners=False, data_layout="NHWC"),
    ],
    rejects=[(Sample(_IMAGES, interp_method="trilinear", scale=2), "5 axes")],
)
