"""Between sequences and plain tensors: padding, masks, and setting offsets."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.constants import element_type
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.values import Ragged, one_each, outline
from headrace.sizes import Size


def _longest(lengths: Value) -> Size:
    return g.measure(g.maximum(g.reduce_max(lengths), 0))


def _padded(x: Ragged, steps: Size, fill: Value | float, lengths: Value) -> Value:
    grid = (x.count, steps)
    times = g.iota(grid, 1)
    rows = g.take_rows(x.values, g.reshape(g.along_axis(x.starts, 0, 2) + times, (times.size,)))
    inside = g.along_axis(times < g.along_axis(lengths, 0, 2), 0, x.values.rank + 1)
    return g.where(inside, g.reshape(rows, (*grid, *x.values.shape[1:])), fill)


def _unpadded(padded: Value, like: Ragged) -> Ragged:
    batch, steps, *row = padded.shape
    rows = g.reshape(padded, (batch * steps, *row))
    return like.holding(g.take_rows(rows, like.owners * steps + like.positions))


@operator(
    "X PadValue -> Out Length",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[
        Sample(ragged([3, 0, 1], floats(4, 2)), exactly([7])),
        Sample(ragged([1, 2], floats(3, 2, 2)), exactly([[1, 2], [3, 4]]), padded_length=4),
        Sample(ragged([2, 3], ints(5, 1)), ints(1)),
    ],
    rejects=[
        (Sample(ragged([1, 3], floats(4, 2)), floats(1), padded_length=2), "sequence [1] has 3 rows, more than 2"),
        (Sample(ragged([1, 3], floats(4, 2)), floats(3)), "one number or one row"),
    ],
)
def sequence_pad(x: Ragged, fill: Value, *, padded_length: int = -1) -> tuple[Value, Value]:
    """[sequence, step, ...], by default with the steps of the longest, and the lengths."""
    g.require(padded_length >= -1, f"padded_length must be a length or -1, got {padded_length}")
    if fill.size == 1 or not g.shapes_equal(fill.shape, x.values.shape[1:]):
        g.require(g.sizes_equal(fill.size, 1), f"the pad value must be one number or one row, got {fill}")
        fill = g.reshape(fill, ())
    steps = _longest(x.lengths) if padded_length < 0 else padded_length
    lengths = g.check(x.lengths, x.lengths <= steps, "sequence {position} has {value} rows, more than {0}", steps)
    return _padded(x, steps, g.cast(fill, x.values.dtype), lengths), lengths


@sequence_pad.gradient
def _sequence_pad_grad(d_out: Value, x: Ragged) -> Ragged:
    return _unpadded(d_out, x)


@operator(
    "X Length -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[Sample(floats(3, 4, 2), exactly([3, 0, 4], "int64")), Sample(floats(2, 3), exactly([1, 2], "int64"))],
    rejects=[
        (Sample(floats(2, 3), exactly([1, 4], "int64")), "the length 4 at [1] is outside [0, 4)"),
        (Sample(floats(2, 3), ints(3)), "one integer length for each sequence"),
        (Sample(floats(2), ints(2)), "[sequence, step, ...]"),
    ],
)
def sequence_unpad(x: Value, lengths: Value) -> Ragged:
    g.require(x.rank > 1, f"needs a tensor of [sequence, step, ...], got {x}")
    lengths = g.checked_index(one_each(lengths, x.shape[0], "length"), x.shape[1] + 1, "length")
    return _unpadded(g.along_axis(x, 0, max(x.rank, 3)), outline(lengths))


@sequence_unpad.gradient
def _sequence_unpad_grad(d_out: Ragged, x: Value) -> Value:
    return g.reshape(_padded(d_out, x.shape[1], 0, d_out.lengths), x.shape)


@operator(
    "X MaxLenTensor? -> Y",
    lod_from="",
    samples=[
        Sample(exactly([3, 0, 1], "int64"), out_dtype=5),
        Sample(ints(2, 3, high=6, dtype="int32"), maxlen=4, out_dtype=3),
        Sample(ints(3, high=4), exactly([5], "int32"), out_dtype=0),
        Sample(exactly([2, 3]), out_dtype=2),
    ],
    rejects=[(Sample(ints(2), maxlen=0, out_dtype=5), "maxlen must be positive")],
)
def sequence_mask(x: Value, limit: Value | None, *, maxlen: int = -1, out_dtype: int) -> Value:
    """On a new last axis, whether each step is within the length in `x`."""
    g.require(maxlen != 0, "maxlen must be positive, or negative for the greatest length")
    lengths = g.cast(x, g.INT64)
    steps = g.measure(limit) if limit is not None else _longest(lengths) if maxlen < 0 else maxlen
    return g.cast(g.iota((*x.shape, steps), x.rank) < g.along_axis(lengths, 0, x.rank + 1), element_type(out_dtype))


def _checked_offsets(offsets: Value, rows: Size) -> Value:
    g.require(g.size_at_least(offsets.size, 1), "needs sequences or offsets in Y, or offsets in target_lod")
    offsets = g.cast(g.reshape(offsets, (offsets.size,)), g.INT64)
    places = g.iota(offsets.shape, 0)
    ends_fit = ((places > 0) | g.equal(offsets, 0)) & ((places < offsets.size - 1) | g.equal(offsets, rows))
    message = "the offsets must rise from 0 to the {0} rows, but have {value} at {position}"
    return g.check(offsets, ends_fit & (offsets >= g.take_rows(offsets, places - 1)), message, rows)


@operator(
    "X Y? -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[
        Sample(ragged([2, 3], floats(5, 2)), target_lod=[0, 1, 1, 5]),
        Sample(floats(5, 2), exactly([0, 4, 5], "int32")),
        Sample(ragged([5], floats(5, 2)), ragged([1, 2], ragged([2, 1, 2], ints(5, 1)))),
        Sample(ragged([1, 2], floats(3, 2)), target_lod=[0, 1, 1, 3], append=True),
    ],
    rejects=[
        (Sample(floats(5, 2), target_lod=[2, 3]), "must rise from 0 to the 5 rows, but have 2 at [0]"),
        (Sample(floats(5, 2), exactly([0, 3, 2, 5], "int32")), "have 2 at [2]"),
        (Sample(floats(5, 2), target_lod=[0, 4]), "have 4 at [1]"),
        (Sample(floats(5, 2)), "needs sequences or offsets"),
        (Sample(floats(5, 2), ragged([4], ints(4, 1))), "equally many rows"),
        (Sample(ragged([3], floats(3, 2)), target_lod=[0, 3], append=True), "one sequence for each item"),
    ],
)
def lod_reset(x: Value | Ragged, y: Value | Ragged | None, *, target_lod: Ints = (), append: bool = False) -> Ragged:
    """The rows of `x`, cut as `y` is. Or cut at the offsets in `y` or `target_lod`: with `append`, as a new level."""
    rows = x if isinstance(x, Value) else x.values
    if isinstance(y, Ragged):
        g.require(g.shapes_equal(rows.shape[:1], y.values.shape[:1]), "X and Y must have equally many rows")
        return y.holding(rows)
    offsets = _checked_offsets(g.constant(target_lod, g.INT64) if y is None else y, rows.shape[0])
    outer = x.levels if append and isinstance(x, Ragged) else ()
    fits = not outer or g.sizes_equal(offsets.size - 1, rows.shape[0])
    g.require(fits, "the new level must have one sequence for each item of the level above it")
    return Ragged(rows, (*outer, offsets))


@lod_reset.gradient
def _lod_reset_grad(d_out: Value, x: Value | Ragged) -> Value | Ragged:
    return d_out if isinstance(x, Value) else x.holding(d_out)
