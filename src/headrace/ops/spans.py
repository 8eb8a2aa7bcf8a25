"""One view of sequences, for operators that take them either with offsets or padded and with their lengths."""

from dataclasses import dataclass

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.facts import current_facts
from headrace.ops.values import Ragged
from headrace.sizes import Size


@dataclass(frozen=True)
class Spans:
    """Each sequence is `lengths` of the `rows`, from its place in `starts`. Any rows between are padding."""

    rows: Value
    starts: Value
    lengths: Value
    owners: Value
    """The sequence of each row."""
    positions: Value
    """The place of each row in its sequence."""
    used: Value
    """Whether each row is more than padding."""

    @property
    def count(self) -> Size:
        return self.lengths.shape[0]

    @property
    def is_first(self) -> Value:
        return g.equal(self.positions, 0)

    @property
    def is_last(self) -> Value:
        return g.equal(self.positions + 1, self.spread(self.lengths))

    def spread(self, one_for_each_sequence: Value) -> Value:
        return g.take_rows(one_for_each_sequence, self.owners)

    def masked(self, rows: Value, fill: float = 0) -> Value:
        return g.where(g.along_axis(self.used, 0, rows.rank), rows, fill)

    def totals(self, rows: Value) -> Value:
        """The sum over each sequence."""
        return g.scatter_rows(self.masked(rows), self.owners, self.count)

    def integers(self, noun: str, given: Value | Ragged | None = None) -> Value:
        """An int64 for each row, and 0 for padding: the rows themselves, or what is `given` alongside them."""
        x = self.rows if given is None else tensor(given)
        g.require(x.dtype.kind in "iu", f"each {noun} must be an integer, got {x}")
        g.require(g.sizes_equal(x.size, self.rows.shape[0]), f"needs one {noun} for each step, got {x}")
        numbers = self.masked(g.cast(g.reshape(x, self.rows.shape[:1]), g.INT64))
        if not isinstance(given, Ragged):
            return numbers
        g.require(g.sizes_equal(given.count, self.count), f"the {noun}s are for another number of sequences")
        message = f"the {noun}s are cut into other sequences, from the row {{position}}"
        return g.check(numbers, g.equal(given.owners, self.owners) | ~self.used, message)


def tensor(x: Value | Ragged) -> Value:
    return x.values if isinstance(x, Ragged) else x


def previous_rows(x: Value) -> Value:
    """Each row moved one on, after a row of zeros."""
    return g.slice_axis(g.pad(x, [(1, 0)] + [(0, 0)] * (x.rank - 1)), 0, 0, x.shape[0])


def sequences_in(x: Value | Ragged, slot: str) -> Ragged:
    """For an input that came without lengths. While a Program is built, offsets may yet be fed."""
    if isinstance(x, Ragged):
        return x
    if (facts := current_facts()).example is None and x.rank:
        return Ragged(x, (g.full([facts.new_symbol() + 1], 0, g.INT64),))
    hint = "feed it a LoDTensor, or give the lengths of padded sequences"
    raise OperandError(f"the input {slot} needs sequences, got {x}", hint)


def spans_of(x: Value | Ragged, lengths: Value | None, slot: str) -> Spans:
    """With `lengths`, the first two axes of `x` run over sequences and steps."""
    if lengths is None:
        x = sequences_in(x, slot)
        return Spans(x.values, x.starts, x.lengths, x.owners, x.positions, g.full(x.values.shape[:1], True, g.BOOL))
    x = tensor(x)
    fits = x.rank >= 2 and lengths.dtype.kind in "iu" and g.sizes_equal(lengths.size, x.shape[0])
    g.require(fits, f"needs an integer length for each padded sequence in {slot}, got {lengths} for {x}")
    count, steps = grid = x.shape[:2]
    lengths = g.cast(g.reshape(lengths, (count,)), g.INT64)
    message = f"the length {{value}} at {{position}} does not fit the {{0}} steps of {slot}"
    lengths = g.check(lengths, (lengths >= 0) & (lengths <= steps), message, steps)
    used = g.iota(grid, 1) < g.reshape(lengths, (count, 1))
    for_each_row = (g.reshape(each, (count * steps,)) for each in (g.iota(grid, 0), g.iota(grid, 1), used))
    return Spans(g.reshape(x, (count * steps, *x.shape[2:])), g.iota([count], 0) * steps, lengths, *for_each_row)
