"""Padding images with a constant, or with their own edges."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.images import channels_first, explicit_padding, in_layout
from headrace.ops.samples import Sample, floats, int32s
from headrace.ops.size_inputs import sizes
from headrace.sizes import Size, largest


def _extended(x: Value, axis: int, before: Size, after: Size, mode: str) -> Value:
    last = x.shape[axis] - 1
    if mode == "reflect":
        g.require(g.size_at_least(last, widest := largest(before, after)), f"cannot reflect {widest} rows of {x}")
        head, tail = g.slice_axis(x, axis, before, before, -1), g.slice_axis(x, axis, last - 1, after, -1)
    else:
        head = g.broadcast(g.slice_axis(x, axis, 0, 1), g.resized(x.shape, axis, before))
        tail = g.broadcast(g.slice_axis(x, axis, last, 1), g.resized(x.shape, axis, after))
    return g.concat([part for part in (head, x, tail) if part.shape[axis] != 0], axis)


@operator(
    "X Paddings? -> Out",
    gradient="Out@GRAD Paddings? X -> X@GRAD",
    samples=[
        Sample(floats(2, 2, 3, 4), paddings=[2, 1, 0, 3], mode="reflect"),
        Sample(floats(1, 2, 3, 2), paddings=[3, 0, 1, 2], mode="edge", data_format="NHWC"),
        Sample(floats(2, 1, 2, 3), paddings=[0, 1, 2, 3], pad_value=1.5),
        *(
            Sample(floats(1, 2, 3, 4), int32s(2, 0, 1, 3), paddings=[], mode=mode)
            for mode in ("constant", "reflect", "edge")
        ),
    ],
    rejects=[
        (Sample(floats(2, 2, 3, 4), paddings=[3, 0, 0, 0], mode="reflect"), "cannot reflect 3 rows"),
        (Sample(floats(2, 2, 3, 4), paddings=[1, 1, 1, 1], mode="wrap"), "constant, reflect or edge"),
        (Sample(floats(2, 2, 3, 4), paddings=[1, -1, 1, 1]), "must not be negative"),
    ],
)
def pad2d(
    x: Value,
    given: Value | None,
    *,
    paddings: Ints,
    pad_value: float = 0.0,
    mode: str = "constant",
    data_format: str = "NCHW",
) -> Value:
    """`paddings` are for the top, bottom, left and right. A reflection does not repeat the edge."""
    g.require(mode in ("constant", "reflect", "edge"), f"mode must be constant, reflect or edge, got {mode!r}")
    x, widths = channels_first(x, data_format), sizes(paddings, given)
    g.require(given is None or len(widths) == 4, f"needs four paddings, got {given}")
    padding = explicit_padding(paddings) if given is None else [(widths[0], widths[1]), (widths[2], widths[3])]
    if mode == "constant":
        return in_layout(g.pad(x, padding, pad_value), data_format)
    for axis, (before, after) in enumerate(padding, 2):
        x = _extended(x, axis, before, after, mode)
    return in_layout(x, data_format)
