"""Windows that slide along sequences, and sequences made of an image's windows."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.values import Ragged, evenly_cut, outline
from headrace.sizes import Size, product


def _windows(x: Ragged, start: int, length: Size, fill: float = 0) -> Value:
    """[row, step, number]: for each row, `length` rows from `start` places on, with `fill` outside its sequence."""
    rows, width = x.values.shape[0], product(x.values.shape[1:])
    places = g.iota((rows, length), 0) + g.iota((rows, length), 1) + start
    first, end = (g.along_axis(g.take_rows(x.offsets, x.owners + side), 0, 2) for side in (0, 1))
    taken = g.take_rows(g.reshape(x.values, (rows, width)), g.reshape(places, (places.size,)))
    inside = g.along_axis((places >= first) & (places < end), 0, 3)
    return g.where(inside, g.reshape(taken, (rows, length, width)), fill)


@operator(
    "X Filter -> Out",
    gradient="Filter Out@GRAD X -> Filter@GRAD X@GRAD",
    samples=[
        Sample(ragged([4, 0, 1, 2], floats(7, 2)), floats(6, 4), contextLength=3, contextStart=-1),
        Sample(ragged([3, 2], floats(5, 3)), floats(6, 2), contextLength=2, contextStart=1),
        Sample(ragged([1, 5], floats(6, 1)), floats(4, 2), contextLength=4, contextStart=-3),
    ],
    rejects=[
        (Sample(ragged([3], floats(3, 2)), floats(5, 4), contextLength=3), "a row for each number in a window"),
        (Sample(ragged([3], floats(3, 2)), floats(6, 4), contextLength=3, contextStride=2), "the stride must be 1"),
    ],
)
def sequence_conv(
    x: Ragged, filters: Value, *, contextLength: int, contextStart: int = 0, contextStride: int = 1
) -> Ragged:
    g.require(contextStride == 1, f"the stride must be 1, got {contextStride}")
    g.require(contextLength > 0, f"a window must have at least one row, got {contextLength}")
    windows = _windows(x, contextStart, contextLength)
    fits = filters.rank == 2 and g.sizes_equal(filters.shape[0], product(windows.shape[1:]))
    g.require(fits, f"the filter {filters} must have a row for each number in a window of {contextLength} rows")
    return x.holding(g.matmul(g.reshape(windows, (windows.shape[0], filters.shape[0])), filters))


@operator(
    "X Filter -> Out",
    gradient="Filter Out@GRAD X -> Filter@GRAD X@GRAD",
    samples=[Sample(ragged([4, 1, 2], floats(7, 2)), floats(3, 2)), Sample(floats(2, 4, 3), floats(2, 3))],
    rejects=[
        (Sample(ragged([3], floats(3, 2)), floats(2, 3)), "a column for each"),
        (Sample(floats(3), floats(2, 3)), "needs sequences, or a tensor"),
    ],
)
def row_conv(x: Value | Ragged, filters: Value) -> Value | Ragged:
    """A weighted sum of each row and those after it. A tensor holds sequences of one length."""
    if isinstance(x, Value):
        g.require(x.rank > 1, f"needs sequences, or a tensor of [batch, time, width], got {x}")
        rows = g.reshape(x, (product(x.shape[:-1]), x.shape[-1]))
        return g.reshape(_look_ahead(evenly_cut(rows, product(x.shape[:-2]), x.shape[-2]), filters), x.shape)
    return x.holding(_look_ahead(x, filters))


def _look_ahead(x: Ragged, filters: Value) -> Value:
    fits = filters.rank == 2 and g.shapes_equal(filters.shape[1:], x.values.shape[1:])
    g.require(fits, f"the filter {filters} must have a column for each of the input's")
    return g.reduce_sum(_windows(x, 0, filters.shape[0]) * filters, [1])


@operator(
    "X -> Out",
    ignores="@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@",
    samples=[
        Sample(ragged([4, 0, 1], ints(5, 1)), win_size=3, pad_value=-1),
        Sample(ragged([2, 3], ints(5, 1, dtype="int32")), win_size=2),
    ],
    rejects=[(Sample(ragged([2], ints(2, 2)), win_size=2), "one token in each row")],
)
def sequence_enumerate(x: Ragged, *, win_size: int, pad_value: int = 0) -> Ragged:
    """The n-gram that starts at each token."""
    rows = x.values.shape[0]
    g.require(win_size > 0, f"win_size must be positive, got {win_size}")
    g.require(g.sizes_equal(x.values.size, rows), f"needs one token in each row, got {x.values}")
    return x.holding(g.reshape(_windows(x, 0, win_size, pad_value), (rows, win_size)))


@operator(
    "X Y? -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(2, 3, 4, 5), kernels=[4, 1]),
        Sample(floats(2, 2, 5, 4), kernels=[2, 3], strides=[2, 1], paddings=[1, 0, 2, 1]),
        Sample(ints(2, 1, 2, 3), exactly([[3, 4], [1, 5]]), kernels=[1, 2], out_stride=[2, 2]).against(
            lambda x, sizes: np.array([x[0, 0, 0, :2], x[0, 0, 1, :2], x[1, 0, 0, :2], x[1, 0, 0, 1:]])
        ),
    ],
    rejects=[
        (Sample(floats(2, 4, 5), kernels=[2, 2]), "[batch, channel, height, width]"),
        (Sample(floats(1, 1, 4, 5), kernels=[2]), "two positive numbers"),
        (Sample(floats(1, 1, 4, 5), exactly([[4, 9]]), kernels=[2, 2]), "does not fit its image"),
    ],
)
def im2sequence(
    x: Value,
    real_sizes: Value | None,
    *,
    kernels: Ints,
    strides: Ints = (1, 1),
    paddings: Ints = (0, 0, 0, 0),
    out_stride: Ints = (1, 1),
) -> Ragged:
    """A sequence for each image, with a row for each window. `paddings` goes top, left, bottom, right.

    Given `real_sizes`, only the windows in each image's first `real_sizes / out_stride` rows and columns count.
    """
    g.require(x.rank == 4, f"needs images of [batch, channel, height, width], got {x}")
    fits = all(len(pair) == 2 and min(pair) > 0 for pair in (kernels, strides, out_stride)) and len(paddings) == 4
    g.require(fits, "kernels, strides and out_stride take two positive numbers each, and paddings four numbers")
    windows = g.unfold(x, g.Window(kernels, strides, (1, 1)), tuple(zip(paddings[:2], paddings[2:])))
    batch, _, down, across = windows.shape[:4]
    rows = g.reshape(g.transpose(windows, (0, 2, 3, 1, 4, 5)), (batch * down * across, x.shape[1] * product(kernels)))
    if real_sizes is None:
        return evenly_cut(rows, batch, down * across)
    g.require(
        g.shapes_equal(real_sizes.shape, (batch, 2)), f"needs a height and width for each image, got {real_sizes}"
    )

    def window_counts(axis: int, most: Size) -> Value:
        size = g.cast(g.reshape(g.slice_axis(real_sizes, 1, axis, 1), (batch,)), g.INT64)
        room = g.floor_divide(size + out_stride[axis] - 1, out_stride[axis]) + sum(paddings[axis::2]) - kernels[axis]
        counts = g.floor_divide(g.maximum(room + strides[axis], 0), strides[axis])
        return g.check(counts, counts <= most, "the real size at {position} does not fit its image")

    heights, widths = window_counts(0, down), window_counts(1, across)
    out = outline(heights * widths)
    width = g.take_rows(widths, out.owners)
    places = (out.owners * down + g.floor_divide(out.positions, width)) * across + g.fmod(out.positions, width)
    return out.holding(g.take_rows(rows, places))
