"""Pooling each region of an image into a grid of bins. The operators differ only in how a bin weighs the pixels.

Gradients are written by hand: a derived one would trace on stand-ins for the regions, from which taps are measured.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.facts import current_facts
from headrace.ops.define import operator
from headrace.ops.detection.boxes import columns
from headrace.ops.regions.batches import flat, per_image, table_of
from headrace.ops.regions.references import precise_means
from headrace.ops.regions.taps import channels_first, channels_last, grid_taps, position_sensitive
from headrace.ops.retracing import gradients_through
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.unary import round_half_away
from headrace.ops.values import Ragged, Saved, item_at, offsets_from, one_each
from headrace.sizes import Size

_FARTHEST = 2.0**31


def placed(x: Value, regions: Value | Ragged, offsets: Value | None, scale: float, width: int = 4) -> Ragged:
    """The regions in the dtype of `x`, as a sequence for each of its images. `offsets` take the place of their own."""
    g.require(x.rank == 4 and x.dtype.kind == "f", f"needs a batch of images of floats in NCHW, got {x}")
    g.require(all(g.size_at_least(size, 1) for size in x.shape[2:]), f"cannot pool the empty images {x}")
    g.require(scale > 0, f"spatial_scale must be positive, got {scale}")
    boxes = g.cast(table_of(regions.values if isinstance(regions, Ragged) else regions, width, "regions"), x.dtype)
    message = "the coordinate {value} at {position} is not finite, or is far too large"
    boxes, images = g.check(boxes, g.absolute(boxes * scale) < _FARTHEST, message), x.shape[0]
    if offsets is not None:
        fits = offsets.dtype.kind in "iu" and g.sizes_equal(offsets.size, images + 1)
        g.require(fits, f"needs {images + 1} integer offsets for the regions of {images} images, got {offsets}")
        return Ragged(boxes, (_checked(g.cast(g.reshape(offsets, (images + 1,)), g.INT64), boxes.shape[0]),))
    if isinstance(regions, Ragged):
        return per_image(regions.holding(boxes), images, "regions")
    hint = "declare them with lod_level=1, and feed a LoDTensor with a sequence for each image"
    g.require(current_facts().example is None, "needs to know the image of each region", hint)
    return Ragged(boxes, (g.iota([images + 1], 0),))  # while a Program is built, a declared depth is only a hint


def _checked(offsets: Value, rows: Size) -> Value:
    before = g.slice_axis(g.pad(offsets, [(1, 0)]), 0, 0, offsets.shape[0])
    ends_fit = g.equal(item_at(offsets, 0), 0) & g.equal(item_at(offsets, offsets.shape[0] - 1), rows)
    return g.check(offsets, ends_fit & (offsets >= before), "the images must share out all {0} regions in order", rows)


def require_bins(*counts: int) -> None:
    g.require(min(counts) > 0, f"the pooled height and width must be positive, got {list(counts)}")


def _weights(
    x: Value, boxes: Value, bins: tuple[int, int], weigh: Callable[[Value, Value, Value, Value], Value]
) -> list[Value]:
    """The weights down and across. `weigh(start, end, bin numbers, pixel numbers)` broadcasts its four arguments."""
    require_bins(*bins)
    left, top, right, bottom = columns(g.reshape(boxes, (boxes.shape[0], 1, 1, 4)))
    return [
        weigh(start, end, g.cast(g.iota((count, 1), 0), x.dtype), g.cast(g.iota((size,), 0), x.dtype))
        for start, end, count, size in zip((top, left), (bottom, right), bins, x.shape[2:])
    ]


def _weighted_sums(x: Value, regions: Ragged, down: Value, across: Value) -> Value:
    taps, weights = grid_taps(regions.owners, down, across)
    shape = (down.shape[0], x.shape[1], down.shape[1], across.shape[1])
    return channels_first(taps.sums(channels_last(x), weights), shape)


_BOXES = exactly([[1.2, 0.7, 12.6, 9.4], [5, 5, 5, 5], [-6.3, -4.1, 30.9, 7.7], [8.4, 3.3, 2.1, 1], [40, 40, 50, 44]])
_GRID: dict[str, Any] = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.5}
_REGIONS = ragged([2, 0, 3], _BOXES)
_OFFSETS = exactly([0, 2, 2, 5], "int64")
_REJECTS = [
    (Sample(floats(3, 2, 6, 8), _BOXES), "needs to know the image of each region"),
    (Sample(floats(2, 2, 6, 8), _REGIONS), "needs a sequence of regions for each of 2 images, got 3"),
    (Sample(floats(1, 2, 6, 8), ragged([2], floats(2, 5))), "the regions must be rows of 4 floats"),
    (Sample(floats(1, 2, 6, 8), ragged([1], exactly([[0, 0, float("nan"), 1]]))), "nan at [0, 2] is not finite"),
    (Sample(floats(3, 2, 6), _REGIONS), "needs a batch of images"),
    (Sample(floats(3, 2, 6, 8), _REGIONS, pooled_width=0), "must be positive, got [1, 0]"),
    (Sample(floats(3, 2, 6, 8), _REGIONS, spatial_scale=0), "spatial_scale must be positive"),
]
_BAD_OFFSETS = [
    (Sample(floats(3, 2, 6, 8), _BOXES, exactly([0, 3, 2, 5], "int64")), "must share out all 5 regions in order"),
    (Sample(floats(3, 2, 6, 8), _BOXES, exactly([2, 2, 5], "int64")), "needs 4 integer offsets"),
]


@operator(
    "X ROIs RoisLod? -> Out Argmax",
    gradient="Argmax Out@GRAD ROIs RoisLod? X -> X@GRAD",
    scratch="Argmax",
    samples=[
        Sample(floats(3, 48, 3, 4), _REGIONS, **_GRID | {"spatial_scale": 0.25}),
        Sample(floats(3, 2, 6, 8), _BOXES, _OFFSETS, **_GRID),
        Sample(exactly([[[[1] * 5] * 4]]), ragged([1], exactly([[0, 0, 4, 3]])), pooled_height=3, pooled_width=2),
    ],
    rejects=_REJECTS + _BAD_OFFSETS,
)
def roi_pool(
    x: Value,
    regions: Value | Ragged,
    offsets: Value | None,
    *,
    spatial_scale: float = 1.0,
    pooled_height: int = 1,
    pooled_width: int = 1,
) -> tuple[Value, None]:
    """The largest of the whole pixels that a bin touches, or 0 if it touches none."""

    def touched(start: Value, end: Value, bins: Value, pixels: Value) -> Value:
        size = g.maximum(end - start + 1, 1) / bins.shape[0]
        return g.cast((pixels - start >= g.floor(bins * size)) & (pixels - start < (bins + 1) * size), x.dtype)

    regions = placed(x, regions, offsets, spatial_scale)
    down, across = _weights(x, round_half_away(regions.values * spatial_scale), (pooled_height, pooled_width), touched)
    taps, _ = grid_taps(regions.owners, down, across)
    count = down.shape[0]
    maxima = channels_first(taps.maxima(channels_last(x)), (count, x.shape[1], pooled_height, pooled_width))
    has_rows = g.reshape(g.reduce_max(down, [2]), (count, 1, pooled_height, 1)) > 0
    has_columns = g.reshape(g.reduce_max(across, [2]), (count, 1, 1, pooled_width)) > 0
    return g.where(has_rows & has_columns, maxima, 0), None


@roi_pool.gradient
def _roi_pool_gradient(
    _: Saved, cotangent: Value, regions: Value | Ragged, offsets: Value | None, x: Value, *, spatial_scale: float = 1.0
) -> Value:
    attrs = {"spatial_scale": spatial_scale, **_bins_of(cotangent)}
    return gradients_through(lambda x: roi_pool(x, regions, offsets, **attrs)[0], cotangent, x)[0]


def _bins_of(pooled: Value) -> dict[str, int]:
    return {"pooled_height": g.fixed(pooled.shape[2]), "pooled_width": g.fixed(pooled.shape[3])}


def _share_out_samples(region: int, starts: Array, sizes: Array, counts: Array, weights: Array) -> None:
    """Along one axis, each sample of a bin goes to its two neighbours. Only those near the image are visited."""
    length, count = weights.shape[2], counts[region]
    step = sizes[region] / count
    for place in range(weights.shape[1]):
        start = starts[region] + place * sizes[region]
        for sample in range(int(max((-1 - start) / step - 1, 0)), int(min((length - start) / step + 1, count))):
            at = start + (sample + 0.5) * step
            if -1 <= at <= length:
                at = min(max(at, 0), length - 1)
                before = int(at)
                weights[region, place, before] += (1 - (at - before)) / count
                weights[region, place, min(before + 1, length - 1)] += (at - before) / count


@operator(
    "X ROIs RoisLod? -> Out",
    gradient="Out@GRAD ROIs RoisLod? X -> X@GRAD",
    samples=[
        Sample(floats(3, 48, 3, 4), _REGIONS, **_GRID | {"spatial_scale": 0.25}),
        Sample(floats(3, 2, 6, 8), _REGIONS, **_GRID, sampling_ratio=2),
        Sample(floats(3, 2, 6, 8), _BOXES, _OFFSETS, **_GRID, sampling_ratio=0),
    ],
    rejects=_REJECTS + _BAD_OFFSETS,
)
def roi_align(
    x: Value,
    regions: Value | Ragged,
    offsets: Value | None,
    *,
    spatial_scale: float = 1.0,
    pooled_height: int = 1,
    pooled_width: int = 1,
    sampling_ratio: int = -1,
) -> Value:
    """The mean of a bin's interpolated samples: `sampling_ratio` each way, or else about one for each pixel."""

    def sampled(start: Value, end: Value, bins: Value, pixels: Value) -> Value:
        size = flat(g.maximum(end - start, 1) / bins.shape[0])
        counts = g.full(size.shape, sampling_ratio, x.dtype) if sampling_ratio > 0 else -g.floor(-size)
        table = (size.size, bins.size, pixels.size), x.dtype
        work = 256 * size.size * bins.size
        return g.routine(_share_out_samples, [flat(start), size, counts], [table], items=size.size, work=work)[0]

    regions = placed(x, regions, offsets, spatial_scale)
    bins = pooled_height, pooled_width
    return _weighted_sums(x, regions, *_weights(x, regions.values * spatial_scale, bins, sampled))


@roi_align.gradient
def _roi_align_gradient(
    cotangent: Value,
    regions: Value | Ragged,
    offsets: Value | None,
    x: Value,
    *,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Value:
    attrs = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio, **_bins_of(cotangent)}
    return gradients_through(lambda x: roi_align(x, regions, offsets, **attrs), cotangent, x)[0]


def _area_under_tent(end: Value) -> Value:
    """The integral from 0 to `end` of the weight that interpolation gives a pixel at 0."""
    end = g.maximum(g.minimum(end, 1), -1)
    return end - end * g.absolute(end) / 2


_COUNTS, _PRECISE = exactly([5, 0, 7], "int64"), partial(precise_means, **_GRID)
_WITH_AREA = exactly([*_BOXES[::2], [0.7, 4.3, 2.1, 6.6], [9.2, 0.5, 14.4, 2.1]])


@operator(
    "X ROIs BatchRoINums? -> Out",
    gradient="BatchRoINums? Out Out@GRAD ROIs X -> ROIs@GRAD X@GRAD",
    samples=[
        Sample(floats(3, 2, 6, 8), _REGIONS, **_GRID).against(_PRECISE),
        Sample(floats(3, 2, 6, 8), floats(12, 4, low=-2, high=16), _COUNTS, **_GRID).against(_PRECISE),
        Sample(floats(3, 2, 6, 8), ragged([2, 0, 3], _WITH_AREA), **_GRID),
        Sample(floats(3, 2, 6, 8), _WITH_AREA, exactly([1, 0, 4], "int64"), **_GRID),
    ],
    rejects=[*_REJECTS, (Sample(floats(2, 2, 6, 8), _BOXES, exactly([2, 2], "int64")), "must share out all 5 regions")],
)
def prroi_pool(
    x: Value,
    regions: Value | Ragged,
    counts: Value | None,
    *,
    spatial_scale: float = 1.0,
    pooled_height: int = 1,
    pooled_width: int = 1,
) -> Value:
    """The exact mean of the interpolated image over a bin, which is smooth in the region's corners too."""

    def integrated(start: Value, end: Value, bins: Value, pixels: Value) -> Value:
        size = (end - start) / bins.shape[0]
        near = start + bins * size - pixels
        return g.where(size > 0, _area_under_tent(near + size) - _area_under_tent(near), 0) / g.where(size > 0, size, 1)

    offsets = None if counts is None else offsets_from(one_each(counts, x.shape[0], "count of regions"))
    regions = placed(x, regions, offsets, spatial_scale)
    bins = pooled_height, pooled_width
    return _weighted_sums(x, regions, *_weights(x, regions.values * spatial_scale, bins, integrated))


@prroi_pool.gradient
def _prroi_pool_gradient(
    counts: Value | None, _: Value, cotangent: Value, regions: Value | Ragged, x: Value, *, spatial_scale: float = 1.0
) -> list[Value]:
    def pool(boxes: Value, x: Value) -> Value:
        cut = regions.holding(boxes) if isinstance(regions, Ragged) else boxes
        pooled: Value = prroi_pool(x, cut, counts, spatial_scale=spatial_scale, **_bins_of(cotangent))
        return pooled

    return gradients_through(pool, cotangent, regions.values if isinstance(regions, Ragged) else regions, x)


@operator(
    "X ROIs -> Out",
    gradient="Out@GRAD ROIs X -> X@GRAD",
    samples=[Sample(floats(3, 12, 6, 8), _REGIONS, output_channels=2, **_GRID)],
    rejects=[
        (Sample(floats(3, 10, 6, 8), _REGIONS, output_channels=2, **_GRID), "needs 2 channels for each of 6 bins")
    ],
)
def psroi_pool(
    x: Value,
    regions: Ragged,
    *,
    output_channels: int,
    spatial_scale: float = 1.0,
    pooled_height: int = 1,
    pooled_width: int = 1,
) -> Value:
    """The mean of the whole pixels that a bin touches, in channels that are that bin's own."""

    def averaged(start: Value, end: Value, bins: Value, pixels: Value) -> Value:
        start, end = start * spatial_scale, (end + 1) * spatial_scale
        size = g.maximum(end - start, 0.1) / bins.shape[0]
        inside = g.cast((pixels >= g.floor(bins * size + start)) & (pixels < (bins + 1) * size + start), x.dtype)
        return inside / g.maximum(g.reduce_sum(inside, [2], keep=True), 1)

    regions, bins = placed(x, regions, None, spatial_scale), pooled_height * pooled_width
    down, across = _weights(x, round_half_away(regions.values), (pooled_height, pooled_width), averaged)
    fits = g.sizes_equal(x.shape[1], output_channels * bins)
    g.require(fits, f"needs {output_channels} channels for each of {bins} bins, got {x}")
    taps, weights = grid_taps(regions.owners, down, across)
    grouped = g.reshape(x, (x.shape[0], output_channels, bins, *x.shape[2:]))
    rows, taps = position_sensitive(grouped, taps, g.fmod(taps.bins, bins), bins)
    return channels_first(taps.sums(rows, weights), (down.shape[0], output_channels, pooled_height, pooled_width))


@psroi_pool.gradient
def _psroi_pool_gradient(
    cotangent: Value, regions: Ragged, x: Value, *, output_channels: int, spatial_scale: float = 1.0
) -> Value:
    attrs = {"output_channels": output_channels, "spatial_scale": spatial_scale, **_bins_of(cotangent)}
    return gradients_through(lambda x: psroi_pool(x, regions, **attrs), cotangent, x)[0]
