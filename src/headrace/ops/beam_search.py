"""Beam search over sequences: one step of it, and reading the sentences off all the steps.

A step's result has two levels of offsets: the prefixes of each source, and the rows that continue each prefix.
Those rows are the next step's prefixes.
"""

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.facts import current_facts
from headrace.ops.control.array_reading import joined
from headrace.ops.control.arrays import TensorArray
from headrace.ops.control.define import control_operator
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.values import Ragged, offsets_from, outline, segment_ids
from headrace.sizes import product


def _ranks_lower(scores: Array, width: int, a: int, b: int) -> bool:
    """Between equal scores, as in Fluid, the later prefix wins."""
    return bool(scores[a] < scores[b] or (scores[a] == scores[b] and a // width < b // width))


def _choose(
    source: int,
    offsets: Array,
    finished: Array,
    scores: Array,
    beams: Array,
    counts: Array,
    *,
    width: int,
) -> None:
    """A source's best candidates, by prefix and then best first: none if they had all finished before."""
    size, count = beams.shape[1], 0
    for prefix in range(offsets[source], offsets[source + 1]):
        for candidate in range(prefix * width, prefix * width + (1 if finished[prefix] else width)):
            if count == size and _ranks_lower(scores, width, candidate, beams[source, size - 1]):
                continue
            count = min(count + 1, size)
            place = count - 1
            while place > 0 and _ranks_lower(scores, width, beams[source, place - 1], candidate):
                beams[source, place] = beams[source, place - 1]
                place -= 1
            beams[source, place] = candidate
    for rank in range(count):
        candidate, place = beams[source, rank], rank
        while place > 0 and beams[source, place - 1] // width > candidate // width:
            beams[source, place] = beams[source, place - 1]
            place -= 1
        beams[source, place] = candidate
        if not finished[candidate // width]:
            counts[source] = count


def _cells(table: Value, rows: Value, columns: Value) -> Value:
    return g.take_rows(g.reshape(table, (table.size,)), rows * table.shape[1] + columns)


def _column(x: Value) -> Value:
    return g.reshape(x, (x.size, 1))


def _step(*ids: int, scores: Array | None = None, **attrs: object) -> Sample:
    """Three sources, with two prefixes, none and three. The id 0 ends a sentence."""
    candidates = ragged([2, 0, 3], ragged([1] * 5, floats(5, 4, low=0.1) if scores is None else scores))
    previous = exactly(ids, "int64").reshape(-1, 1), floats(5, 1)
    return Sample(*previous, ints(5, 4), candidates, **{"level": 0, "beam_size": 3, "end_id": 0, **attrs})


@operator(
    "pre_ids pre_scores ids? scores -> selected_ids selected_scores parent_idx?",
    samples=[
        _step(4, 0, 2, 7, 0, beam_size=6),
        _step(0, 0, 2, 7, 1, is_accumulated=False),
        _step(0, 0, 0, 0, 0),
        _step(1, 1, 1, 1, 1, beam_size=6, scores=exactly([[1, 2, 1, 1]] * 5)),
        Sample(ints(2, 1), floats(2, 1), None, ragged([1, 1], floats(2, 5)), level=0, beam_size=2, end_id=-1),
    ],
    rejects=[
        (_step(1, 1, 1), "needs a previous id and score for each row"),
        (_step(1, 1, 1, 1, 1, level=2), "the scores have no level 2"),
        (_step(1, 1, 1, 1, 1, beam_size=0), "beam_size must be positive"),
    ],
)
def beam_search(
    previous_ids: Value,
    previous_scores: Value,
    ids: Value | None,
    candidates: Ragged,
    *,
    level: int,
    beam_size: int,
    end_id: int,
    is_accumulated: bool = True,
) -> tuple[Ragged, Ragged, Value]:
    """The best continuations for each source, and their prefixes. A finished prefix has one: itself again.

    Scores that are not accumulated are probabilities, whose logarithms add to the prefix's score.
    """
    g.require(beam_size > 0, f"beam_size must be positive, got {beam_size}")
    g.require(level >= 0, f"the scores have no level {level}")
    offsets, *inner = candidates.levels[min(level, len(candidates.levels) - 1) :]
    # While a Program is built, a declared depth is only a hint.
    g.require(level < len(candidates.levels) or current_facts().example is None, f"the scores have no level {level}")
    for each in inner:
        offsets = g.take_rows(each, offsets)
    scores = candidates.values
    prefixes, width = grid = scores.shape[0], product(scores.shape[1:])
    fits = g.sizes_equal(previous_ids.size, prefixes) and g.sizes_equal(previous_scores.size, prefixes)
    g.require(fits, f"needs a previous id and score for each row of {scores}")
    g.require(g.size_at_least(width, 1), f"needs candidates for each prefix, got {scores}")
    ids = g.iota(grid, 1) if ids is None else ids
    g.require(ids.dtype.kind in "iu" and g.sizes_equal(ids.size, scores.size), f"needs an id for each of {scores}")

    finished, so_far, scores = g.equal(_column(previous_ids), end_id), _column(previous_scores), g.reshape(scores, grid)
    scores = g.where(finished, so_far, scores if is_accumulated else so_far + g.log(scores))
    ids = g.where(finished, end_id, g.cast(g.reshape(ids, grid), g.INT64))
    finished, scores, ids = (g.reshape(each, (each.size,)) for each in (finished, scores, ids))
    sources = offsets.shape[0] - 1
    outputs = [((sources, beam_size), g.INT64), ((sources,), g.INT64)]
    beams, counts = g.routine(
        _choose, [offsets, finished, scores], outputs, items=sources, work=8 * scores.size, width=width
    )

    kept = outline(counts)
    chosen = _cells(beams, kept.owners, kept.positions)
    parents = g.floor_divide(chosen, width)
    levels = offsets, offsets_from(g.scatter_rows(g.full(parents.shape, 1, g.INT64), parents, prefixes))
    chosen_ids, chosen_scores = (Ragged(_column(g.take_rows(each, chosen)), levels) for each in (ids, scores))
    return chosen_ids, chosen_scores, g.cast(parents, g.INT32)


def _trace_back(
    source: int,
    offsets: Array,
    first_endings: Array,
    parents: Array,
    is_end: Array,
    scores: Array,
    trails: Array,
    lengths: Array,
) -> None:
    """A trail is the rows of a sentence from last to first, without the end ids that repeat. The best comes first."""
    first = offsets[source]
    for sentence in range(first, offsets[source + 1]):
        row, place = first_endings[source] + sentence - first, sentence
        while place > first and scores[trails[place - 1, 0]] < scores[row]:
            trails[place, 0] = trails[place - 1, 0]
            place -= 1
        trails[place, 0] = row
    for sentence in range(first, offsets[source + 1]):
        row, length = parents[trails[sentence, 0]], 1
        while row >= 0:
            if not is_end[row]:
                trails[sentence, length] = row
                length += 1
            row = parents[row]
        lengths[sentence] = length


@control_operator("Ids Scores -> SentenceIds SentenceScores")
def beam_search_decode(ids: TensorArray, scores: TensorArray, *, beam_size: int, end_id: int) -> tuple[Ragged, Ragged]:
    """A sentence for each row of the last step in which a source has any. `beam_size` cannot change that."""
    words, scored = joined(ids), joined(scores).values
    g.require(len(words.levels) == 3, "each step's ids need two levels of offsets, as beam_search gives them")
    rows = words.values.shape[0]
    g.require(g.sizes_equal(words.values.size, rows) and g.sizes_equal(scored.size, rows), "needs a score for each id")
    tokens, scored = g.reshape(words.values, (rows,)), g.reshape(scored, (rows,))

    # A beam is one source at one step.
    step_beams, beam_prefixes, prefix_rows = words.levels
    steps = Ragged(g.iota([beam_prefixes.shape[0] - 1], 0), (step_beams,))
    beams = Ragged(tokens, (g.take_rows(prefix_rows, beam_prefixes),))
    step_prefixes, step_rows = g.take_rows(beam_prefixes, step_beams), g.take_rows(beams.offsets, step_beams)
    times = segment_ids(step_rows, rows)
    parents = g.take_rows(step_rows, times - 1) + words.owners - g.take_rows(step_prefixes, times)
    parents = g.where(times > 0, parents, -1)
    parents = g.check(
        parents, parents < g.take_rows(step_rows, times), "a step has more prefixes than the last had ids"
    )
    message = "the step {position} has {value} sources, fewer than another"
    sources = g.reduce_max(g.check(steps.lengths, g.equal(steps.lengths, g.reduce_max(steps.lengths)), message))

    numbers = g.where(beams.lengths > 0, steps.values, steps.positions)
    last_beams = g.scatter_rows(numbers, steps.positions, g.measure(sources), "maximum")
    sentences = outline(g.take_rows(beams.lengths, last_beams))
    count = sentences.values.shape[0]
    trails, lengths = g.routine(
        _trace_back,
        [sentences.offsets, g.take_rows(beams.starts, last_beams), parents, g.equal(tokens, end_id), scored],
        [((count, steps.count), g.INT64), ((count,), g.INT64)],
        items=sentences.count,
        work=16 * rows,
    )
    out = outline(lengths)
    chosen = _cells(trails, out.owners, g.take_rows(lengths, out.owners) - 1 - out.positions)
    levels = sentences.offsets, out.offsets
    return Ragged(g.take_rows(tokens, chosen), levels), Ragged(g.take_rows(scored, chosen), levels)
