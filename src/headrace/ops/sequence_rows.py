"""Repeating, joining, reordering and dropping the rows of sequences."""

from collections.abc import Callable
from functools import reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.facts import current_facts
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.values import Ragged, one_each, outline, segment_ids
from headrace.program.desc import EMPTY, OpDesc
from headrace.sizes import product


def _excerpts(rows: Value, starts: Value, lengths: Value) -> Ragged:
    out = outline(lengths)
    return out.holding(g.take_rows(rows, g.take_rows(starts, out.owners) + out.positions))


@operator(
    "X Y -> Out",
    gradient="Out@GRAD X Y -> X@GRAD",
    samples=[
        Sample(floats(3, 2), ragged([2, 0, 3], ints(5, 1))),
        Sample(ragged([2, 1, 3], floats(6, 2)), ragged([2, 0, 1], ints(3, 1))),
        Sample(ragged([1, 3], floats(4, 2)), ragged([2, 1], ragged([1, 2, 1], ints(4, 1))), ref_level=0),
        Sample(floats(3, 2, 2), ragged([2, 1], ragged([1, 2, 1], ints(4, 1)))),
    ],
    rejects=[
        (Sample(floats(3, 2), ragged([2, 3], ints(5, 1))), "one row or sequence for each sequence of Y"),
        (Sample(floats(2, 2), ragged([2, 3], ints(5, 1)), ref_level=1), "Y has no level 1"),
        (Sample(ragged([1], ragged([2], floats(2, 2))), ragged([2], ints(2, 1))), "at most one level"),
    ],
)
def sequence_expand(x: Value | Ragged, y: Ragged, *, ref_level: int = -1) -> Value | Ragged:
    """Each row or sequence of `x`, as many times as the matching sequence of `y`, at `ref_level`, has items."""
    if current_facts().example is None:  # until something is fed, the number of levels is only a hint
        ref_level = min(ref_level, len(y.levels) - 1)
    else:
        g.require(isinstance(x, Value) or len(x.levels) == 1, "X may have at most one level of sequences")
    g.require(-1 <= ref_level < len(y.levels), f"Y has no level {ref_level}")
    offsets = y.levels[ref_level]
    items = [*(level.shape[0] - 1 for level in y.levels[1:]), y.values.shape[0]][ref_level]
    counts = x.shape[:1] if isinstance(x, Value) else (x.count,)
    g.require(g.shapes_equal(counts, (offsets.shape[0] - 1,)), "X must have one row or sequence for each sequence of Y")
    sources = segment_ids(offsets, items)
    if isinstance(x, Value):
        return g.take_rows(x, sources)
    return _excerpts(x.values, g.take_rows(x.starts, sources), g.take_rows(x.lengths, sources))


@operator(
    "X Y -> Out",
    gradient="Out@GRAD X Y -> X@GRAD",
    samples=[
        Sample(floats(3, 2), ragged([2, 1, 3], ints(6, 1))),
        Sample(ragged([2, 1], floats(3, 2, 2)), ragged([1, 2, 1], ints(4, 1))),
        Sample(floats(3, 2), ragged([2, 0, 1], ints(3, 1))).against(lambda x, y: x[[0, 0, 2]]),
    ],
    rejects=[(Sample(floats(3, 2), ragged([2, 3], ints(5, 1))), "one row for each sequence of Y")],
)
def sequence_expand_as(x: Value, y: Ragged) -> Ragged:
    g.require(g.shapes_equal(x.shape[:1], (y.count,)), "X must have one row for each sequence of Y")
    return y.holding(g.take_rows(x, y.owners))


@operator(
    "X[] -> Out",
    gradient="Out@GRAD X[] -> X@GRAD[]",
    samples=[
        Sample([ragged([2, 0, 1], floats(3, 2)), ragged([1, 0, 3], floats(4, 2)), ragged([0, 2, 1], floats(3, 2))]),
    ],
    rejects=[(Sample([ragged([2, 1], floats(3, 2)), ragged([3], floats(3, 2))]), "equally many sequences")],
)
def sequence_concat(parts: list[Ragged]) -> Ragged:
    """Joins the first sequences of all parts, then their second ones, and so on."""
    g.require(all(g.sizes_equal(parts[0].count, x.count) for x in parts), "the inputs must have equally many sequences")
    offsets = reduce(Value.__add__, (x.offsets for x in parts))
    rows = g.concat([x.values for x in parts], 0)
    filled, places = g.slice_axis(offsets, 0, 0, parts[0].count), []
    for x in parts:
        places.append(g.take_rows(filled, x.owners) + x.positions)
        filled = filled + x.lengths
    destinations = g.concat(places, 0)
    sources = g.scatter_rows(g.iota(destinations.shape, 0), destinations, rows.shape[0])
    return Ragged(g.permute_rows(rows, sources, destinations), (*parts[0].levels[:-1], offsets))


@operator(
    "X Offset Length -> Out",
    gradient="Length Offset Out@GRAD X -> X@GRAD",
    samples=[
        Sample(ragged([3, 2], floats(5, 2)), exactly([[1], [0]], "int64"), exactly([[2], [1]], "int64")),
        Sample(ragged([0, 2], floats(2, 2)), exactly([0, 1], "int64"), exactly([0, 1], "int64")).against(
            lambda x, offset, length: x.rows[1:]
        ),
    ],
    rejects=[
        (Sample(ragged([3], floats(3, 2)), exactly([4], "int64"), exactly([0], "int64")), "the offset 4 at [0]"),
        (Sample(ragged([3], floats(3, 2)), exactly([2], "int64"), exactly([2], "int64")), "the length 2 at [0]"),
        (Sample(ragged([3], floats(3, 2)), ints(2), ints(1)), "one integer offset for each sequence"),
    ],
)
def sequence_slice(x: Ragged, offset: Value, length: Value) -> Ragged:
    offset, length = one_each(offset, x.count, "offset"), one_each(length, x.count, "length")
    outside = "{value} at {position} reaches outside its sequence"
    offset = g.check(offset, (offset >= 0) & (offset <= x.lengths), f"the offset {outside}")
    length = g.check(length, (length >= 0) & (length <= x.lengths - offset), f"the length {outside}")
    out = _excerpts(x.values, x.starts + offset, length)
    return Ragged(out.values, x.levels[:-1] + out.levels)


@operator("X -> Y", samples=[Sample(ragged([3, 0, 1, 2], floats(6, 2))), Sample(ragged([2, 3], ints(5, 1)))])
def sequence_reverse(x: Ragged) -> Ragged:
    mirrored = g.take_rows(x.starts + x.lengths - 1, x.owners) - x.positions
    return x.holding(g.permute_rows(x.values, mirrored, mirrored))


@sequence_reverse.gradient_ops
def _sequence_reverse_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    d_x, d_y = gradient_of(op.inputs["X"][0]), gradient_of(op.outputs["Y"][0])
    return [] if EMPTY in (d_x, d_y) else [OpDesc(op.type, {"X": [d_y]}, {"Y": [d_x]}, dict(op.attrs), op.origin)]


@operator(
    "X -> Out",
    gradient="Out@GRAD X -> X@GRAD",
    samples=[Sample(ragged([2, 0, 4], floats(6, 3)), new_dim=2), Sample(ragged([2, 1], floats(3, 2)), new_dim=2)],
    rejects=[
        (Sample(ragged([1, 3], floats(4, 3)), new_dim=2), "the 3 numbers of sequence [0] do not fill rows of 2"),
        (Sample(ragged([1], floats(1, 3)), new_dim=0), "new_dim must be positive"),
    ],
)
def sequence_reshape(x: Ragged, *, new_dim: int) -> Ragged:
    """The numbers of each sequence, in rows of `new_dim`."""
    g.require(new_dim > 0, f"new_dim must be positive, got {new_dim}")
    numbers = x.lengths * product(x.values.shape[1:])
    message = "the {value} numbers of sequence {position} do not fill rows of {0}"
    numbers = g.check(numbers, g.equal(g.fmod(numbers, new_dim), 0), message, new_dim)
    out = outline(g.floor_divide(numbers, new_dim), x.values.size // new_dim)
    return Ragged(g.reshape(x.values, (-1, new_dim)), x.levels[:-1] + out.levels)


@operator(
    "X -> Out",
    samples=[
        Sample(ragged([4, 0, 2, 3], exactly([[2], [1], [5], [3], [2], [5], [4], [2], [6]], "int64")), tokens=[2, 5]),
        Sample(ragged([1, 2], ragged([2, 3, 2], ints(7, 1, high=3, dtype="int32"))), tokens=[0]),
        Sample(ragged([2], ints(2, 1)), tokens=[]),
    ],
    rejects=[(Sample(ragged([2], ints(2, 2)), tokens=[1]), "one token in each row")],
)
def sequence_erase(x: Ragged, *, tokens: Ints) -> Ragged:
    """Without the rows that hold one of `tokens`."""
    rows = x.values.shape[0]
    g.require(g.sizes_equal(x.values.size, rows), f"needs one token in each row, got {x.values}")
    kept = g.full([rows], 1, g.INT64)
    for token in tokens:
        kept = g.where(g.equal(g.reshape(x.values, (rows,)), token), 0, kept)
    survivors = outline(kept)  # each row as a sequence of one row or none
    levels = (*x.levels[:-1], g.take_rows(survivors.offsets, x.offsets))
    return Ragged(g.take_rows(x.values, survivors.owners), levels)


@operator(
    "X Ids Updates -> Out",
    gradient="Ids Out@GRAD Updates -> Updates@GRAD X@GRAD",
    samples=[Sample(floats(3, 4), ragged([5, 0, 2], ints(7, 1, high=4)), ragged([5, 0, 2], floats(7, 1)))],
    rejects=[
        (Sample(floats(1, 4), ragged([1], ints(1, 1, low=4, high=5)), floats(1, 1)), "the id 4 at [0, 0] is outside"),
        (Sample(floats(2, 4), ragged([1], ints(1, 1, high=4)), floats(1, 1)), "one row for each sequence of Ids"),
        (Sample(floats(1, 4), ragged([1], ints(1, 1, high=4)), floats(2, 1)), "one number for each id"),
    ],
)
def sequence_scatter(x: Value, ids: Ragged, updates: Value) -> Value:
    """Adds each update to the row of its sequence, at the place of its id."""
    g.require(g.shapes_equal(x.shape[:1], (ids.count,)), "X must have one row for each sequence of Ids")
    flat, width = ids.values.shape[:1], product(x.shape[1:])
    g.require(g.sizes_equal(updates.size, ids.values.size), "Updates must have one number for each id")
    places = ids.owners * width + g.reshape(g.checked_index(ids.values, width, "id"), flat)
    return x + g.reshape(g.scatter_rows(g.reshape(updates, flat), places, x.size), x.shape)
