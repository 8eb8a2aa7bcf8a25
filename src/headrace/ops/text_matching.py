"""Operators on pairs of texts. Each pair has images with a row for each word of one and a column for each of the other.

The images lie flat in one column, a sequence for each pair, and channel after channel within it.
"""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.cells import matrix_size, shaped
from headrace.ops.define import operator
from headrace.ops.many_classes import chosen_rows
from headrace.ops.samples import Sample, floats, ragged
from headrace.ops.values import Ragged, outline
from headrace.sizes import largest

_ROWS, _COLUMNS = ragged([3, 2], floats(5, 4)), ragged([2, 4], floats(6, 4))
_IMAGES = ragged([12, 16], floats(28, 1))


def _sides(rows: Ragged, columns: Ragged) -> tuple[Value, Value]:
    g.require(g.sizes_equal(rows.count, columns.count), f"cannot pair {rows.count} sequences with {columns.count}")
    return rows.lengths, g.reshape(columns.lengths, [rows.count])


def _divided(numbers: Value, divisor: Value) -> tuple[Value, Value]:
    quotient = g.floor_divide(numbers, divisor)
    return quotient, numbers - quotient * divisor


def _by_channel(places: Ragged, channels: Value) -> Ragged:
    """Flat images, from a row of `channels` for each of their places."""
    width = channels.shape[1]
    flat = outline(places.lengths * width, channels.size)
    channel, place = _divided(flat.positions, g.take_rows(places.lengths, flat.owners))
    sources = (g.take_rows(places.starts, flat.owners) + place) * width + channel
    return flat.holding(g.take_rows(g.reshape(channels, (channels.size, 1)), sources))


def _image_starts(x: Ragged, channels: int, heights: Value, widths: Value) -> Value:
    fits = channels > 0 and g.sizes_equal(x.count, heights.shape[0]) and g.sizes_equal(x.values.size, x.values.shape[0])
    g.require(fits, f"needs a column with a sequence for each of {heights.shape[0]} pairs, got {x.values}")
    is_whole = g.equal(x.lengths, heights * widths * channels)
    return g.check(x.starts, is_whole, "the sequence at {position} does not hold channels * rows * columns numbers")


def _elements(x: Ragged, positions: Value) -> Value:
    return chosen_rows(g.reshape(x.values, [x.values.size]), positions)


@operator(
    "X Y W -> Out Tmp",
    gradient="Out@GRAD Tmp W X Y -> W@GRAD X@GRAD Y@GRAD",
    samples=[Sample(_ROWS, _COLUMNS, floats(4, 3, 4), dim_t=3)],
    rejects=[(Sample(_ROWS, _COLUMNS, floats(4, 3, 4), dim_t=2), "W must have the shape [4, 2, 4]")],
)
def match_matrix_tensor(x: Ragged, y: Ragged, weights: Value, *, dim_t: int = 1) -> tuple[Ragged, Value]:
    """Each channel holds `x @ weights[:, channel] @ y` for each two words. Tmp is the first of those products."""
    weights = shaped(weights, "W", matrix_size(x.values, "X", 1), dim_t, matrix_size(y.values, "Y", 1))
    projected, (heights, widths) = g.contract("ri,itj->rtj", x.values, weights), _sides(x, y)
    places = outline(heights * widths)
    row, column = _divided(places.positions, g.take_rows(widths, places.owners))
    left = g.take_rows(projected, g.take_rows(x.starts, places.owners) + row)
    right = g.take_rows(y.values, g.take_rows(y.starts, places.owners) + column)
    scores = g.reduce_sum(left * g.reshape(right, g.resized(left.shape, 1, 1)), [2])
    return _by_channel(places, scores), g.reshape(projected, (projected.size, 1))


_WINDOW = {"InputChannel": 2, "OutputChannel": 3, "KernelH": 3, "KernelW": 2}


@operator(
    "X ROW COLUMN W -> Out Col",
    gradient="COLUMN Col Out Out@GRAD ROW W X -> W@GRAD X@GRAD",
    samples=[
        Sample(_IMAGES, _ROWS, _COLUMNS, floats(3, 12), StrideH=2, **_WINDOW),
        Sample(_IMAGES, _ROWS, _COLUMNS, floats(3, 12), StrideW=3, **_WINDOW),
    ],
    rejects=[(Sample(_IMAGES, _ROWS, _ROWS, floats(3, 12), **_WINDOW), "the sequence at [0] does not hold")],
)
def var_conv_2d(
    x: Ragged,
    rows: Ragged,
    columns: Ragged,
    filters: Value,
    *,
    InputChannel: int = 1,
    OutputChannel: int = 1,
    StrideH: int = 1,
    StrideW: int = 1,
    KernelH: int = 1,
    KernelW: int = 1,
) -> tuple[Ragged, Ragged]:
    """A convolution whose windows are centred, among zeros. Col holds those windows."""
    g.require(min(StrideH, StrideW, KernelH, KernelW) > 0, "the strides and the filter's sides must be positive")
    heights, widths = _sides(rows, columns)
    starts, taps = _image_starts(x, InputChannel, heights, widths), InputChannel * KernelH * KernelW
    across = g.floor_divide(widths + (StrideW - 1), StrideW)
    places = outline(g.floor_divide(heights + (StrideH - 1), StrideH) * across)
    own = [g.take_rows(each, places.owners) for each in (starts, heights, widths)]
    centres = _divided(places.positions, g.take_rows(across, places.owners))
    start, height, width, row, column = (g.along_axis(each, 0, 4) for each in (*own, *centres))
    channel, down, right = (g.iota((InputChannel, KernelH, KernelW), axis) for axis in range(3))
    row, column = row * StrideH + down - KernelH // 2, column * StrideW + right - KernelW // 2
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    windows = g.where(inside, _elements(x, start + (channel * height + row) * width + column), 0)
    windows = g.reshape(windows, (windows.shape[0], taps))
    out = g.contract("pk,ok->po", windows, shaped(filters, "W", OutputChannel, taps))
    return _by_channel(places, out), _by_channel(places, windows)


@operator(
    "X ROW COLUMN -> Out pos",
    gradient="COLUMN Out@GRAD ROW X pos -> X@GRAD",
    samples=[Sample(_IMAGES, _ROWS, _COLUMNS, topks=each, channel_num=2) for each in ([1, 3], [5])],
    rejects=[(Sample(_IMAGES, _ROWS, _COLUMNS, topks=[0], channel_num=2), "positive")],
)
def sequence_topk_avg_pooling(
    x: Ragged, rows: Ragged, columns: Ragged, *, topks: Ints, channel_num: int
) -> tuple[Ragged, Value]:
    """For each row, channel and k, the sum of the k largest over k; and their columns, or -1 past the last."""
    g.require(min(topks, default=0) > 0, f"topks must be positive numbers, got {list(topks)}")
    (heights, widths), most = _sides(rows, columns), max(topks)
    own = [g.take_rows(each, rows.owners) for each in (_image_starts(x, channel_num, heights, widths), heights, widths)]
    start, height, width, row = (g.along_axis(each, 0, 3) for each in (*own, rows.positions))
    padded = (channel_num, largest(g.measure(g.maximum(g.reduce_max(widths), 0)), most))
    values = _elements(x, start + (g.iota(padded, 0) * height + row) * width + g.iota(padded, 1))
    best = g.arg_top(g.where(g.iota(padded, 1) < width, values, float("-inf")), most)
    top = g.where(best < width, g.gather(values, best, 2), 0)
    means = g.concat([g.reduce_sum(g.slice_axis(top, 2, 0, k), [2], keep=True) / k for k in topks], 2)
    found = g.reshape(g.cast(g.where(best < width, best, -1), g.INT32), [best.size])
    return rows.holding(g.reshape(means, (means.shape[0], channel_num * len(topks)))), found
