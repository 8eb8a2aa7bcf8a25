"""Measures of how good predictions are: edit distance, matching chunks, and the area under a curve."""

from dataclasses import dataclass

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.requirements import require_choice
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.spans import Spans, previous_rows, spans_of
from headrace.ops.values import Ragged
from headrace.sizes import largest


def _count_edits(
    sequence: int,
    starts: Array,
    lengths: Array,
    tokens: Array,
    wanted_starts: Array,
    wanted_lengths: Array,
    wanted: Array,
    edits: Array,
    distances: Array,
) -> None:
    """`edits` holds the distance from the tokens so far to each beginning of the wanted ones."""
    first, count = wanted_starts[sequence], wanted_lengths[sequence]
    for i in range(count):
        edits[first + i] = i + 1
    distance = count
    for step in range(lengths[sequence]):
        token, diagonal, distance = tokens[starts[sequence] + step], step, step + 1
        for i in range(first, first + count):
            replacing = diagonal + (0 if wanted[i] == token else 1)
            diagonal = edits[i]
            distance = min(replacing, min(diagonal, distance) + 1)
            edits[i] = distance
    distances[sequence] = distance


@operator(
    "Hyps Refs HypsLength? RefsLength? -> Out SequenceNum",
    samples=[
        Sample(ragged([6, 0, 3, 0], ints(9, 1, high=3)), ragged([5, 2, 0, 0], ints(7, 1, high=3))),
        Sample(ragged([4, 7], ints(11, 1, high=3)), ragged([6, 3], ints(9, 1, high=3)), normalized=True),
        Sample(ints(2, 5, high=3), ints(2, 4, high=3), exactly([5, 2], "int64"), exactly([3, 4], "int64")),
    ],
    rejects=[
        (Sample(ragged([1, 1], ints(2, 1)), ragged([2], ints(2, 1))), "one reference for each hypothesis"),
        (Sample(ragged([1, 1], ints(2, 1)), ragged([2, 0], ints(2, 1)), normalized=True), "reference at [1] is empty"),
    ],
)
def edit_distance(
    hypotheses: Value | Ragged,
    references: Value | Ragged,
    hypothesis_lengths: Value | None,
    reference_lengths: Value | None,
    *,
    normalized: bool = False,
) -> tuple[Value, Value]:
    """The Levenshtein distance of each pair, over its reference's length if `normalized`; and the number of pairs."""
    given, wanted = spans_of(hypotheses, hypothesis_lengths, "Hyps"), spans_of(references, reference_lengths, "Refs")
    count = given.count
    g.require(g.sizes_equal(count, wanted.count), "needs one reference for each hypothesis")
    _, distances = g.routine(
        _count_edits,
        [part for each in (given, wanted) for part in (each.starts, each.lengths, each.integers("token"))],
        [(wanted.rows.shape[:1], g.INT64), ((count,), g.FLOAT32)],
        items=count,
        work=8 * given.rows.size * (wanted.rows.size // largest(count, 1)),
    )
    if normalized:
        message = "the reference at {position} is empty, so its distance cannot be normalized"
        distances = distances / g.cast(g.check(wanted.lengths, wanted.lengths > 0, message), g.FLOAT32)
    return g.reshape(distances, (count, 1)), g.full([1], count, g.INT64)


_SCHEMES = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES", "plain": "I"}
"""The tags of each kind of chunk, in the order of their numbers: Begin, Inside, End and Single."""


@dataclass(frozen=True)
class _Chunks:
    """For each row: whether a chunk that counts begins there, and the kind and length of the chunk that it is in."""

    begins: Value
    kinds: Value
    lengths: Value


def _is_among(x: Value, numbers: list[int]) -> Value:
    return g.reduce_max(g.equal(g.along_axis(x, 0, 2), g.constant(numbers, g.INT64)), [1])


def _chunks(steps: Spans, labels: Value, tags: str, outside: int, excluded: Ints) -> _Chunks:
    labels = g.checked_index(labels, outside * len(tags) + 1, "tag")
    kinds, tag = steps.masked(g.floor_divide(labels, len(tags)), outside), g.fmod(labels, len(tags))
    opening, closing = ([number for number, letter in enumerate(tags) if letter in each] for each in ("BS", "ES"))
    breaks = _is_among(tag, opening) | _is_among(previous_rows(tag), closing)
    breaks = breaks | steps.is_first | ~g.equal(kinds, previous_rows(kinds))
    numbers = g.cumulative_sum(g.cast(breaks, g.INT64)) - 1
    lengths = g.scatter_rows(g.full(numbers.shape, 1, g.INT64), numbers, numbers.shape[0])
    return _Chunks(breaks & ~_is_among(kinds, [outside, *excluded]), kinds, g.take_rows(lengths, numbers))


def _ratio(part: Value, whole: Value) -> Value:
    return g.where(whole > 0, part / whole, 0)


def _tagged(high: int, **attrs: object) -> Sample:
    return Sample(*[ragged([30, 0, 1, 49], ints(80, 1, high=high))] * 2, **attrs)


@operator(
    "Inference Label SeqLength? -> Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks",
    samples=[
        _tagged(5, num_chunk_types=2),
        _tagged(5, num_chunk_types=2, chunk_scheme="IOE", excluded_chunk_types=[1]),
        _tagged(5, num_chunk_types=1, chunk_scheme="IOBES"),
        _tagged(3, num_chunk_types=2, chunk_scheme="plain"),
        _tagged(1, num_chunk_types=0),
        Sample(ints(3, 20, high=3), ints(3, 20, high=3), exactly([20, 0, 13], "int64"), num_chunk_types=1),
    ],
    rejects=[
        (_tagged(5, num_chunk_types=2, chunk_scheme="BIO"), "chunk_scheme must be one of"),
        (_tagged(5, num_chunk_types=1), "is outside [0, 3)"),
    ],
)
def chunk_eval(
    inference: Value | Ragged,
    label: Value | Ragged,
    length: Value | None,
    *,
    num_chunk_types: int,
    chunk_scheme: str = "IOB",
    excluded_chunk_types: Ints = (),
) -> tuple[Value, ...]:
    """A chunk is correct if the labels have one of the same kind on the same rows. The highest tag is for no chunk."""
    require_choice("chunk_scheme", chunk_scheme, _SCHEMES)
    steps = spans_of(label, length, "Label")
    found, wanted = (
        _chunks(steps, tags, _SCHEMES[chunk_scheme], num_chunk_types, excluded_chunk_types)
        for tags in (steps.integers("tag", inference), steps.integers("tag"))
    )
    correct = found.begins & wanted.begins & g.equal(found.kinds, wanted.kinds) & g.equal(found.lengths, wanted.lengths)
    counts = [g.reduce_sum(g.cast(each, g.INT64), keep=True) for each in (found.begins, wanted.begins, correct)]
    precision, recall = (_ratio(g.cast(counts[2], g.FLOAT32), g.cast(count, g.FLOAT32)) for count in counts[:2])
    return precision, recall, _ratio(2 * precision * recall, precision + recall), *counts


def _accumulate(state: Value, batch: Value, window: int) -> tuple[Value, Value]:
    """The counts for the last `window` batches, or with 0 for all; and the next state.

    A window's state is a ring of its batches' counts, then their sum, then the number of batches so far. With
    no window, a vector has that last place too, and loses it.
    """
    [buckets] = batch.shape
    size = (window + 1) * buckets + (window > 0 or state.rank == 1)
    fits = state.dtype == g.INT64 and g.sizes_equal(state.size, size)
    g.require(fits, f"needs {size} int64 counts for these thresholds and slide_steps, got {state}")
    if not window:
        total = g.slice_axis(g.reshape(state, (size,)), 0, 0, buckets) + batch
        return total, g.reshape(total, (1, buckets))
    flat, bucket = g.reshape(state, (size,)), g.iota([buckets], 0)
    seen = g.slice_axis(flat, 0, size - 1, 1)
    oldest = g.checked_index(g.fmod(seen, window), window, "place in the ring") * buckets + bucket
    total = g.slice_axis(flat, 0, window * buckets, buckets) + batch - g.take_rows(flat, oldest)
    changed = g.concat([oldest, window * buckets + g.iota([buckets + 1], 0)], 0)
    return total, g.reshape(g.replace_rows(flat, changed, g.concat([batch, total, seen + 1], 0)), state.shape)


def _area(positives: Value, negatives: Value, curve: str) -> Value:
    """From the number of examples in each bucket of scores."""
    hits, misses = (g.cast(g.flip(each, [0]), g.FLOAT64) for each in (positives, negatives))
    hits_so_far = g.cumulative_sum(hits)
    if curve == "PR":
        precisions = _ratio(hits_so_far, hits_so_far + g.cumulative_sum(misses))
        return _ratio(g.reduce_sum(hits * precisions, keep=True), g.reduce_sum(hits))
    pairs_in_order = g.reduce_sum(misses * (hits_so_far - hits / 2), keep=True)
    return _ratio(pairs_in_order, g.reduce_sum(hits) * g.reduce_sum(misses))


_SCORED = floats(40, 2, low=0), ints(40, 1, low=-1, high=3)
_NO_COUNTS = exactly(np.zeros((1, 5)), "int64")
_RING = exactly([1, 0, 2, 0, 3, 1, 1, 3, 3, 5], "int64"), exactly([2, 2, 0, 1, 0, 4, 3, 2, 4, 5], "int64")
_RANKED = exactly([[0.9], [0.6], [0.3], [0.1]]), exactly([[1], [0], [1], [0]], "int64"), _NO_COUNTS, _NO_COUNTS


@operator(
    "Predict Label StatPos StatNeg -> AUC StatPosOut StatNegOut",
    samples=[
        Sample(*_SCORED, *_RING, num_thresholds=2, slide_steps=2),
        Sample(*_SCORED, ints(1, 11), ints(1, 11), num_thresholds=10, slide_steps=0),
        Sample(*_SCORED, ints(5), ints(5), num_thresholds=3, slide_steps=0),
        Sample(exactly([[0], [1]]), ints(2, 1, high=1), _NO_COUNTS, _NO_COUNTS, num_thresholds=4, slide_steps=0),
        Sample(*_RANKED, curve="PR", num_thresholds=4, slide_steps=0).against(
            lambda *_: ([(1 + 2 / 3) / 2], [[0, 1, 0, 1, 0]], [[1, 0, 1, 0, 0]])
        ),
    ],
    rejects=[
        (Sample(exactly([[1.5]]), ints(1, 1), *_RING, num_thresholds=2, slide_steps=2), "1.5 at [0] is outside [0, 1]"),
        (Sample(*_SCORED, *_RING, num_thresholds=3), "needs 9 int64 counts"),
        (Sample(*_RANKED, curve="DET"), "curve must be ROC or PR"),
    ],
)
def auc(
    predictions: Value,
    label: Value,
    positives: Value,
    negatives: Value,
    *,
    curve: str = "ROC",
    num_thresholds: int = 8191,
    slide_steps: int = 1,
) -> tuple[Value, Value, Value]:
    """The last column holds the probability that the label is positive. A negative label is left out."""
    g.require(curve in ("ROC", "PR"), f"curve must be ROC or PR, got {curve!r}")
    g.require(num_thresholds >= 0 and slide_steps >= 0, "num_thresholds and slide_steps must not be negative")
    fits = predictions.rank == 2 and predictions.dtype.kind == "f" and g.size_at_least(predictions.shape[1], 1)
    g.require(fits, f"needs a row of probabilities for each example, got {predictions}")
    rows, width = predictions.shape
    fits = label.dtype.kind in "iu" and g.sizes_equal(label.size, rows)
    g.require(fits, f"needs one integer label for each row of {predictions}, got {label}")
    scores, label = g.reshape(g.slice_axis(predictions, 1, width - 1, 1), (rows,)), g.reshape(label, (rows,))
    scores = g.check(scores, (scores >= 0) & (scores <= 1), "the probability {value} at {position} is outside [0, 1]")
    buckets = g.cast(scores * num_thresholds, g.INT64)
    (hits, positives), (misses, negatives) = (
        _accumulate(state, g.scatter_rows(g.cast(chosen, g.INT64), buckets, num_thresholds + 1), slide_steps)
        for state, chosen in ((positives, label > 0), (negatives, g.equal(label, 0)))
    )
    return _area(hits, misses, curve), positives, negatives
