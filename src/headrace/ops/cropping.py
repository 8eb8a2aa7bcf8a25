"""Taking a box out of a tensor, or putting it in a larger one."""

from collections.abc import Sequence
from functools import reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, int32s, ints
from headrace.ops.size_inputs import Integer, Parts, as_size, integers, sizes
from headrace.sizes import Size


def _corner(x: Value, offsets: Ints, whole: Value | None, parts: Parts = ()) -> list[Size]:
    corner = sizes(offsets, whole, parts) or [0] * x.rank
    g.require(len(corner) == x.rank, f"needs an offset for each axis of {x}, got {len(corner)}")
    return corner


def _extent(given: Integer, rest: Size) -> Size:
    if isinstance(given, Value):
        return as_size(g.where(g.equal(given, -1), rest, given))
    return rest if given == -1 else given


def _box(x: Value, corner: Sequence[Size], shape: Sequence[Integer]) -> Value:
    g.require(len(shape) == x.rank, f"needs a size for each axis of {x}, got {len(shape)}")
    out = x
    for axis, (start, given, size) in enumerate(zip(corner, shape, x.shape)):
        count = _extent(given, size - start)
        fits = g.size_at_least(start, 0) and g.size_at_least(count, 0) and g.size_at_least(size, start + count)
        g.require(fits, f"cannot take {count} elements from {start} on axis {axis} of {x}")
        out = g.slice_axis(out, axis, start, count)
    return out


def _placed(box: Value, corner: Sequence[Size], like: Value, fill: float = 0) -> Value:
    widths = [(start, size - start - count) for start, size, count in zip(corner, like.shape, box.shape)]
    return g.pad(box, widths, fill)


@operator(
    "X Y? Offsets? -> Out",
    gradient="Offsets? Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(5, 4, 6), shape=(-1, 2, 3), offsets=(0, 1, 3)),
        Sample(floats(4, 5), floats(2, 3), offsets=(2, 0)),
        Sample(floats(4, 5), None, int32s(1, 2), shape=(2, 3)),
    ],
    rejects=[
        (Sample(floats(4, 5), shape=(2, 3), offsets=(0, 3)), "cannot take 3 elements from 3 on axis 1"),
        (Sample(floats(4, 5), shape=(2, 3), offsets=(-1, 0)), "from -1 on axis 0"),
        (Sample(floats(4, 5), shape=(2,)), "a size for each axis"),
        (Sample(floats(4, 5), shape=(2, 3), offsets=(1,)), "an offset for each axis"),
    ],
)
def crop(x: Value, like: Value | None, corner: Value | None, *, offsets: Ints = (), shape: Ints = ()) -> Value:
    """A box with the shape of `like`, or else `shape`, where a -1 reaches to the end."""
    return _box(x, _corner(x, offsets, corner), shape if like is None else like.shape)


@crop.gradient
def _crop_gradient(corner: Value | None, cotangent: Value, x: Value, *, offsets: Ints = ()) -> Value:
    return _placed(cotangent, _corner(x, offsets, corner), x)


@operator(
    "X Shape? Offsets? ShapeTensor[]? OffsetsTensor[]? -> Out",
    gradient="Offsets? OffsetsTensor[]? Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(5, 4, 6), shape=(-1, 2, -1), offsets=(0, 1, 2)),
        Sample(ints(4, 5), shape=(2, 3), offsets=(2, 0)),
        Sample(floats(4, 5), int32s(2, -1), int32s(1, 2)),
        Sample(floats(4, 5), None, None, [int32s(2), int32s(3)], [int32s(1), int32s(2)], shape=(0, 3), offsets=(1, -1)),
    ],
    rejects=[(Sample(floats(4, 5), shape=(5, 5)), "cannot take 5 elements from 0 on axis 0")],
)
def crop_tensor(
    x: Value,
    all_sizes: Value | None,
    corner: Value | None,
    each_size: Parts,
    each_offset: Parts,
    *,
    offsets: Ints = (),
    shape: Ints = (),
) -> Value:
    """As `crop`, with sizes that tensors may hold."""
    return _box(x, _corner(x, offsets, corner, each_offset), integers(shape, all_sizes, each_size, unknown=0))


@crop_tensor.gradient
def _crop_tensor_gradient(
    corner: Value | None, each_offset: Parts, cotangent: Value, x: Value, *, offsets: Ints = ()
) -> Value:
    return _placed(cotangent, _corner(x, offsets, corner, each_offset), x)


@operator(
    "X Y -> Out",
    gradient="Out@GRAD Y -> Y@GRAD",
    samples=[Sample(floats(5, 4, 3), floats(5, 2, 1), pad_value=1.5), Sample(ints(3, 2), ints(1, 2), pad_value=-1)],
    rejects=[
        (Sample(floats(2, 3), floats(3, 3)), "does not fit in"),
        (Sample(floats(2, 3), floats(2)), "does not fit"),
    ],
)
def pad_constant_like(like: Value, y: Value, *, pad_value: float = 0.0) -> Value:
    """`y`, padded at the end of each axis to the shape of `like`."""
    g.require(like.rank == y.rank and all(map(g.size_at_least, like.shape, y.shape)), f"{y} does not fit in {like}")
    return _placed(y, [0] * y.rank, like, pad_value)


def _columns(xs: list[Value], start: int, length: int) -> list[Value]:
    for x in xs:
        fits = x.rank == 2 and g.shapes_equal(x.shape, xs[0].shape)
        g.require(fits, f"needs matrices of one shape, got {', '.join(map(str, xs))}")
    first = start + xs[0].shape[1] if start < 0 else start
    return [_box(x, [0, first], [-1, max(length, -1)]) for x in xs]


_COLUMNS = [Sample([floats(5, 6)] * 3, start_index=1, length=3), Sample([ints(2, 4)] * 2, start_index=1)]
_BAD_COLUMNS = [
    (Sample([floats(2, 3), floats(2, 4)]), "needs matrices of one shape"),
    (Sample([floats(2, 3)], start_index=2, length=2), "cannot take 2 elements from 2"),
]


@operator(
    "X[] -> Out",
    gradient="Out@GRAD X[] -> X@GRAD[]",
    samples=[*_COLUMNS, Sample([floats(2, 5)] * 2, start_index=-3, length=2)],
    rejects=_BAD_COLUMNS,
)
def partial_concat(xs: list[Value], *, start_index: int = 0, length: int = -1) -> Value:
    """The same columns of each matrix, side by side. A negative `length` reaches to the end."""
    return g.concat(_columns(xs, start_index, length), 1)


@operator("X[] -> Out", gradient="Out@GRAD X[] -> X@GRAD[]", samples=_COLUMNS, rejects=_BAD_COLUMNS)
def partial_sum(xs: list[Value], *, start_index: int = 0, length: int = -1) -> Value:
    """The sum of the same columns of each matrix."""
    return reduce(Value.__add__, _columns(xs, start_index, length))
