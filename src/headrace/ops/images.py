"""What the operators on images share: where the channels are, and how much padding goes round.

An image has `rank` axes besides the batch and the channels: height and width, and in a volume depth before them.
"""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.windows import Padding
from headrace.ops.attributes import Ints
from headrace.sizes import Size, ceil_div, largest

_CHANNEL_AXES = {"NCHW": 1, "NCDHW": 1, "ANYLAYOUT": 1, "NHWC": -1, "NDHWC": -1}

DEFAULT_LAYOUTS = {2: "NCHW", 3: "NCDHW"}


def channel_axis(x: Value, layout: str) -> int:
    wanted = "NCDHW or NDHWC" if x.rank == 5 else "NCHW or NHWC"
    g.require(layout.upper() in _CHANNEL_AXES, f"the layout must be {wanted}, got {layout!r}")
    return g.axis_of(x, _CHANNEL_AXES[layout.upper()])


def channels_first(x: Value, layout: str, rank: int = 2) -> Value:
    """A batch of images in `layout`, as NCHW or NCDHW."""
    g.require(x.rank == rank + 2, f"needs a batch of images with {rank + 2} axes, got {x}")
    return g.move_axis(x, channel_axis(x, layout), 1)


def in_layout(x: Value, layout: str) -> Value:
    """The inverse of `channels_first`."""
    return g.move_axis(x, 1, channel_axis(x, layout))


def require_positive(numbers: Ints, rank: int, name: str) -> None:
    valid = len(numbers) == rank and min(numbers) > 0
    g.require(valid, f"{name} must be {rank} positive numbers, got {list(numbers)}")


def explicit_padding(paddings: Ints, rank: int = 2) -> list[tuple[int, int]]:
    """(before, after) for each axis of an image, from one number for each or from two."""
    valid = len(paddings) in (rank, 2 * rank)
    g.require(valid, f"paddings must hold {rank} or {2 * rank} numbers, got {list(paddings)}")
    g.require(min(paddings) >= 0, f"paddings must not be negative, got {list(paddings)}")
    return list(zip(paddings, paddings) if len(paddings) == rank else zip(paddings[::2], paddings[1::2]))


def window_padding(x: Value, sizes: Sequence[Size], strides: Ints, paddings: Ints, algorithm: str) -> Padding:
    """The padding of channels-first images for a window of `sizes`. SAME puts an odd row or column at the end."""
    require_positive(strides, len(sizes), "strides")
    if algorithm == "EXPLICIT":
        return explicit_padding(paddings, len(sizes))
    if algorithm == "VALID":
        return [(0, 0)] * len(sizes)
    g.require(algorithm == "SAME", f"padding_algorithm must be EXPLICIT, SAME or VALID, got {algorithm!r}")
    totals = (
        largest((ceil_div(extent, stride) - 1) * stride + size - extent, 0)
        for extent, size, stride in zip(x.shape[2:], sizes, strides)
    )
    return [(total // 2, total - total // 2) for total in totals]
