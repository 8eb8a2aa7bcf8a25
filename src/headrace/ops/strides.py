"""Slices with a step."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.indexing import cut
from headrace.ops.reshaping import squeeze
from headrace.ops.samples import Sample, floats, int32s, ints
from headrace.ops.size_inputs import Integer, Parts, as_size, integers
from headrace.sizes import ceil_div


def _stepped(x: Value, axis: int, start: Integer, end: Integer, stride: Integer) -> Value:
    """A backward slice is a forward one of the flipped axis, on which the index `i` becomes `-1 - i`."""
    size = x.shape[axis]
    far_end = g.where(g.equal(end, -1), size, -1 - end) if isinstance(end, Value) else size if end == -1 else -1 - end
    if isinstance(stride, int):
        g.require(stride != 0, "a stride cannot be 0")
        span = cut(x, axis, start, end) if stride > 0 else cut(g.flip(x, [axis]), axis, -1 - start, far_end)
        return g.slice_axis(span, axis, 0, ceil_div(span.shape[axis], abs(stride)), abs(stride))
    step = g.as_value(stride, g.INT64)
    step = g.check(step, ~g.equal(step, 0), "a stride cannot be {value}")
    first = g.where(step > 0, g.as_value(start, g.INT64), -1 - start)
    last = g.where(step > 0, g.as_value(end, g.INT64), far_end)
    places = g.iota([size], 0)
    span = cut(g.where(step > 0, places, size - 1 - places), 0, first, last)
    count = as_size(-g.floor_divide(-span.size, g.absolute(step)))
    return g.gather(x, g.along_axis(g.take_rows(span, g.iota([count], 0) * g.absolute(step)), axis, x.rank), axis)


@operator(
    "Input StartsTensor? EndsTensor? StridesTensor? StartsTensorList[]? EndsTensorList[]? StridesTensorList[]? -> Out",
    gradient="EndsTensor? EndsTensorList[]? Input Out@GRAD StartsTensor? StartsTensorList[]? StridesTensor? "
    "StridesTensorList[]? -> Input@GRAD",
    ignores="infer_flags",
    samples=[
        Sample(floats(5, 7, 6), axes=(1, 2), starts=(1, 4), ends=(99, -1), strides=(2, -2), infer_flags=(1, 1)),
        Sample(ints(6, 5), axes=(0, 1), starts=(-1, -4), ends=(-4, -1), strides=(-2, 1), infer_flags=(1, 1)),
        Sample(ints(3, 4), axes=(0,), starts=(1,), ends=(2,), strides=(1,), infer_flags=(1,), decrease_axis=(0,)),
        Sample(floats(6, 5), int32s(1, 4), int32s(6, 0), int32s(2, -3), axes=(0, 1), infer_flags=(-1, -1)),
        Sample(floats(6), axes=(-1,), starts=(9,), ends=(-9,), strides=(-2,)).against(lambda x: x[9:-9:-2]),
        Sample(floats(6), axes=(0,), starts=(4,), ends=(1,), strides=(2,)).against(lambda x: x[4:1:2]),
        Sample(floats(7), None, None, None, [int32s(-2)], [int32s(-9)], [int32s(-2)], axes=(0,)).against(
            lambda x, *_: x[-2:-9:-2]
        ),
    ],
    rejects=[
        (Sample(floats(3), axes=(0,), starts=(0,), ends=(1,), strides=(0,)), "a stride cannot be 0"),
        (Sample(floats(3), None, None, int32s(0), axes=(0,), starts=(0,), ends=(1,)), "a stride cannot be 0"),
        (Sample(floats(3), axes=(0,), starts=(0,), ends=(1,)), "a start, an end and a stride for each axis"),
    ],
)
def strided_slice(
    x: Value,
    all_starts: Value | None,
    all_ends: Value | None,
    all_strides: Value | None,
    each_start: Parts,
    each_end: Parts,
    each_stride: Parts,
    *,
    axes: Ints,
    starts: Ints = (),
    ends: Ints = (),
    strides: Ints = (),
    decrease_axis: Ints = (),
) -> Value:
    """Python's `start:end:stride` on each of `axes`. Then each of `decrease_axis` is dropped.

    Going backwards, though, an end of -1 is before the first element.
    """
    firsts, lasts = integers(starts, all_starts, each_start), integers(ends, all_ends, each_end)
    steps = integers(strides, all_strides, each_stride)
    g.require(len(axes) == len(firsts) == len(lasts) == len(steps), "needs a start, an end and a stride for each axis")
    for axis, start, end, step in zip(axes, firsts, lasts, steps):
        is_index = axis in decrease_axis and isinstance(step, int) and step == 1
        x = cut(x, axis, start, end, True) if is_index else _stepped(x, g.axis_of(x, axis), start, end, step)
    x = squeeze(x, axes=decrease_axis) if decrease_axis else x
    return g.reshape(x, x.shape or (1,))
