"""NumPy's broadcasting, padding, scattering and bitwise functions, which Fluid has only in part."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array, measured_in
from headrace.graph.elementwise import apply
from headrace.graph.reductions import Combiner
from headrace.ops.constants import checked_shape
from headrace.ops.define import operator
from headrace.ops.positions import addressed
from headrace.ops.requirements import require_choice
from headrace.ops.samples import Sample, exactly, floats, int32s, ints
from headrace.ops.size_inputs import Integer, Parts, as_size, integers, sizes
from headrace.sizes import Size, product


def _broadcast_size(old: Size, new: Size) -> Size:
    """A size from the data is assumed to equal any that it meets, so it is not asked: it may be the 1."""
    if measured_in(new) and not measured_in(old):
        return new if old == 1 or (g.size_at_least(old, 1) and not g.size_at_least(old, 2)) else old
    return g.broadcast_shape((old,), (new,))[0]


@operator(
    "X Shape -> Out",
    samples=[
        Sample(floats(5, 1), int32s(2, 1, 3)).against(lambda x, _: np.broadcast_to(x, (2, 5, 3))),
        Sample(ints(2, 1), int32s(4)).against(lambda x, _: np.broadcast_to(x, (2, 4))),
    ],
    rejects=[(Sample(floats(1), floats(2)), "needs one integer")],
)
def headrace_broadcast(x: Value, shape: Value) -> Value:
    """`x * numpy.ones(shape)`."""
    wanted = checked_shape(tuple(sizes((), shape)))
    rank = max(x.rank, len(wanted))
    old, new = ((1,) * (rank - len(each)) + each for each in (x.shape, wanted))
    return g.broadcast(x, list(map(_broadcast_size, old, new)))


def _padded_axis(x: Value, axis: int, before: Integer, after: Integer, mode: str, fill: Value) -> Value:
    old, first, last = x.shape[axis], g.as_value(before, g.INT64), g.as_value(after, g.INT64)
    places = g.along_axis(g.iota(checked_shape((as_size(first + last + old),)), 0), axis, x.rank) - first
    if mode == "constant":
        return g.where((places >= 0) & (places < old), g.gather(x, places, axis), fill)
    # What a negative width cuts off is not there to be repeated.
    start = g.maximum(-first, 0)
    kept = g.maximum(g.minimum(last, 0) + old - start, 1)
    period = kept if mode == "wrap" else g.maximum(2 * kept - 2, 1)
    phase = places - start - period * g.floor_divide(places - start, period)
    inside = {"edge": g.minimum(g.maximum(places - start, 0), kept - 1), "wrap": phase}
    return g.gather(x, start + inside.get(mode, g.minimum(phase, period - phase)), axis)


def _pad_sample(mode: str) -> Sample:
    widths = [int32s(width) for width in (4, 1, -1, 2)]
    fill = {"constant_values": 0.5} if mode == "constant" else {}
    sample = Sample(floats(3, 4), widths, exactly([0.5]), mode=mode)
    if mode == "wrap":  # which NumPy 1.24 pads wrongly, past one period
        return sample.against(lambda x, *_: x[np.arange(-4, 4) % 3][:, [1, 2, 3, 1, 2]])
    return sample.against(lambda x, *_: np.pad(x[:, 1:], [(4, 1), (0, 2)], mode, **fill))  # type: ignore[call-overload]


_PAD_MODES = ("constant", "reflect", "edge", "wrap")


@operator(
    "X Widths[] Fill -> Out",
    lod_from="",
    samples=list(map(_pad_sample, _PAD_MODES)),
    rejects=[
        (Sample(floats(2), [int32s(1)], floats(1)), "two widths for each axis"),
        (Sample(floats(2), [int32s(1)] * 2, floats(1), mode="mirror"), "the mode must be"),
    ],
)
def headrace_pad(x: Value, widths: Parts, fill: Value, *, mode: str = "constant") -> Value:
    """`numpy.pad`, with the widths before and after each axis in turn. A negative one cuts."""
    require_choice("the mode", mode, _PAD_MODES)
    g.require(len(widths) == 2 * x.rank, f"needs two widths for each axis of {x}, got {len(widths)}")
    found = integers((), None, widths)
    for axis, pair in enumerate(zip(found[::2], found[1::2])):
        if pair != (0, 0):
            x = _padded_axis(x, axis, *pair, mode, g.reshape(fill, ()))
    return x


def _multiply_rows(column: int, table: Array, rows: Array, updates: Array, out: Array) -> None:
    for row in range(len(table)):
        out[row, column] = table[row, column]
    for number in range(len(rows)):
        out[rows[number], column] *= updates[number, column]


_COMBINERS: dict[str, Combiner] = {"add": "add", "max": "maximum", "min": "minimum"}


def _scatter_sample(reduction: str, combine: np.ufunc | None) -> Sample:
    def reference(x: Array, index: Array, updates: Array) -> Array:
        out = x.copy()
        for place, update in zip(map(tuple, index), updates):
            out[place] = update if combine is None else combine(out[place], update)
        return out

    return Sample(floats(3, 2, 4), ints(7, 2, high=2), floats(7, 4), reduction=reduction).against(reference)


@operator(
    "X Index Updates -> Out",
    samples=list(
        map(_scatter_sample, ["none", "mul", *_COMBINERS], [None, np.multiply, np.add, np.maximum, np.minimum])
    ),
    rejects=[
        (Sample(floats(2, 3), np.array([[1, 3]]), floats(1)), "the index 3 at [0] is outside [0, 3)"),
        (Sample(floats(2, 3), ints(4, 1, high=2), floats(4)), "the updates must have the shape [4, 3]"),
        (Sample(floats(2), ints(1, 1, high=2), floats(1), reduction="mean"), "the reduction 'mean'"),
    ],
)
def headrace_scatter_nd(x: Value, index: Value, updates: Value, *, reduction: str = "none") -> Value:
    """`x` with each update combined into the place from which `gather_nd` would take it. With none, the last stays."""
    g.require(reduction in ("none", "mul", *_COMBINERS), f"the reduction {reduction!r} is not supported")
    table, rows, shape = addressed(x, index)
    g.require(g.shapes_equal(updates.shape, shape), f"the updates must have the shape {list(shape)}, got {updates}")
    g.require(updates.dtype == x.dtype, f"cannot put {updates} in {x}")
    height, width = table.shape[0], product(table.shape[1:])
    table, updates = g.reshape(table, (height, width)), g.reshape(updates, (rows.size, width))
    if reduction == "none":
        last = g.scatter_rows(g.iota(rows.shape, 0), rows, height, "maximum")
        out = g.where(g.along_axis(last >= 0, 0, 2), g.take_rows(updates, last), table)
    elif reduction == "mul":
        types = [(table.shape, x.dtype)]
        [out] = g.routine(_multiply_rows, [table, rows, updates], types, items=width, work=table.size + updates.size)
    else:
        out = apply(_COMBINERS[reduction], table, g.scatter_rows(updates, rows, height, _COMBINERS[reduction]))
    return g.reshape(out, x.shape)


def _shifted(x: Value, places: Value, is_left: bool) -> Value:
    """By all the bits or more, or by a negative number, only the sign is left."""
    bits = 8 * x.dtype.itemsize
    is_beyond = (places < 0) | (places >= bits)
    if is_left:
        powers = g.constant((1 << np.arange(bits, dtype=np.uint64)).astype(x.dtype), x.dtype)
        factors = g.take_rows(powers, g.cast(g.reshape(places, (places.size,)), g.INT64))
        return g.where(is_beyond, 0, x * g.reshape(factors, places.shape))
    shifted = apply("right_shift", x, g.where(is_beyond, bits - 1, places))
    return shifted if x.dtype.kind == "i" else g.where(is_beyond, 0, shifted)


_BITWISE = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "left": np.left_shift,
    "right": np.right_shift,
}


@operator(
    "X Y -> Out",
    samples=[
        Sample(ints(5, 3, low=-99, high=99), ints(3, high=70), function=name).against(reference)
        for name, reference in _BITWISE.items()
    ],
    rejects=[
        (Sample(floats(2), floats(2), function="and"), "needs integers"),
        (Sample(ints(2), ints(2), function="nor"), "'nor'"),
    ],
)
def headrace_bitwise(x: Value, y: Value, *, function: str) -> Value:
    require_choice("the function", function, _BITWISE)
    g.require(x.dtype.kind in "iu", f"needs integers, got {x}")
    return _shifted(x, y, function == "left") if function in ("left", "right") else apply(f"bitwise_{function}", x, y)
