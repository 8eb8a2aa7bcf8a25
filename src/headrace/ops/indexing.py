"""Selecting, repeating and surrounding the elements of a tensor."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.constants import element_type
from headrace.ops.define import operator
from headrace.ops.reshaping import squeeze
from headrace.ops.samples import Sample, floats, int32s, ints
from headrace.ops.size_inputs import Integer, Parts, as_size, from_data, integers, sizes
from headrace.program.desc import VarType
from headrace.sizes import Size, bounds_of, largest, smallest

_FAR = 10**6
"""Programs write "to the end" as some number beyond this."""


def _from_front(index: Integer, size: Size) -> Value:
    index = g.as_value(index, g.INT64)
    return g.where(index < 0, index + size, index)


def _position(index: Integer, size: Size) -> Size:
    if isinstance(index, Value) or (from_data(index) and bounds_of(index)[0] < 0):
        return as_size(g.minimum(g.maximum(_from_front(index, size), 0), size))
    if isinstance(index, int) and index >= _FAR and g.size_at_least(index, size):
        return size  # rather than a minimum, which later operators could not tell is the same size
    return smallest(index, size) if g.size_at_least(index, 0) else largest(size + index, 0)


def cut(x: Value, axis: int, start: Integer, end: Integer, is_dropped: bool = False) -> Value:
    """Python's `start:end` on that axis."""
    size = x.shape[g.axis_of(x, axis)]
    if is_dropped and from_data(start):  # x[i], whose shape need not wait for i
        return g.gather(x, g.along_axis(g.checked_index(_from_front(start, size), size, "index"), 0, x.rank), axis)
    if is_dropped and start == -1:  # x[i] ends at i + 1, which is 0 here
        end = size
    first = _position(start, size)
    return g.slice_axis(x, axis, first, largest(_position(end, size) - first, 0))


@operator(
    "Input StartsTensor? EndsTensor? StartsTensorList[]? EndsTensorList[]? -> Out",
    type="slice",
    gradient="EndsTensor? EndsTensorList[]? Input Out@GRAD StartsTensor? StartsTensorList[]? -> Input@GRAD",
    ignores="infer_flags",
    samples=[
        Sample(floats(5, 6, 4), axes=(0, 1), starts=(1, -4), ends=(2**31 - 1, -1)),
        Sample(floats(3, 4), axes=(1,), starts=(-9,), ends=(9,)),
        Sample(floats(3, 4), axes=(0,), starts=(1,), ends=(2,), decrease_axis=(0,)),
        Sample(ints(4), axes=(0,), starts=(-1,), ends=(10**7,), decrease_axis=(0,)),
        Sample(floats(3, 4), axes=(-1,), starts=(3,), ends=(1,)).against(lambda x: x[:, 3:1]),
        Sample(floats(5, 6), int32s(1, -4), int32s(9, -1), axes=(0, 1)).against(lambda x, *_: x[1:, -4:-1]),
        Sample(floats(3, 4), None, None, [int32s(2)], [int32s(3)], axes=(1,), decrease_axis=(1,)).against(
            lambda x, *_: x[:, 2]
        ),
    ],
    rejects=[
        (Sample(floats(3, 4), axes=(0, 1), starts=(0,), ends=(1,)), "a start and an end for each axis"),
        (Sample(floats(3), axes=(0,), starts=(3,), ends=(4,), decrease_axis=(0,)), "does not have size 1"),
        (Sample(floats(3), int32s(3), int32s(4), axes=(0,), decrease_axis=(0,)), "the index 3"),
    ],
)
def take_slice(
    x: Value,
    all_starts: Value | None,
    all_ends: Value | None,
    each_start: Parts,
    each_end: Parts,
    *,
    axes: Ints,
    starts: Ints = (),
    ends: Ints = (),
    decrease_axis: Ints = (),
) -> Value:
    """Python's `start:end` on each of `axes`. Then each of `decrease_axis`, which must hold one element, is dropped."""
    firsts, lasts = integers(starts, all_starts, each_start), integers(ends, all_ends, each_end)
    g.require(len(axes) == len(firsts) == len(lasts), "needs a start and an end for each axis")
    for axis, start, end in zip(axes, firsts, lasts):
        x = cut(x, axis, start, end, axis in decrease_axis)
    x = squeeze(x, axes=decrease_axis) if decrease_axis else x
    return g.reshape(x, x.shape or (1,))


@operator(
    "X ExpandTimes? expand_times_tensor[]? -> Out",
    gradient="ExpandTimes? Out@GRAD X expand_times_tensor[]? -> X@GRAD",
    samples=[
        Sample(floats(5, 1, 3), expand_times=(2, 4, 1)),
        Sample(ints(2, 3), expand_times=(1, 2)),
        Sample(floats(2, 3), int32s(3, 2)),
        Sample(floats(2, 3), None, [int32s(2), int32s(1)], expand_times=(-1, 1)),
    ],
    rejects=[
        (Sample(floats(2), expand_times=(1, 2)), "a positive count for each axis"),
        (Sample(floats(2), expand_times=(0,)), "a positive count for each axis"),
    ],
)
def expand(x: Value, all_times: Value | None = None, each_times: Parts = (), *, expand_times: Ints = ()) -> Value:
    """`numpy.tile`."""
    counts = sizes(expand_times, all_times, each_times)
    valid = len(counts) == x.rank and all(times != 0 and g.size_at_least(times, 0) for times in counts)
    g.require(valid, f"expand_times needs a positive count for each axis of {x}, got {counts}")
    pairs = list(zip(counts, x.shape))
    spaced = g.reshape(x, [each for size in x.shape for each in (1, size)])
    repeated = g.broadcast(spaced, [each for pair in pairs for each in pair])
    return g.reshape(repeated, [times * size for times, size in pairs])


def _widths(x: Value, paddings: Ints) -> list[tuple[int, int]]:
    valid = len(paddings) == 2 * x.rank and all(width >= 0 for width in paddings)
    g.require(valid, f"paddings needs two widths for each axis of {x}, none negative; got {list(paddings)}")
    return list(zip(paddings[::2], paddings[1::2]))


@operator(
    "X -> Out",
    gradient="Out@GRAD -> X@GRAD",
    samples=[Sample(floats(5, 3), paddings=(1, 0, 2, 3), pad_value=0.5), Sample(floats(2), paddings=(0, 0))],
    rejects=[
        (Sample(floats(2, 3), paddings=(1, 1)), "two widths for each axis"),
        (Sample(floats(2), paddings=(-1, 1)), "none negative"),
    ],
)
def pad(x: Value, *, paddings: Ints, pad_value: float = 0.0) -> Value:
    return g.pad(x, _widths(x, paddings), pad_value)


@pad.gradient
def _pad_gradient(cotangent: Value, *, paddings: Ints) -> Value:
    for axis, (before, after) in enumerate(_widths(cotangent, paddings)):
        cotangent = g.slice_axis(cotangent, axis, before, cotangent.shape[axis] - before - after)
    return cotangent


@operator(
    "X depth_tensor? -> Out",
    samples=[
        Sample(ints(5, 1, high=4), depth=4),
        Sample(ints(5, 1, high=4), int32s(6)),
        Sample(ints(2, 3, 1, low=-2, dtype="int32"), depth=5, dtype=VarType.INT64, allow_out_of_range=True),
    ],
    rejects=[
        (Sample(ints(3, 2), depth=10), "the last axis must have size 1"),
        (Sample(np.array([[1], [4]]), depth=4), "the index 4 at [1, 0] is outside [0, 4)"),
        (Sample(floats(3, 1), depth=4, allow_out_of_range=True), "must be an integer"),
        (Sample(ints(3, 1)), "depth must be positive"),
    ],
)
def one_hot(
    x: Value,
    given: Value | None = None,
    *,
    depth: int = -1,
    dtype: int = VarType.FP32,
    allow_out_of_range: bool = False,
) -> Value:
    """Replaces the last axis, of size 1, with one of size `depth`."""
    g.require(x.rank >= 2 and g.sizes_equal(x.shape[-1], 1), f"the last axis must have size 1 and not be alone: {x}")
    out: Value = one_hot_v2(x, given, depth=depth, dtype=dtype, allow_out_of_range=allow_out_of_range)
    return g.reshape(out, (*x.shape[:-1], out.shape[-1]))


@operator(
    "X depth_tensor? -> Out",
    samples=[
        Sample(ints(5, high=4), depth=4),
        Sample(ints(3, 1), depth=5, allow_out_of_range=True),
        Sample(ints(3, high=4), int32s(6)),
    ],
    rejects=[(Sample(np.array([-1]), depth=4), "the index -1 at [0] is outside [0, 4)")],
)
def one_hot_v2(
    x: Value,
    given: Value | None = None,
    *,
    depth: int = -1,
    dtype: int = VarType.FP32,
    allow_out_of_range: bool = False,
) -> Value:
    """Adds a last axis of size `depth`. An index out of range, where that is allowed, gives zeros."""
    size = depth if given is None else g.measure(given)
    g.require(g.size_at_least(size, 1), f"depth must be positive, got {size}")
    g.require(x.dtype.kind in "iu", f"each index must be an integer, got {x}")
    index = g.cast(x, g.INT64) if allow_out_of_range else g.checked_index(x, size, "index")
    return g.cast(g.equal(g.reshape(index, (*x.shape, 1)), g.iota([size], 0)), element_type(dtype))
