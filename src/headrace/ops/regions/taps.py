"""Pooling as a list of taps, each of which carries all the channels of one pixel into one bin.

Which pixels a bin takes is worked out once, for all channels. The heavy work is then one scatter of gathered rows,
which runs along the channels and stores nothing for each tap but its two ends and its weight.
"""

import math
from dataclasses import dataclass, replace

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.reductions import Combiner
from headrace.ops.regions.batches import flat
from headrace.ops.values import outline
from headrace.sizes import Shape, Size, product

_NO_PIXEL = 2**31 - 1


def channels_last(x: Value) -> Value:
    """A row for each pixel of NCHW images, or for each bin of pooled regions. Its channels are cut into blocks."""
    channels = lanes = x.shape[1]
    if isinstance(channels, int) and channels and channels % 16 == 0:
        lanes = math.gcd(channels, 64 if channels >= 512 else 32)
    blocks = 1 if lanes == channels else channels // lanes
    return g.reshape(g.move_axis(x, 1, -1), (x.shape[0] * product(x.shape[2:]), blocks, lanes))


def channels_first(rows: Value, shape: Shape) -> Value:
    """The inverse of `channels_last`, for a result of `shape`."""
    return g.move_axis(g.reshape(rows, (shape[0], *shape[2:], shape[1])), -1, 1)


def _combine(terms: Value, targets: Value, count: Size, combiner: Combiner = "add") -> Value:
    # Taps collide, so threads can share out only the blocks. A test that is always true, but that reads a block's
    # number, keeps the compiler from joining the blocks into one run of channels for one thread.
    blocks = terms.shape[1]
    return g.scatter_rows(g.where(g.iota((1, blocks, 1), 1) < blocks, terms, 0), targets, count, combiner)


@dataclass(frozen=True)
class Taps:
    pixels: Value
    bins: Value
    count: Size
    """Of the bins."""

    def sums(self, rows: Value, weights: Value) -> Value:
        return g.with_gradient(self._sums(rows, weights), [rows, weights, self.pixels, self.bins], _sums_gradient)

    def _sums(self, rows: Value, weights: Value) -> Value:
        return _combine(g.take_rows(rows, self.pixels) * g.along_axis(weights, 0, 3), self.bins, self.count)

    def maxima(self, rows: Value) -> Value:
        """Minus infinity for a bin with no taps. The first of tied pixels gets the gradient."""
        return g.with_gradient(self._maxima(rows), [rows, self.pixels, self.bins], _maxima_gradient)

    def _maxima(self, rows: Value) -> Value:
        return _combine(g.take_rows(rows, self.pixels), self.bins, self.count, "maximum")


def _sums_gradient(cotangent: Value, rows: Value, weights: Value, pixels: Value, bins: Value) -> list[Value | None]:
    for_weights = g.reduce_sum(g.take_rows(cotangent, bins) * g.take_rows(rows, pixels), [1, 2])
    return [Taps(bins, pixels, rows.shape[0]).sums(cotangent, weights), for_weights, None, None]


def _maxima_gradient(cotangent: Value, rows: Value, pixels: Value, bins: Value) -> list[Value | None]:
    count, numbers = cotangent.shape[0], g.along_axis(g.cast(pixels, g.INT32), 0, 3)
    is_largest = g.equal(g.take_rows(rows, pixels), g.take_rows(Taps(pixels, bins, count)._maxima(rows), bins))
    winners = _combine(g.where(is_largest, numbers, _NO_PIXEL), bins, count, "minimum")
    passed = g.where(g.equal(g.take_rows(winners, bins), numbers), g.take_rows(cotangent, bins), 0)
    return [_combine(passed, pixels, rows.shape[0]), None, None]


def _pair_up(
    region: int,
    images: Array,
    starts: Array,
    down: Array,
    across: Array,
    row_spans: Array,
    column_spans: Array,
    pixels: Array,
    bins: Array,
    down_cells: Array,
    across_cells: Array,
) -> None:
    bin_rows, height, bin_columns, width = down.shape[1], down.shape[2], across.shape[1], across.shape[2]
    tap = starts[region]
    for i in range(bin_rows):
        for j in range(bin_columns):
            for y in range(row_spans[region, i, 0], row_spans[region, i, 1]):
                for x in range(column_spans[region, j, 0], column_spans[region, j, 1] if down[region, i, y] else 0):
                    if across[region, j, x]:
                        pixels[tap] = (images[region] * height + y) * width + x
                        bins[tap] = (region * bin_rows + i) * bin_columns + j
                        down_cells[tap] = (region * bin_rows + i) * height + y
                        across_cells[tap] = (region * bin_columns + j) * width + x
                        tap += 1


def _spans(marks: Value) -> Value:
    """For each bin, where its marks begin and end."""
    stop = g.reduce_max(g.where(marks, g.iota(marks.shape, 2) + 1, 0), [2], keep=True)
    return g.concat([g.first_true(marks, 2, keep=True), stop], 2)


def grid_taps(images: Value, down: Value, across: Value) -> tuple[Taps, Value]:
    """The taps of bins that lie in a grid, and their weights.

    `down[region, i, y]` is the weight of the pixels' row y in the bins' row i, and `across` is the same for columns.
    `images` gives the image of each region.
    """
    marks = [~g.equal(each, 0) for each in (down, across)]
    rows, columns = (g.reduce_sum(g.cast(each, g.INT64), [1, 2]) for each in marks)
    taps = outline(rows * columns)
    inputs, outputs = [images, taps.offsets, *marks, *map(_spans, marks)], [(taps.values.shape, g.INT64)] * 4
    pixels, bins, *cells = g.routine(_pair_up, inputs, outputs, items=taps.count, work=64 * taps.values.size)
    weights = g.take_rows(flat(down), cells[0]) * g.take_rows(flat(across), cells[1])
    return Taps(pixels, bins, down.shape[0] * down.shape[1] * across.shape[1]), weights


def bilinear_taps(images: Value, y: Value, x: Value, weights: Value, extent: Shape) -> tuple[Taps, Value]:
    """The four taps of each point, and their weights. Points outside the image move to its edge.

    The arguments broadcast to one shape, whose last axis runs over the points of one bin.
    """

    def neighbours(at: Value, size: Size, axis: int) -> tuple[Value, Value]:
        at = g.where(at > 0, g.where(at < size - 1, at, size - 1), 0)
        at, is_next = g.reshape(at, (*at.shape, 1, 1)), g.iota((2, 1) if axis == 0 else (1, 2), axis)
        before = g.floor(at)
        shares = g.where(is_next > 0, at - before, 1 - (at - before))
        return g.minimum(g.cast(before, g.INT64) + is_next, size - 1), shares

    (rows, row_shares), (columns, column_shares) = neighbours(y, extent[0], 0), neighbours(x, extent[1], 1)
    weights = g.reshape(weights, (*weights.shape, 1, 1)) * row_shares * column_shares
    pixels = (g.reshape(images, (*images.shape, 1, 1)) * extent[0] + rows) * extent[1] + columns
    count = product(weights.shape[:-3])
    bins = g.iota((count, product(weights.shape[-3:])), 0)
    return Taps(flat(g.broadcast(pixels, weights.shape)), flat(bins), count), flat(weights)


def position_sensitive(x: Value, taps: Taps, groups: Value, count: int) -> tuple[Value, Taps]:
    """Rows and taps for images whose axis 2 has `count` groups of channels, where `groups` gives each tap's."""
    return channels_last(g.move_axis(x, 2, -1)), replace(taps, pixels=taps.pixels * count + groups)
