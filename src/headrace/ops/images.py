"""What the operators on images share: where the channels are, and how much padding goes round."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.windows import Padding
from headrace.ops.attributes import Ints
from headrace.sizes import Size, ceil_div, largest

_CHANNEL_AXES = {"NCHW": 1, "ANYLAYOUT": 1, "NHWC": -1}


def channel_axis(x: Value, layout: str) -> int:
    g.require(layout.upper() in _CHANNEL_AXES, f"the layout must be NCHW or NHWC, got {layout!r}")
    return g.axis_of(x, _CHANNEL_AXES[layout.upper()])


def channels_first(x: Value, layout: str) -> Value:
    """A batch of images in `layout`, as NCHW."""
    g.require(x.rank == 4, f"needs a batch of images with 4 axes, got {x}")
    return g.move_axis(x, channel_axis(x, layout), 1)


def in_layout(x: Value, layout: str) -> Value:
    """The inverse of `channels_first`."""
    return g.move_axis(x, 1, channel_axis(x, layout))


def explicit_padding(paddings: Ints) -> list[tuple[int, int]]:
    """(before, after) for height and width, from one number for each or from all four."""
    g.require(len(paddings) in (2, 4), f"paddings must hold 2 or 4 numbers, got {list(paddings)}")
    g.require(min(paddings) >= 0, f"paddings must not be negative, got {list(paddings)}")
    return list(zip(paddings, paddings) if len(paddings) == 2 else zip(paddings[::2], paddings[1::2]))


def window_padding(x: Value, sizes: Sequence[Size], strides: Ints, paddings: Ints, algorithm: str) -> Padding:
    """The padding of NCHW images for a window of `sizes`. SAME puts an odd row or column at the end."""
    g.require(len(strides) == 2 and min(strides) > 0, f"strides must be 2 positive numbers, got {list(strides)}")
    if algorithm == "EXPLICIT":
        return explicit_padding(paddings)
    if algorithm == "VALID":
        return [(0, 0), (0, 0)]
    g.require(algorithm == "SAME", f"padding_algorithm must be EXPLICIT, SAME or VALID, got {algorithm!r}")
    totals = (
        largest((ceil_div(extent, stride) - 1) * stride + size - extent, 0)
        for extent, size, stride in zip(x.shape[2:], sizes, strides)
    )
    return [(total // 2, total - total // 2) for total in totals]
