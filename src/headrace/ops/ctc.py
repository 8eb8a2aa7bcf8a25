"""Connectionist temporal classification: the loss of a label over all its alignments, and undoing an alignment.

An alignment goes through the states of a label: its tokens, with a blank before, between and after them.
"""

from collections.abc import Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.spans import Spans, previous_rows, spans_of, tensor
from headrace.ops.values import Ragged, item_at, offsets_from
from headrace.sizes import largest

_NOTHING_DECODED = -1

# The columns of the table that describes each sequence to the routines.
_FIRST_STEP, _STEPS, _FIRST_STATE, _STATES, _FIRST_CELL = range(5)


def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -np.inf else high + float(np.log(1.0 + np.exp(low - high)))


def _sum_alignments(
    sequence: int, table: Array, symbols: Array, skips: Array, log_odds: Array, reached: Array, totals: Array
) -> None:
    """`reached` has a cell for each step and state, with the log probability of all the ways there."""
    first, states, cell = table[sequence, _FIRST_STATE], table[sequence, _STATES], table[sequence, _FIRST_CELL]
    for step in range(table[sequence, _STEPS]):
        row = table[sequence, _FIRST_STEP] + step
        for state in range(states):
            ways = 0.0 if state < 2 else -np.inf
            if step > 0:
                ways = reached[cell - states]
                if state > 0:
                    ways = _log_add(ways, reached[cell - states - 1])
                if skips[first + state]:
                    ways = _log_add(ways, reached[cell - states - 2])
            reached[cell] = ways + log_odds[row, symbols[first + state]]
            cell += 1
    if table[sequence, _STEPS] > 0:
        totals[sequence] = _log_add(reached[cell - 1], reached[cell - 2] if states > 1 else -np.inf)


def _share_out(
    sequence: int,
    table: Array,
    symbols: Array,
    skips: Array,
    log_odds: Array,
    reached: Array,
    totals: Array,
    onward: Array,
    shares: Array,
) -> None:
    """The share of the alignments that has each class at each step. `onward` holds one step, from the last back."""
    first, states, steps = table[sequence, _FIRST_STATE], table[sequence, _STATES], table[sequence, _STEPS]
    for step in range(steps - 1, -1, -1):
        row, cell = table[sequence, _FIRST_STEP] + step, table[sequence, _FIRST_CELL] + step * states
        for state in range(states):
            here = first + state
            ways = 0.0 if state >= states - 2 else -np.inf
            if step < steps - 1:
                ways = onward[here]
                if state + 1 < states:
                    ways = _log_add(ways, onward[here + 1])
                if state + 2 < states and skips[here + 2]:
                    ways = _log_add(ways, onward[here + 2])
            shares[row, symbols[here]] += np.exp(reached[cell + state] + ways - totals[sequence])
            onward[here] = ways + log_odds[row, symbols[here]]


def _interleaved(between: Value, tokens: Value, labels: Spans) -> Value:
    """A value for each state. The states of a label begin at twice its start, plus the number of labels before it."""
    size = 2 * tokens.shape[0] + labels.count
    places = 2 * g.iota(tokens.shape, 0) + labels.owners + 1
    return g.replace_rows(g.broadcast(between, (size,)), places, tokens)


def _loss_and_shares(steps: Spans, log_odds: Value, labels: Spans, blank: int) -> tuple[Value, Value]:
    tokens = g.checked_index(labels.integers("label"), log_odds.shape[1], "label")
    needs_blank = (g.equal(tokens, previous_rows(tokens)) | g.equal(tokens, blank)) & ~labels.is_first
    needed = labels.lengths + labels.totals(g.cast(needs_blank, g.INT64))
    message = "the label at {position} is too long for its input: with blanks between repeats it needs {value} steps"
    needed = g.check(needed, needed <= steps.lengths, message)
    lengths = g.maximum(steps.lengths, needed)  # the same lengths, but only to be had after the check

    states = 2 * labels.lengths + 1
    cell_offsets = offsets_from(lengths * states)
    first_states = 2 * labels.starts + g.iota(states.shape, 0)
    columns = [steps.starts, lengths, first_states, states, g.slice_axis(cell_offsets, 0, 0, steps.count)]
    table = g.concat([g.reshape(column, (steps.count, 1)) for column in columns], 1)
    symbols = _interleaved(g.constant(blank, g.INT64), tokens, labels)
    skips = _interleaved(g.constant(False, g.BOOL), ~(needs_blank | labels.is_first), labels)

    cells, inputs = g.measure(item_at(cell_offsets, steps.count)), [table, symbols, skips, log_odds]
    outputs = [((cells,), g.FLOAT64), ((steps.count,), g.FLOAT64)]
    reached, totals = g.routine(_sum_alignments, inputs, outputs, items=steps.count, work=128 * cells)
    backward = [(symbols.shape, g.FLOAT64), (log_odds.shape, log_odds.dtype)]
    _, shares = g.routine(_share_out, [*inputs, reached, totals], backward, items=steps.count, work=128 * cells)
    return g.cast(-totals, log_odds.dtype), shares


def _along_slopes(cotangent: Value, logits: Value, slopes: Value, owners: Value) -> Sequence[Value | None]:
    return slopes * g.take_rows(cotangent, owners), None, None


def _tokens(*values: int) -> Array:
    return exactly(values, "int32").reshape(-1, 1)


_LABELS = ragged([3, 0, 2], _tokens(1, 1, 3, 2, 1))
_PADDED_LABELS = exactly([[0, 2, 2], [1, 9, 9]], "int32"), exactly([5, 3], "int64"), exactly([3, 1], "int64")


@operator(
    "Logits Label LogitsLength? LabelLength? -> Loss WarpCTCGrad",
    gradient="Logits LogitsLength? Loss@GRAD WarpCTCGrad -> Logits@GRAD",
    saves="WarpCTCGrad",
    samples=[
        Sample(ragged([6, 3, 2], floats(11, 4)), _LABELS),
        Sample(floats(6, 2, 4), *_PADDED_LABELS, blank=3),
        Sample(ragged([4, 1, 3], exactly(np.sin(np.arange(32)).reshape(8, 4))), _LABELS, norm_by_times=True),
        Sample(exactly(np.sin(np.arange(48)).reshape(6, 2, 4)), *_PADDED_LABELS, blank=3, norm_by_times=True),
    ],
    rejects=[
        (Sample(ragged([3, 1, 2], floats(6, 4)), _LABELS), "the label at [0] is too long for its input"),
        (Sample(ragged([6, 3, 2], floats(11, 3)), _LABELS), "the label 3 at [2] is outside [0, 3)"),
        (Sample(ragged([6, 5], floats(11, 4)), _LABELS), "one label for each sequence"),
        (Sample(ragged([6, 3, 2], floats(11, 4)), _LABELS, blank=4), "blank must be one of the classes"),
    ],
)
def warpctc(
    logits: Value | Ragged,
    label: Value | Ragged,
    logits_length: Value | None,
    label_length: Value | None,
    *,
    blank: int = 0,
    norm_by_times: bool = False,
) -> tuple[Value, None]:
    """Padded logits have time first. `norm_by_times` divides the gradient, and not the loss, by the number of steps."""
    if logits_length is not None:
        logits = g.move_axis(tensor(logits), 1, 0)
    steps, labels = spans_of(logits, logits_length, "Logits"), spans_of(label, label_length, "Label")
    rows = steps.rows
    g.require(rows.rank == 2 and rows.dtype.kind == "f", f"needs a logit for each class at each step, got {rows}")
    g.require(blank >= 0 and g.size_at_least(rows.shape[1], blank + 1), f"blank must be one of the classes: {blank}")
    g.require(g.sizes_equal(labels.count, steps.count), "needs one label for each sequence")

    shifted = rows - g.reduce_max(rows, [1], keep=True)
    log_odds = shifted - g.log(g.reduce_sum(g.exp(shifted), [1], keep=True))
    loss, shares = _loss_and_shares(steps, log_odds, labels, blank)
    slopes = g.exp(log_odds) - shares
    if norm_by_times:
        slopes = slopes / g.along_axis(g.cast(steps.spread(steps.lengths), rows.dtype), 0, 2)
    sources = [rows, steps.masked(slopes), steps.owners]
    return g.with_gradient(g.reshape(loss, (steps.count, 1)), sources, _along_slopes), None


_ALIGNED = _tokens(0, 1, 1, 0, 1, 2, 2, 2, 0, 0, 3)


@operator(
    "Input InputLength? -> Output OutputLength?",
    samples=[
        Sample(ragged([6, 0, 2, 2, 1], _ALIGNED)),
        Sample(ragged([7, 4], _ALIGNED), blank=1, merge_repeated=False),
        Sample(ragged([2, 1], _tokens(4, 4, 4)), blank=4),
        Sample(ints(3, 7, high=3), exactly([[7], [0], [4]], "int64"), padding_value=8),
    ],
    rejects=[(Sample(ragged([2], ints(2, 2))), "one token for each step"), (Sample(ints(2, 3)), "needs sequences")],
)
def ctc_align(
    x: Value | Ragged, length: Value | None, *, blank: int = 0, merge_repeated: bool = True, padding_value: int = 0
) -> tuple[Value | Ragged, Value | None]:
    """Drop repeats, and then blanks. As in Fluid, sequences that all come out empty are followed by a row of -1."""
    steps, dtype = spans_of(x, length, "Input"), tensor(x).dtype
    tokens = steps.integers("token")
    kept = steps.used & ~g.equal(tokens, blank)
    if merge_repeated:
        kept = kept & (steps.is_first | ~g.equal(tokens, previous_rows(tokens)))
    kept_before = offsets_from(kept)
    places, tokens = g.slice_axis(kept_before, 0, 0, tokens.shape[0]), g.where(kept, tokens, 0)
    lengths = steps.totals(g.cast(kept, g.INT64))

    if length is None:
        total = item_at(kept_before, tokens.shape[0])
        out = g.where(total > 0, g.scatter_rows(tokens, places, largest(g.measure(total), 1)), _NOTHING_DECODED)
        return Ragged(g.along_axis(g.cast(out, dtype), 0, 2), (offsets_from(lengths),)), None
    grid, lengths = tensor(x).shape[:2], g.along_axis(lengths, 0, 2)
    places = places - steps.spread(g.take_rows(kept_before, steps.starts))
    out = g.scatter(g.reshape(tokens, grid), g.reshape(places, grid), 1, grid[1])
    out = g.where(g.iota(grid, 1) < lengths, out, padding_value)
    return g.reshape(g.cast(out, dtype), tensor(x).shape), g.cast(lengths, dtype)
