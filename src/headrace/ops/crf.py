"""Linear-chain conditional random fields: the loss of a sequence of tags, and the best sequence.

The weights have a row for starting with each tag, a row for ending with it, and then a row of moves from each tag.
"""

from collections.abc import Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.spans import Spans, previous_rows, spans_of, tensor
from headrace.ops.time_major import time_major
from headrace.ops.values import Ragged
from headrace.sizes import Size

_LENGTHS = exactly([4, 0, 2], "int64")
_WEIGHTS = floats(5, 3)


def _scores_and_moves(steps: Spans, weights: Value) -> tuple[Value, Value]:
    """In float64. The score of a tag at either end of a sequence includes its weight for being there."""
    emissions = steps.rows
    fits = emissions.rank == 2 and emissions.dtype.kind == "f" and g.size_at_least(emissions.shape[1], 1)
    g.require(fits, f"needs a score for each tag at each step, got {emissions}")
    tags = emissions.shape[1]
    fits = weights.dtype == emissions.dtype and g.shapes_equal(weights.shape, (tags + 2, tags))
    g.require(fits, f"the transitions must have two more rows than there are tags in {emissions}, got {weights}")
    opening, closing, moves = g.split(g.cast(weights, g.FLOAT64), [1, 1, tags], 0)
    first, last = (g.along_axis(each, 0, 2) for each in (steps.is_first, steps.is_last))
    return steps.masked(g.cast(emissions, g.FLOAT64) + g.where(first, opening, 0) + g.where(last, closing, 0)), moves


def _best_scores(scores: Ragged, moves: Value) -> Value:
    """For each step and tag, the score of the best path that leads there."""

    def advance(time: Size, states: list[Value], parts: list[Value]) -> tuple[list[Value], list[Value]]:
        best = states[0] + parts[0]
        return [g.reduce_max(g.along_axis(best, 0, 3) + moves, [1])], [best]

    layout, start = time_major(scores), g.full([scores.count, moves.shape[0]], 0, moves.dtype)
    return layout.unpack(g.scan(advance, [start], [layout.pack(scores.values)], layout.starts)[1][0])


def _trace_back(sequence: int, starts: Array, lengths: Array, best: Array, into: Array, path: Array) -> None:
    """`into` holds the weights of the moves, with a row for each tag that they lead into."""
    first, end, tags = starts[sequence], starts[sequence] + lengths[sequence], best.shape[1]
    for row in range(end - 1, first - 1, -1):
        highest = -np.inf
        for tag in range(tags):
            score = best[row, tag] + (0.0 if row == end - 1 else into[path[row + 1], tag])
            if score > highest:
                highest = score
                path[row] = tag


@operator(
    "Emission Transition Label? Length? -> ViterbiPath",
    samples=[
        Sample(ragged([5, 0, 1, 7], floats(13, 3)), _WEIGHTS),
        Sample(ragged([2, 6], floats(8, 3)), _WEIGHTS, ragged([2, 6], ints(8, 1, high=3))),
        Sample(floats(3, 5, 3), _WEIGHTS, None, _LENGTHS),
        Sample(floats(3, 5, 3), _WEIGHTS, ints(3, 5, high=2), _LENGTHS),
        Sample(ragged([3], exactly(np.zeros((3, 3)))), exactly(np.zeros((5, 3)))),
    ],
    rejects=[
        (Sample(floats(4, 3), _WEIGHTS), "the input Emission needs sequences"),
        (Sample(ragged([4], floats(4, 2)), _WEIGHTS), "two more rows than there are tags"),
        (Sample(floats(3, 3, 3), _WEIGHTS, None, _LENGTHS), "the length 4 at [0] does not fit the 3 steps of Emission"),
        (Sample(floats(2, 4, 3), _WEIGHTS, None, _LENGTHS), "an integer length for each padded sequence"),
    ],
)
def crf_decoding(
    emission: Value | Ragged, weights: Value, label: Value | Ragged | None, length: Value | None
) -> Value | Ragged:
    """The best tag for each step, the lowest of equals. With labels, 1 where it is the label. Padding gets 0."""
    steps = spans_of(emission, length, "Emission")
    scores, moves = _scores_and_moves(steps, weights)
    if isinstance(emission, Ragged) and length is None:
        sequences = emission.holding(scores)
    else:  # padding counts as further steps, which no path is traced back from
        sequences = Ragged(scores, (g.concat([steps.starts, g.full([1], scores.shape[0], g.INT64)], 0),))
    inputs = [steps.starts, steps.lengths, _best_scores(sequences, moves), g.transpose(moves, [1, 0])]
    [path] = g.routine(_trace_back, inputs, [(scores.shape[:1], g.INT64)], items=steps.count, work=32 * scores.size)
    if label is not None:
        labels = g.checked_index(steps.integers("label", label), scores.shape[1], "label")
        path = steps.masked(g.cast(g.equal(path, labels), g.INT64))
    path = g.reshape(path, (*path.shape, 1) if length is None else tensor(emission).shape[:2])
    return emission.holding(path) if isinstance(emission, Ragged) and length is None else path


def _pass_messages(
    sequence: int, starts: Array, lengths: Array, odds: Array, moves: Array, arriving: Array, *, direction: int
) -> None:
    """The odds of reaching each tag from one end. Those that leave a step are scaled to sum to 1, to stay in range."""
    length, tags = lengths[sequence], odds.shape[1]
    row = starts[sequence] if direction > 0 else starts[sequence] + length - 1
    for tag in range(tags if length > 0 else 0):
        arriving[row, tag] = 1.0
    for _ in range(length - 1):
        total = 0.0
        for tag in range(tags):
            total += arriving[row, tag] * odds[row, tag]
        for source in range(tags):
            leaving = arriving[row, source] * odds[row, source] / total
            for tag in range(tags):
                arriving[row + direction, tag] += leaving * moves[source, tag]
        row += direction


def _messages(starts: Value, lengths: Value, odds: Value, moves: Value, direction: int) -> Value:
    [arriving] = g.routine(
        _pass_messages,
        [starts, lengths, odds, moves],
        [(odds.shape, g.FLOAT64)],
        items=starts.shape[0],
        work=2 * odds.size * odds.shape[1],
        direction=direction,
    )
    return arriving


def _row_sums(x: Value) -> Value:
    """1 for padding, which no message reaches."""
    sums = g.reduce_sum(x, [1], keep=True)
    return g.where(g.equal(sums, 0), 1, sums)


def _expected_counts(
    cotangent: Value, scores: Value, moves: Value, ahead: Value, starts: Value, lengths: Value, *rows: Value
) -> Sequence[Value | None]:
    """The gradient of the log partition function: how likely each tag is, and how often each move is made."""
    owners, is_first = rows
    odds, move_odds = g.exp(scores), g.exp(moves)
    onward = odds * _messages(starts, lengths, odds, g.transpose(move_odds, [1, 0]), -1)
    onward = onward * (g.along_axis(g.take_rows(cotangent, owners), 0, 2) / _row_sums(ahead * onward))
    leaving = g.where(g.along_axis(is_first, 0, 2), 0, previous_rows(ahead * odds / _row_sums(ahead * odds)))
    return ahead * onward, move_odds * g.contract("rs,rt->st", leaving, onward), *[None] * 5


def _log_partition(steps: Spans, scores: Value, moves: Value) -> Value:
    """For each sequence, the logarithm of the sum of the odds of all its paths."""
    ahead = _messages(steps.starts, steps.lengths, g.exp(scores), g.exp(moves), 1)
    total = steps.totals(g.log(g.reduce_sum(ahead * g.exp(scores), [1])))
    sources = [scores, moves, ahead, steps.starts, steps.lengths, steps.owners, steps.is_first]
    return g.with_gradient(total, sources, _expected_counts)


@operator(
    "Emission Transition Label Length? -> LogLikelihood Alpha EmissionExps TransitionExps",
    gradient="Alpha Emission EmissionExps Label Length? LogLikelihood@GRAD Transition TransitionExps"
    " -> Emission@GRAD Transition@GRAD",
    saves="Alpha",
    scratch="EmissionExps TransitionExps",
    samples=[
        Sample(ragged([4, 0, 1, 6], floats(11, 3)), _WEIGHTS, ragged([4, 0, 1, 6], ints(11, 1, high=3))),
        Sample(floats(3, 5, 3), _WEIGHTS, ints(3, 5, high=3), _LENGTHS),
    ],
    rejects=[
        (
            Sample(ragged([2], floats(2, 3)), _WEIGHTS, ints(2, 1, low=3, high=4)),
            "the label 3 at [0] is outside [0, 3)",
        ),
        (Sample(ragged([2], floats(2, 3)), _WEIGHTS, ints(3, 1, high=3)), "one label for each step"),
        (
            Sample(ragged([2, 1], floats(3, 3)), _WEIGHTS, ragged([1, 2], ints(3, 1, high=3))),
            "cut into other sequences",
        ),
    ],
)
def linear_chain_crf(
    emission: Value | Ragged, weights: Value, label: Value | Ragged, length: Value | None
) -> tuple[Value, None, None, None]:
    """Despite the slot's name, minus the log likelihood of each sequence's labels."""
    if isinstance(emission, Value) and isinstance(label, Ragged) and length is None:
        g.require(g.shapes_equal(emission.shape[:1], label.values.shape[:1]), "needs one label for each step")
        emission = label.holding(emission)
    steps = spans_of(emission, length, "Emission")
    scores, moves = _scores_and_moves(steps, weights)
    # Every path loses the same by these shifts, and no exponential can then overflow.
    scores = scores - g.stop_gradient(g.reduce_max(scores, [1], keep=True))
    moves = moves - g.stop_gradient(g.reduce_max(moves))

    tags = scores.shape[1]
    labels = g.checked_index(steps.integers("label", label), tags, "label")
    tagged = g.reshape(g.gather(scores, g.along_axis(labels, 0, 2), 1), labels.shape)
    moved = g.take_rows(g.reshape(moves, (moves.size,)), previous_rows(labels) * tags + labels)
    loss = _log_partition(steps, scores, moves) - steps.totals(tagged + g.where(steps.is_first, 0, moved))
    return g.reshape(g.cast(loss, weights.dtype), (steps.count, 1)), None, None, None
