"""Resizing, and sampling at the points of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.tensors import Tensor, constant

_SMALL_TERM = 256
"""With a numerator and a denominator up to this, a scale times any size below 65,536 is exact in float32."""

_IN_FLUID = {
    ("floor", "asymmetric"): ("nearest", False, 1),
    ("linear", "asymmetric"): ("bilinear", False, 1),
    ("linear", "half_pixel"): ("bilinear", False, 0),
    ("linear", "pytorch_half_pixel"): ("bilinear", False, 0),
    ("linear", "align_corners"): ("bilinear", True, 1),
}
"""By method and mapping: Fluid's `interp_method`, `align_corners` and `align_mode`."""


def _float(size: s.Extent) -> Tensor:
    return a.cast(s.vector([size]), g.FLOAT32)


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis."""

    old: s.Extent
    new: s.Extent
    scale: Tensor
    is_exact: bool
    """Whether the scale is known to be the ratio of the sizes."""

    @classmethod
    def to(cls, old: s.Extent, new: s.Extent) -> "Stretch":
        return cls(old, new, a.divide(_float(new), _float(old)), True)

    @classmethod
    def by(cls, old: s.Extent, scale: Tensor, rounding: float = 0) -> "Stretch":
        if scale.array is not None and not rounding:
            require(0 < scale.array.item() < np.inf, f"a scale must be positive, got {scale.array.item()}")
            above, below = scale.array.item().as_integer_ratio()
            if max(above, below) <= _SMALL_TERM:
                is_exact = below == 1 or (isinstance(old, int) and old % below == 0)
                return cls(old, s.over(s.times(old, above), below), scale, is_exact)
        return cls(old, s.as_extent(a.add(a.multiply(_float(old), scale), rounding)), scale, False)

    def places(self, mapping: str, region: Sequence[Tensor]) -> Tensor:
        """Where the new elements lie among the old. Float32 decides which is the nearest, as in ONNX Runtime."""
        numbers, old, new = a.cast(s.positions(self.new), g.FLOAT32), _float(self.old), _float(self.new)
        centres, is_single = a.divide(a.add(numbers, 0.5), self.scale), a.at_most(new, 1)
        last, gaps = a.subtract(old, 1), a.maximum(a.subtract(new, 1), 1)
        match mapping:
            case "asymmetric":
                return a.divide(numbers, self.scale)
            case "tf_half_pixel_for_nn":
                return centres
            case "half_pixel":
                return a.subtract(centres, 0.5)
            case "pytorch_half_pixel":
                return a.where(is_single, 0, a.subtract(centres, 0.5))
            case "half_pixel_symmetric":
                margin = a.multiply(a.subtract(old, a.divide(new, self.scale)), 0.5)
                return a.subtract(a.add(centres, margin), 0.5)
            case "align_corners":
                return a.divide(a.multiply(numbers, last), gaps)
            case "tf_crop_and_resize":
                start, end = region
                span = a.subtract(end, start)
                steps = a.where(is_single, a.multiply(span, 0.5), a.divide(a.multiply(numbers, span), gaps))
                return a.multiply(a.add(start, steps), last)
        raise OperandError(f"coordinate_transformation_mode cannot be {mapping!r}")


def _given(x: Tensor | None) -> Tensor | None:
    return x if x and x.shape != (0,) else None


def _each(x: Tensor, count: int) -> list[Tensor]:
    require(x.shape == (count,), f"needs {count} numbers, got {x}")
    return s.split(a.cast(x, g.FLOAT32), 0, [1] * count)


def _stretches(olds: list[s.Extent], scales: Tensor | None, sizes: Tensor | None, policy: str) -> list[Stretch]:
    if scales and not sizes:
        return list(map(Stretch.by, olds, _each(scales, len(olds))))
    if scales or not sizes:
        raise OperandError("needs either scales or sizes")
    found = [Stretch.to(old, new) for old, new in zip(olds, s.elements(sizes), strict=True)]
    if policy == "stretch":
        return found
    require(policy in ("not_larger", "not_smaller"), f"keep_aspect_ratio_policy cannot be {policy!r}")
    scale = reduce(a.minimum if policy == "not_larger" else a.maximum, (each.scale for each in found))
    return [Stretch.by(old, scale, 0.5) for old in olds]


def _by_fluid(x: Tensor, changed: dict[int, Stretch], method: str, mapping: str) -> Tensor | None:
    """Fluid finds the nearest element by another rounding, which is the same for powers of two.

    It also takes the first element where an axis shrinks to one, and not the middle.
    """
    if (method, mapping) not in _IN_FLUID or x.rank != 4 or x.dtype.kind != "f" or not {2, 3}.issuperset(changed):
        return None
    for each in changed.values():
        scale = 0 if each.scale.array is None else each.scale.array.item()
        rounds_alike = method != "floor" or np.frexp(scale)[0] == 0.5
        starts_alike = mapping != "half_pixel" or scale >= 1 or (isinstance(each.new, int) and each.new > 1)
        if not (each.is_exact and rounds_alike and starts_alike):
            return None
    name, align_corners, align_mode = _IN_FLUID[method, mapping]
    attrs = {"interp_method": name, "align_corners": align_corners, "align_mode": align_mode}
    height, width = (changed[axis].new if axis in changed else s.extent(x, axis) for axis in (2, 3))
    if isinstance(height, int) and isinstance(width, int):
        return emit(f"{name}_interp", x, out_h=height, out_w=width, **attrs)
    return emit(f"{name}_interp", x, s.vector([height, width]), **attrs)


def _is_unchanged(x: Tensor, axis: int, stretch: Stretch) -> bool:
    return stretch.is_exact and s.vector([stretch.new]).known == [x.shape[axis]]


@converts("Resize")
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    version: int,
) -> Tensor:
    """Integers are mixed as floats, and rounded."""
    if version == 10:
        return upsample(x, roi or (), mode=mode)
    along, mapping = [s.axis_of(axis, x.rank) for axis in axes or range(x.rank)], coordinate_transformation_mode
    method, crops = nearest_mode if mode == "nearest" else mode, mapping == "tf_crop_and_resize"
    found = _stretches([s.extent(x, axis) for axis in along], _given(scales), _given(sizes), keep_aspect_ratio_policy)
    changed = {axis: each for axis, each in zip(along, found) if crops or not _is_unchanged(x, axis, each)}
    if changed and not antialias and (out := _by_fluid(x, changed, method, mapping)):
        return out
    corners = _each(_given(roi) or constant(np.repeat([0, 1], len(along))), 2 * len(along)) if crops else []
    attrs = {"method": method, "sharpness": cubic_coeff_a, "exclude_outside": bool(exclude_outside)}
    out = x if mode == "nearest" or x.dtype.kind == "f" else a.cast(x, g.FLOAT32)
    for axis, each in sorted(changed.items(), reverse=True):
        places = each.places(mapping, corners[along.index(axis) :: len(along)])
        out = emit("headrace_resample", out, places, each.scale if antialias else None, axis=axis, **attrs)
        if crops:
            is_outside = a.either(a.less(places, 0), a.greater(places, _float(s.minus(each.old, 1))))
            out = a.where(s.along(is_outside, axis, x.rank), extrapolation_value, out)
    return out if out.dtype == x.dtype else a.saturated(a.round_half_even(out), x.dtype)


@converts("Upsample")
def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: str = "nearest") -> Tensor:
    """The nearest element is the one before on an axis that grows, and the one after on an axis that shrinks."""
    mode = "linear" if mode == "bilinear" else mode
    factors = scales if isinstance(scales, Tensor) else constant(scales, g.FLOAT32)
    stages = (
        [("floor", a.maximum(factors, 1)), ("ceil", a.minimum(factors, 1))] if mode == "nearest" else [("", factors)]
    )
    for rounding, each in stages:
        x = resize(
            x, None, each, coordinate_transformation_mode="asymmetric", mode=mode, nearest_mode=rounding, version=11
        )
    return x


@converts("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    method = "round_prefer_even" if mode == "nearest" else mode.removeprefix("bi")
    return emit("headrace_sample_grid", x, grid, method=method, padding=padding_mode, align_corners=bool(align_corners))
