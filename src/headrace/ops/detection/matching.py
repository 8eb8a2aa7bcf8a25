"""Training targets for SSD: which object each prior stands for, and which priors stand for the background."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.facts import current_facts
from headrace.graph.ordering import arg_top_above
from headrace.ops.define import operator
from headrace.ops.detection.suppression import Chosen, best
from headrace.ops.samples import Sample, exactly, floats, ints, ragged
from headrace.ops.spans import tensor
from headrace.ops.values import Ragged, evenly_cut

_UNMATCHED = -1
_LEAST_SIMILARITY = 1e-6


def _best_free_column(similarity: Array, row: int, matches: Array, image: int) -> int:
    best, highest = _UNMATCHED, _LEAST_SIMILARITY
    for column in range(similarity.shape[1]):
        if similarity[row, column] > highest and matches[image, column] == 0:
            best, highest = column, similarity[row, column]
    return best


def _match(
    image: int, similarity: Array, offsets: Array, matches: Array, values: Array, wishes: Array, *, least: float
) -> None:
    """`matches` counts rows from 1. `wishes` holds the best free column of each row that has no match yet."""
    first, end = offsets[image], offsets[image + 1]
    for row in range(first, end):
        wishes[row] = _best_free_column(similarity, row, matches, image)
    for _ in range(first, end):
        winner, won, highest = _UNMATCHED, _UNMATCHED, 0.0
        for row in range(first, end):
            column = wishes[row]
            if column >= 0 and (
                similarity[row, column] > highest or (similarity[row, column] == highest and column < won)
            ):
                winner, won, highest = row, column, similarity[row, column]
        if winner == _UNMATCHED:
            break
        matches[image, won], values[image, won], wishes[winner] = winner - first + 1, highest, _UNMATCHED
        for row in range(first, end):
            if wishes[row] == won:
                wishes[row] = _best_free_column(similarity, row, matches, image)
    if least < np.inf:
        _match_the_rest(image, similarity, first, end, matches, values, least)


def _match_the_rest(
    image: int, similarity: Array, first: int, end: int, matches: Array, values: Array, least: float
) -> None:
    for column in range(similarity.shape[1]):
        if matches[image, column] == 0:
            for row in range(first, end):
                if similarity[row, column] >= least and similarity[row, column] > values[image, column]:
                    matches[image, column], values[image, column] = row - first + 1, similarity[row, column]


_TIED = exactly([[2, 2, 0, 2], [2, 2, 0, 2], [0, 0, 0, 0], [1, 2, 0, 0]]) / 4


@operator(
    "DistMat -> ColToRowMatchIndices ColToRowMatchDist",
    samples=[
        Sample(ragged([3, 1, 4], floats(8, 11, low=0)), match_type="per_prediction", dist_threshold=0.6),
        Sample(ragged([6, 2], floats(8, 4, low=0))),
        Sample(_TIED),
        Sample(_TIED[:2], match_type="per_prediction"),
        Sample(ragged([0, 1], exactly([[0.5, 0.75]]))).against(
            lambda _: (exactly([[-1, -1], [-1, 0]], "int32"), exactly([[0.0, 0.0], [0.0, 0.75]]))
        ),
    ],
    rejects=[
        (Sample(_TIED, match_type="best"), "match_type must be bipartite or per_prediction"),
        (Sample(floats(3)), "needs a matrix of floats"),
        (Sample(ragged([1], ragged([4], _TIED))), "one level of sequences"),
    ],
)
def bipartite_match(
    similarities: Value | Ragged, *, match_type: str = "bipartite", dist_threshold: float = 0.5
) -> tuple[Value, Value]:
    """In each sequence, pairs the most similar row and column, again and again. Gives each column's row, or -1.

    With `per_prediction`, a column that is left over takes its best row, if that reaches `dist_threshold`.
    """
    known = match_type in ("bipartite", "per_prediction")
    g.require(known, f"match_type must be bipartite or per_prediction, got {match_type!r}")
    x = tensor(similarities)
    g.require(x.rank == 2 and x.dtype.kind == "f", f"needs a matrix of floats, got {x}")
    images = similarities if isinstance(similarities, Ragged) else evenly_cut(x, 1, x.shape[0])
    g.require(len(images.levels) == 1, "needs one level of sequences, one for each image")
    shape = (images.count, x.shape[1])
    matches, values, _ = g.routine(
        _match,
        [x, images.offsets],
        [(shape, g.INT32), (shape, x.dtype), (x.shape[:1], g.INT64)],
        items=images.count,
        work=32 * x.size,
        least=max(dist_threshold, _LEAST_SIMILARITY) if match_type == "per_prediction" else np.inf,
    )
    return matches - 1, values


def _require_matches(matches: Value) -> None:
    fits = matches.rank == 2 and matches.dtype.kind == "i"
    g.require(fits, f"MatchIndices needs a row of integers for each image, got {matches}")


_MATCHES = exactly([[1, -1, 0, -1, -1], [-1, -1, -1, -1, -1], [2, 2, -1, 0, -1]], "int32")
_NEGATIVES = ragged([2, 0, 2], exactly([[1], [4], [2], [0]], "int32"))


@operator(
    "X MatchIndices NegIndices? -> Out OutWeight",
    samples=[
        Sample(ragged([2, 1, 3], ints(6, 1, 1, dtype="int32")), _MATCHES, _NEGATIVES, mismatch_value=7),
        Sample(ragged([2, 0, 3], floats(5, 5, 4)), _MATCHES),
        Sample(ragged([2, 0, 3], floats(5, 2, 1)), _MATCHES, _NEGATIVES, mismatch_value=-1),
    ],
    rejects=[
        (Sample(ragged([2, 1, 2], floats(5, 1, 1)), _MATCHES), "the match 2 at [2, 0] is not an object of that image"),
        (Sample(ragged([2, 3], floats(5, 1, 1)), _MATCHES), "a sequence for each of the 3 images"),
        (Sample(ragged([2, 1, 3], floats(6, 1)), _MATCHES), "X needs 3 axes"),
        (Sample(ragged([2, 1, 3], floats(6, 1, 1)), _MATCHES[:, :4], _NEGATIVES), "the negative index 4 at [1]"),
    ],
)
def target_assign(
    objects: Ragged, matches: Value, negatives: Ragged | None, *, mismatch_value: int = 0
) -> tuple[Value, Value]:
    """Each prior takes `objects[match, prior]`, where the second axis repeats as needed. Negatives weigh 1 too."""
    x = objects.values
    g.require(x.rank == 3, f"X needs 3 axes, got {x}")
    _require_matches(matches)
    (images, priors), (rows, choices, width) = matches.shape, x.shape
    for slot, given in (("X", objects), ("NegIndices", negatives)):
        fits = given is None or g.sizes_equal(given.count, images)
        g.require(fits, f"{slot} needs a sequence for each of the {images} images in MatchIndices")
    matches = g.cast(matches, g.INT64)
    valid = matches < g.reshape(objects.lengths, (images, 1))
    matches = g.check(matches, valid, "the match {value} at {position} is not an object of that image")
    places = (g.reshape(objects.starts, (images, 1)) + matches) * choices + g.fmod(g.iota([priors], 0), choices)
    taken = g.take_rows(g.reshape(x, (rows * choices, width)), g.reshape(places, (images * priors,)))
    positive = counted = g.reshape(matches >= 0, (images * priors, 1))
    if negatives is not None:
        columns = g.checked_index(g.reshape(negatives.values, negatives.owners.shape), priors, "negative index")
        ones = g.full((columns.size, 1), 1, g.INT32)
        negative = g.scatter_rows(ones, negatives.owners * priors + columns, images * priors) > 0
        positive, counted = positive & ~negative, positive | negative
    targets = g.reshape(g.where(positive, taken, mismatch_value), (images, priors, width))
    return targets, g.reshape(g.cast(counted, g.FLOAT32), (images, priors, 1))


_SPARSE = exactly([[0, -1, -1, -1, 1, -1, -1, -1], [-1] * 8, [0, 0, 1, 2, -1, -1, 0, -1]], "int32")
_LOSSES, _OVERLAPS = floats(3, 8, low=0), floats(3, 8, low=0, high=0.6)


@operator(
    "ClsLoss LocLoss? MatchIndices MatchDist -> NegIndices UpdatedMatchIndices",
    samples=[
        Sample(_LOSSES, None, _SPARSE, _OVERLAPS, neg_pos_ratio=1.8),
        Sample(_LOSSES, _LOSSES, _SPARSE, _OVERLAPS, neg_dist_threshold=0.3, sample_size=1),
        Sample(_LOSSES, _LOSSES, _SPARSE, _OVERLAPS, mining_type="hard_example", sample_size=3),
    ],
    rejects=[
        (Sample(_LOSSES, None, _SPARSE, _OVERLAPS, mining_type="all"), "mining_type must be"),
        (Sample(_LOSSES, None, _SPARSE, _OVERLAPS, mining_type="hard_example"), "sample_size must be positive"),
        (Sample(_LOSSES, None, _SPARSE, _OVERLAPS, neg_pos_ratio=0), "neg_pos_ratio must be positive"),
        (Sample(floats(3, 7), None, _SPARSE, _OVERLAPS), "a number for each image and prior"),
    ],
)
def mine_hard_examples(
    class_loss: Value | Ragged,
    location_loss: Value | None,
    matches: Value,
    overlaps: Value,
    *,
    neg_pos_ratio: float = 1,
    neg_dist_threshold: float = 0.5,
    sample_size: int = 0,
    mining_type: str = "max_negative",
) -> tuple[Ragged, Value]:
    """The unmatched priors with the highest losses. `hard_example` ranks matched ones too, and unmatches the rest."""
    known = mining_type in ("max_negative", "hard_example")
    g.require(known, f"mining_type must be max_negative or hard_example, got {mining_type!r}")
    _require_matches(matches)
    losses = tensor(class_loss)
    if current_facts().example is None:  # ssd_loss declares one column, and gives the true shape as the step runs
        losses = g.full(matches.shape, 0, losses.dtype)
    for each in (losses, location_loss, overlaps):
        fits = each is None or g.shapes_equal(each.shape, matches.shape)
        g.require(fits, f"needs a number for each image and prior, as in {matches}; got {each}")
    (images, priors), unmatched = matches.shape, matches < 0
    if mining_type == "max_negative":
        g.require(neg_pos_ratio > 0, f"neg_pos_ratio must be positive, got {neg_pos_ratio}")
        losses = g.where(unmatched & (overlaps < neg_dist_threshold), losses, -np.inf)
        wanted = g.cast(g.minimum(g.reduce_sum(g.cast(~unmatched, g.FLOAT32), [1]) * neg_pos_ratio, priors), g.INT64)
    else:
        g.require(sample_size > 0, f"sample_size must be positive, got {sample_size}")
        losses = losses if location_loss is None else losses + location_loss
        wanted = g.full([images], sample_size, g.INT64)
    hardest = Chosen(*arg_top_above(losses, -np.inf, wanted, priors))
    if mining_type == "hard_example":
        is_hard = g.scatter(g.cast(hardest.used, g.INT32), hardest.positions, 1, priors) > 0
        hardest, matches = best(g.cast(is_hard & unmatched, g.FLOAT32), 0), g.where(is_hard, matches, _UNMATCHED)
    hardest = hardest.sorted_by(hardest.positions)
    return hardest.packed(g.reshape(g.cast(hardest.positions, g.INT32), (images, priors, 1))), matches
