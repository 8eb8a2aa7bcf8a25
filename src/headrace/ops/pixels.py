"""Moving the elements of images between channels, places and frames."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints, Long
from headrace.ops.define import operator
from headrace.ops.images import channels_first, explicit_padding
from headrace.ops.samples import Sample, exactly, floats
from headrace.sizes import Size, product


def _divided(size: Size, parts: int, noun: str) -> Size:
    g.require(parts > 0 and g.sizes_equal(size % parts, 0), f"{size} {noun} do not divide by {parts}")
    return size // parts


@operator(
    "X -> Out",
    gradient="Out@GRAD -> X@GRAD",
    samples=[
        Sample(floats(6, 5, 2, 3), seg_num=3),
        Sample(floats(4, 10, 1, 2), seg_num=2, shift_ratio=0.35),
        Sample(floats(2, 3, 1, 2), seg_num=1, shift_ratio=0.2),
    ],
    rejects=[
        (Sample(floats(5, 4, 2, 2), seg_num=3), "5 frames do not divide by 3"),
        (Sample(floats(6, 4, 2, 2), seg_num=3, shift_ratio=0.6), "from 0 to 0.5"),
    ],
)
def temporal_shift(x: Value, *, seg_num: int, shift_ratio: float = 0.25) -> Value:
    """In clips of `seg_num` frames, the first channels come from the frame before and the next from the one after."""
    g.require(0 <= shift_ratio <= 0.5, f"shift_ratio must be from 0 to 0.5, got {shift_ratio:g}")
    frames, channels, height, width = channels_first(x, "NCHW").shape
    clips = g.reshape(x, (_divided(frames, seg_num, "frames"), seg_num, channels, height, width))
    delayed, moved = (int(np.float32(times * g.fixed(channels) * shift_ratio)) for times in (1, 2))
    padded = g.pad(clips, [(1, 1), (0, 0), (0, 0), (0, 0)])
    parts = g.split(padded, [delayed, moved - delayed, channels - moved], 2)
    shifted = [g.slice_axis(part, 1, start, seg_num) for part, start in zip(parts, (0, 2, 1))]
    return g.reshape(g.concat(shifted, 2), x.shape)


@operator(
    "X -> Out",
    gradient="Out@GRAD -> X@GRAD",
    lod_from="",
    samples=[Sample(floats(2, 8, 3, 2), upscale_factor=2), Sample(floats(1, 9, 1, 2), upscale_factor=3)],
    rejects=[(Sample(floats(2, 6, 3, 2), upscale_factor=2), "6 channels do not divide by 4")],
)
def pixel_shuffle(x: Value, *, upscale_factor: int = 1) -> Value:
    """Each run of `upscale_factor ** 2` channels becomes a square of places."""
    (batch, channels, height, width), side = channels_first(x, "NCHW").shape, upscale_factor
    channels = _divided(channels, side * abs(side), "channels")
    squares = g.transpose(g.reshape(x, (batch, channels, side, side, height, width)), [0, 1, 4, 2, 5, 3])
    return g.reshape(squares, (batch, channels, height * side, width * side))


@pixel_shuffle.gradient
def _pixel_shuffle_grad(d_out: Value, *, upscale_factor: int = 1) -> Value:
    (batch, channels, height, width), side = d_out.shape, upscale_factor
    squares = g.reshape(d_out, (batch, channels, height // side, side, width // side, side))
    return g.reshape(g.transpose(squares, [0, 1, 3, 5, 2, 4]), (batch, channels * side**2, *squares.shape[2::2]))


@operator(
    "X -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[Sample(floats(2, 8, 4, 6)), Sample(floats(1, 9, 3, 6), blocksize=3)],
    rejects=[
        (Sample(floats(2, 3, 4, 6)), "3 channels do not divide by 4"),
        (Sample(floats(2, 4, 3, 6)), "3 rows do not divide by 2"),
    ],
)
def space_to_depth(x: Value, *, blocksize: Long = 2) -> Value:
    """Darknet's "reorg": it moves channels into places, and then only reshapes the result to have more channels."""
    (batch, channels, height, width), side = channels_first(x, "NCHW").shape, blocksize
    shape = (batch, channels * side**2, _divided(height, side, "rows"), _divided(width, side, "columns"))
    planes = g.reshape(x, (batch, side, side, _divided(channels, side**2, "channels"), height, width))
    return g.reshape(g.transpose(planes, [0, 3, 4, 1, 5, 2]), shape)


@operator(
    "X -> Out",
    gradient="Out@GRAD -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 6, 2, 3), group=2).against(lambda x: x[:, [0, 3, 1, 4, 2, 5]]),
        Sample(floats(2, 9, 1, 2), group=3),  # Fluid's gradient is right only for a square of channels
    ],
    rejects=[(Sample(floats(2, 6, 2, 3), group=4), "6 channels do not divide by 4")],
)
def shuffle_channel(x: Value, *, group: int = 1) -> Value:
    """Takes one channel from each group in turn."""
    batch, channels, *places = channels_first(x, "NCHW").shape
    groups = g.reshape(x, (batch, group, _divided(channels, group, "channels"), *places))
    return g.reshape(g.move_axis(groups, 1, 2), x.shape)


def _rivals(x: Value, groups: int, axis: int) -> tuple[Value, int]:
    """With the channels that compete on an axis of their own, and that axis."""
    axis = g.axis_of(channels_first(x, "NCHW"), axis)
    winners = _divided(x.shape[axis], groups, "channels")
    return g.reshape(x, (*x.shape[:axis], winners, groups, *x.shape[axis + 1 :])), axis + 1


@operator(
    "X -> Out",
    gradient="Out Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 6, 2, 3), groups=3),
        Sample(floats(2, 2, 3, 4), groups=2, axis=3),
        Sample(exactly([[[[1, 0]], [[1, 2]]]]), groups=2),
    ],
    rejects=[(Sample(floats(2, 6, 2, 3), groups=4), "6 channels do not divide by 4")],
)
def maxout(x: Value, *, groups: int, axis: int = 1) -> Value:
    """The largest of each run of `groups` channels."""
    rivals, within = _rivals(x, groups, axis)
    return g.reduce_max(rivals, [within])


@maxout.gradient
def _maxout_grad(out: Value, d_out: Value, x: Value, *, groups: int, axis: int = 1) -> Value:
    """Only the first of equal maxima gets the gradient."""
    rivals, within = _rivals(x, groups, axis)
    kept = g.resized(rivals.shape, within, 1)
    winner = g.first_true(g.equal(rivals, g.reshape(out, kept)), within, keep=True)
    return g.reshape(g.where(g.equal(g.iota(rivals.shape, within), winner), g.reshape(d_out, kept), 0), x.shape)


_PLAIN = {"strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1]}


@operator(
    "X -> Y",
    gradient="X Y@GRAD -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 3, 5, 6), kernel_sizes=[2, 3], strides=[2, 1], paddings=[1, 0, 2, 1], dilations=[1, 2]),
        Sample(floats(1, 2, 3, 3), kernel_sizes=[2, 2], **_PLAIN),
    ],
    rejects=[(Sample(floats(1, 2, 3, 3), kernel_sizes=[4, 2], **_PLAIN), "does not fit")],
)
def unfold(x: Value, *, kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints) -> Value:
    """A column for each place of the window. The paddings are top, left, bottom and right."""
    g.require(len(paddings) == 4 and len(kernel_sizes) == 2, "needs 4 paddings and 2 kernel sizes")
    padding = explicit_padding(paddings[::2] + paddings[1::2])
    windows = g.unfold(channels_first(x, "NCHW"), g.Window(kernel_sizes, strides, dilations), padding)
    columns = g.transpose(windows, [0, 1, 4, 5, 2, 3])
    return g.reshape(columns, (x.shape[0], product(columns.shape[1:4]), product(columns.shape[4:])))
