"""Regions that are read at moved points: bins with learned shifts, and quadrilaterals seen in perspective."""

from functools import partial
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.detection.boxes import columns
from headrace.ops.images import require_positive
from headrace.ops.regions.batches import flat
from headrace.ops.regions.pooling import placed, require_bins
from headrace.ops.regions.references import deformed_means
from headrace.ops.regions.taps import bilinear_taps, channels_first, channels_last, position_sensitive
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.unary import round_half_away
from headrace.ops.values import Ragged
from headrace.sizes import Size

_ON_EDGE = 1e-4
"""How far from an edge a point may be, in pixels, and still count as on it."""


def _numbers(count: Size, axis: int, like: Value) -> Value:
    """0, 1, ... along one axis of a value of the rank and dtype of `like`."""
    return g.along_axis(g.cast(g.iota([count], 0), like.dtype), axis, like.rank)


def _shift_of_each_bin(shifts: Value, count: Size, parts: Ints, bins: tuple[int, int]) -> list[Value]:
    """The shifts across and down, each as [regions, bin rows, bin columns, classes, 1, 1]."""
    fits = shifts.rank == 4 and g.shapes_equal((shifts.shape[0], *shifts.shape[2:]), (count, *parts))
    classes = g.fixed(shifts.shape[1]) // 2 if fits else 0
    fits = classes > 0 and g.sizes_equal(shifts.shape[1], 2 * classes)
    g.require(fits, f"trans must be [regions, 2 * classes, {parts[0]}, {parts[1]}], got {shifts}")
    shifts = g.transpose(g.reshape(shifts, (count, classes, 2, *parts)), (0, 3, 4, 1, 2))
    for axis, (part_count, bin_count) in enumerate(zip(parts, bins), 1):
        # Fluid's rounding decides the part of a bin that begins on a border.
        part = g.floor(g.cast(g.iota([bin_count], 0), shifts.dtype) / bin_count * part_count)
        shifts = g.gather(shifts, g.along_axis(g.cast(part, g.INT64), axis, 5), axis)
    return columns(g.reshape(shifts, (count, *bins, classes, 1, 1, 2)), 2)


def _deformed(channels: int, shifts: tuple[int, int, int], **attrs: Any) -> Sample:
    boxes = ragged([1, 0, 2], exactly([[1.2, 0.7, 12.6, 9.4], [5, 5, 5, 5], [-6.3, -4.1, 30.9, 7.7]]))
    usual = {"no_trans": False, "spatial_scale": 0.5, "output_dim": channels, "group_size": [1, 1], "trans_std": 0.1}
    grid = {"pooled_height": 2, "pooled_width": 3, "part_size": shifts[1:], "sample_per_part": 2}
    return Sample(floats(3, channels, 6, 8), boxes, floats(3, *shifts), **usual | grid | attrs)


def _oblong(sample: Sample) -> Sample:
    """Fluid's gradient is wrong unless `part_size` is square."""
    return sample.against(partial(deformed_means, **sample.attrs))


@operator(
    "Input ROIs Trans -> TopCount Output",
    gradient="Input Output@GRAD ROIs TopCount Trans -> Input@GRAD Trans@GRAD",
    scratch="TopCount",
    samples=[
        _oblong(_deformed(4, (4, 2, 3))),
        _oblong(_deformed(12, (2, 1, 2), output_dim=2, group_size=[2, 3], sample_per_part=3)),
        _deformed(6, (2, 2, 3), output_dim=1, no_trans=True),
        _deformed(4, (4, 3, 3)),
        _deformed(12, (2, 2, 2), output_dim=2, group_size=[2, 3], sample_per_part=3),
    ],
    rejects=[
        (_deformed(4, (4, 2, 3), part_size=[2, 2]), "trans must be [regions, 2 * classes, 2, 2]"),
        (_deformed(4, (6, 2, 3)), "cannot share 4 output channels among 3 classes"),
        (_deformed(4, (2, 2, 3), group_size=[2, 2]), "needs 4 channels for each of 4 groups"),
    ],
)
def deformable_psroi_pooling(
    x: Value,
    regions: Ragged,
    shifts: Value,
    *,
    no_trans: bool,
    spatial_scale: float,
    output_dim: int,
    group_size: Ints,
    pooled_height: int,
    pooled_width: int,
    part_size: Ints,
    sample_per_part: int,
    trans_std: float,
) -> tuple[None, Value]:
    """The mean of a bin's samples that fall on the image, once it has moved by a fraction of its region's size."""
    regions, bins = placed(x, regions, None, spatial_scale), (pooled_height, pooled_width)
    require_bins(*bins)
    require_positive(group_size, 2, "group_size")
    require_positive(part_size, 2, "part_size")
    g.require(min(sample_per_part, output_dim) > 0, "sample_per_part and the number of outputs must be positive")
    count, groups = regions.values.shape[0], group_size[0] * group_size[1]
    fits = g.size_at_least(x.shape[1], output_dim * groups)
    g.require(fits, f"needs {output_dim} channels for each of {groups} groups, got {x}")
    still = g.full((1,) * 6, 0, x.dtype)
    across, down = (still, still) if no_trans else _shift_of_each_bin(g.cast(shifts, x.dtype), count, part_size, bins)
    classes = g.fixed(down.shape[3])
    g.require(output_dim % classes == 0, f"cannot share {output_dim} output channels among {classes} classes")
    shape = (count, *bins, classes, sample_per_part, sample_per_part)

    def samples(start: Value, end: Value, shift: Value, axis: int) -> tuple[Value, Value]:
        start = start * spatial_scale - 0.5
        length = g.maximum((end + 1) * spatial_scale - 0.5 - start, 0.1)
        size = length / bins[axis]
        at = _numbers(bins[axis], 1 + axis, start) * size + start + shift * trans_std * length
        at = at + _numbers(sample_per_part, 4 + axis, start) * (size / sample_per_part)
        at = g.reshape(g.broadcast(at, shape), (*shape[:4], sample_per_part**2))
        return at, (at >= -0.5) & (at + 0.5 <= x.shape[2 + axis])

    left, top, right, bottom = columns(g.reshape(round_half_away(regions.values), (count, 1, 1, 1, 1, 1, 4)))
    (ys, fits_down), (xs, fits_across) = samples(top, bottom, down, 0), samples(left, right, across, 1)
    seen = g.cast(fits_down & fits_across, x.dtype)
    shares = seen / g.maximum(g.reduce_sum(seen, [4], keep=True), 1)
    taps, weights = bilinear_taps(g.along_axis(regions.owners, 0, 5), ys, xs, shares, x.shape[2:])

    # Each class has its own run of the output channels, and each of those has a channel for every group.
    cells = (*shape[:4], 4 * sample_per_part**2)
    row, column = (g.floor_divide(g.iota(cells, 1 + axis) * group_size[axis], bins[axis]) for axis in (0, 1))
    group_of_tap = flat((g.iota(cells, 3) * group_size[0] + row) * group_size[1] + column)
    used, each = g.slice_axis(x, 1, 0, output_dim * groups), output_dim // classes
    by_class = g.move_axis(g.reshape(used, (x.shape[0], classes, each, groups, *x.shape[2:])), 1, 2)
    grouped = g.reshape(by_class, (x.shape[0], each, classes * groups, *x.shape[2:]))
    rows, taps = position_sensitive(grouped, taps, group_of_tap, classes * groups)
    return None, channels_first(taps.sums(rows, weights), (count, output_dim, *bins))


def _homography(xs: list[Value], ys: list[Value], height: int, width: int) -> list[Value]:
    """The nine entries that map a rectangle of about the quadrilateral's proportions, at most `width` wide, onto it."""
    steps = [(xs[n] - xs[n - 3], ys[n] - ys[n - 3]) for n in range(4)]
    top, right, bottom, left = (g.sqrt(dx * dx + dy * dy) for dx, dy in steps)
    rows = max(height - 1, 1)
    natural = round_half_away((top + bottom) * rows / (right + left))
    spanned = g.where(natural > 1, g.minimum(natural, max(width - 1, 1)), 1)

    (ax, bx, skew_x), (ay, by, skew_y) = ((c[1] - c[2], c[3] - c[2], c[0] - c[1] + c[2] - c[3]) for c in (xs, ys))
    determinant = ax * by - bx * ay + 1e-5
    tilt_across = (skew_x * by - bx * skew_y) / determinant / spanned
    tilt_down = (ax * skew_y - skew_x * ay) / determinant / rows

    def entries(c: list[Value]) -> list[Value]:
        along = (c[1] - c[0] + tilt_across * spanned * c[1]) / spanned
        return [along, (c[3] - c[0] + tilt_down * rows * c[3]) / rows, c[0]]

    return [*entries(xs), *entries(ys), tilt_across, tilt_down, g.full(spanned.shape, 1, spanned.dtype)]


def _within(at: Value, a: Value, b: Value) -> Value:
    return (g.minimum(a, b) - at < _ON_EDGE) & (at - g.maximum(a, b) < _ON_EDGE)


def _in_polygon(x: Value, y: Value, xs: list[Value], ys: list[Value]) -> Value:
    """On an edge, or with an odd number of edges to its right."""
    on_edge = is_odd = g.full(x.shape, False, g.BOOL)
    for x0, y0, x1, y1 in zip(xs, ys, [*xs[1:], xs[0]], [*ys[1:], ys[0]]):
        is_level = g.absolute(y1 - y0) < _ON_EDGE
        gap = (y - y0) * (x1 - x0) / (y1 - y0) + x0 - x
        is_beside = _within(y, y0, y1)
        on_edge = on_edge | (is_beside & g.where(is_level, _within(x, x0, x1), g.absolute(gap) < _ON_EDGE))
        is_odd = is_odd ^ (~is_level & is_beside & (y - g.minimum(y0, y1) >= _ON_EDGE) & (gap > _ON_EDGE))
    return on_edge | is_odd


_QUADRILATERALS = exactly([[1, 1, 12, 2, 13, 9, 2, 8], [3, 1, 7, 1, 7, 10, 3, 10], [-4, 2, 18, -3, 20, 14, 1, 9]])


@operator(
    "X ROIs -> Out Mask TransformMatrix Out2InIdx Out2InWeights",
    gradient="Out2InIdx Out2InWeights Out@GRAD ROIs X -> X@GRAD",
    scratch="Out2InIdx Out2InWeights",
    samples=[
        Sample(
            floats(3, 2, 6, 8),
            ragged([2, 0, 1], _QUADRILATERALS),
            spatial_scale=0.5,
            transformed_height=4,
            transformed_width=7,
        ),
        Sample(floats(1, 2, 12, 16), ragged([3], _QUADRILATERALS)),
    ],
    rejects=[(Sample(floats(1, 2, 6, 8), ragged([2], floats(2, 4))), "the regions must be rows of 8 floats")],
)
def roi_perspective_transform(
    x: Value, regions: Ragged, *, spatial_scale: float = 1.0, transformed_height: int = 1, transformed_width: int = 1
) -> tuple[Ragged, Value, Value, None, None]:
    """Each quadrilateral, given clockwise from its top left, made upright. What lies outside it or the image is 0."""
    regions, size = placed(x, regions, None, spatial_scale, width=8), (transformed_height, transformed_width)
    require_bins(*size)
    count = regions.values.shape[0]
    corners = columns(g.reshape(regions.values * spatial_scale, (count, 1, 1, 1, 8)), 8)
    matrix = _homography(corners[::2], corners[1::2], *size)
    row, column = _numbers(size[0], 1, matrix[0]), _numbers(size[1], 2, matrix[0])
    xs, ys, depths = (a * column + b * row + c for a, b, c in (matrix[:3], matrix[3:6], matrix[6:]))
    xs, ys = xs / depths, ys / depths

    mask = _in_polygon(xs, ys, corners[::2], corners[1::2])
    for at, length in zip((ys, xs), x.shape[2:]):
        mask = mask & _within(at + 0.5, g.as_value(0, x.dtype), g.as_value(length, x.dtype))
    taps, weights = bilinear_taps(g.along_axis(regions.owners, 0, 4), ys, xs, g.cast(mask, x.dtype), x.shape[2:])
    out = channels_first(taps.sums(channels_last(x), weights), (count, x.shape[1], *size))
    mask = g.reshape(g.cast(mask, g.INT32), (count, 1, *size))
    return regions.holding(out), mask, g.reshape(g.concat(matrix, -1), (count, 9)), None, None
