"""Selecting, repeating and surrounding the elements of a tensor."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.indexing import Scatter
from headrace.ops.attributes import Ints
from headrace.ops.constants import element_type
from headrace.ops.define import operator
from headrace.ops.reshaping import squeeze
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.program.desc import VarType
from headrace.sizes import Size, largest, smallest

_FAR = 10**6
"""Programs write "to the end" as some number beyond this."""


def _position(index: int, size: Size) -> Size:
    if index >= _FAR and g.size_at_least(index, size):
        return size  # rather than a minimum, which later operators could not tell is the same size
    return largest(size + index, 0) if index < 0 else smallest(index, size)


@operator(
    "Input -> Out",
    type="slice",
    gradient="Input Out@GRAD -> Input@GRAD",
    ignores="infer_flags",
    samples=[
        Sample(floats(5, 6, 4), axes=(0, 1), starts=(1, -4), ends=(2**31 - 1, -1)),
        Sample(floats(3, 4), axes=(1,), starts=(-9,), ends=(9,)),
        Sample(floats(3, 4), axes=(0,), starts=(1,), ends=(2,), decrease_axis=(0,)),
        Sample(ints(4), axes=(0,), starts=(-1,), ends=(10**7,), decrease_axis=(0,)),
        Sample(floats(3, 4), axes=(-1,), starts=(3,), ends=(1,)).against(lambda x: x[:, 3:1]),
    ],
    rejects=[
        (Sample(floats(3, 4), axes=(0, 1), starts=(0,), ends=(1,)), "a start and an end for each axis"),
        (Sample(floats(3), axes=(0,), starts=(3,), ends=(4,), decrease_axis=(0,)), "does not have size 1"),
    ],
)
def take_slice(x: Value, *, axes: Ints, starts: Ints = (), ends: Ints = (), decrease_axis: Ints = ()) -> Value:
    """Python's `start:end` on each of `axes`. Then each of `decrease_axis`, which must hold one element, is dropped."""
    g.require(len(axes) == len(starts) == len(ends), "needs a start and an end for each axis")
    for axis, start, end in zip(axes, starts, ends):
        size = x.shape[g.axis_of(x, axis)]
        first = _position(start, size)
        x = g.slice_axis(x, axis, first, largest(_position(end, size) - first, 0))
    x = squeeze(x, axes=decrease_axis) if decrease_axis else x
    return g.reshape(x, x.shape or (1,))


@operator(
    "X -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[Sample(floats(5, 1, 3), expand_times=(2, 4, 1)), Sample(ints(2, 3), expand_times=(1, 2))],
    rejects=[
        (Sample(floats(2), expand_times=(1, 2)), "a positive count for each axis"),
        (Sample(floats(2), expand_times=(0,)), "a positive count for each axis"),
    ],
)
def expand(x: Value, *, expand_times: Ints = ()) -> Value:
    """`numpy.tile`."""
    valid = len(expand_times) == x.rank and all(times > 0 for times in expand_times)
    g.require(valid, f"expand_times needs a positive count for each axis of {x}, got {list(expand_times)}")
    pairs = list(zip(expand_times, x.shape))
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


def _rows(index: Value, x: Value) -> Value:
    is_column = index.rank == 1 or (index.rank == 2 and g.sizes_equal(index.shape[1], 1))
    g.require(is_column, f"the index must have the shape [N] or [N, 1], got {index}")
    return g.checked_index(g.reshape(index, index.shape[:1]), x.shape[0], "index")


@operator(
    "X Index -> Out",
    gradient="Index Out@GRAD X -> X@GRAD",
    samples=[
        Sample(floats(5, 3, 2), ints(9, high=5), overwrite=False),
        Sample(floats(4), exactly([[3], [0]], "int32")),
        Sample(exactly([[1, 2], [3, 4], [5, 6]]), np.array([1, 0, 1, 1, 0])),
        Sample(ints(4, 2), ints(3, high=4)),
    ],
    rejects=[
        (Sample(floats(3, 2), np.array([0, 3])), "the index 3 at [1] is outside [0, 3)"),
        (Sample(floats(3, 2), np.array([-1])), "the index -1"),
        (Sample(floats(3, 2), ints(2, 2, high=3)), "[N] or [N, 1]"),
        (Sample(floats(3, 2), floats(2)), "must be an integer"),
    ],
)
def gather(x: Value, index: Value, *, overwrite: bool = True) -> Value:
    """Rows of `x`. With `overwrite`, a row that is taken several times gets only the last gradient, not their sum."""
    return g.gather(x, g.along_axis(_rows(index, x), 0, x.rank), 0)


def _is_last_of_its_value(rows: Value) -> Value:
    same = g.equal(g.along_axis(rows, 0, 2), rows)
    return g.equal(g.reduce_max(g.where(same, g.iota(same.shape, 1), 0), [1]), g.iota(rows.shape, 0))


@gather.gradient
def _gather_gradient(index: Value, cotangent: Value, x: Value, *, overwrite: bool = True) -> Value:
    rows = _rows(index, x)
    if overwrite:
        cotangent = g.where(g.along_axis(_is_last_of_its_value(rows), 0, x.rank), cotangent, 0)
    return Scatter(0, x.shape[0])(cotangent, g.broadcast(g.along_axis(rows, 0, x.rank), cotangent.shape))


@operator(
    "X -> Out",
    samples=[
        Sample(ints(5, 1, high=4), depth=4),
        Sample(ints(2, 3, 1, low=-2, dtype="int32"), depth=5, dtype=VarType.INT64, allow_out_of_range=True),
    ],
    rejects=[
        (Sample(ints(3, 2), depth=10), "the last axis must have size 1"),
        (Sample(np.array([[1], [4]]), depth=4), "the index 4 at [1, 0] is outside [0, 4)"),
        (Sample(floats(3, 1), depth=4, allow_out_of_range=True), "must be an integer"),
        (Sample(ints(3, 1)), "depth must be positive"),
    ],
)
def one_hot(x: Value, *, depth: int = -1, dtype: int = VarType.FP32, allow_out_of_range: bool = False) -> Value:
    """Replaces the last axis, of size 1, with one of size `depth`."""
    g.require(x.rank >= 2 and g.sizes_equal(x.shape[-1], 1), f"the last axis must have size 1 and not be alone: {x}")
    out: Value = one_hot_v2(x, depth=depth, dtype=dtype, allow_out_of_range=allow_out_of_range)
    return g.reshape(out, (*x.shape[:-1], depth))


@operator(
    "X -> Out",
    samples=[Sample(ints(5, high=4), depth=4), Sample(ints(3, 1), depth=5, allow_out_of_range=True)],
    rejects=[(Sample(np.array([-1]), depth=4), "the index -1 at [0] is outside [0, 4)")],
)
def one_hot_v2(x: Value, *, depth: int = -1, dtype: int = VarType.FP32, allow_out_of_range: bool = False) -> Value:
    """Adds a last axis of size `depth`. An index out of range, where that is allowed, gives zeros."""
    g.require(depth > 0, f"depth must be positive, got {depth}")
    g.require(x.dtype.kind in "iu", f"each index must be an integer, got {x}")
    index = g.cast(x, g.INT64) if allow_out_of_range else g.checked_index(x, depth, "index")
    return g.cast(g.equal(g.reshape(index, (*x.shape, 1)), g.iota([depth], 0)), element_type(dtype))
