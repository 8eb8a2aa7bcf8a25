"""Operators of click-through models, whose rows may begin with counts of shows and of clicks.

Several of their "gradients" are really statistics, which a parameter server adds up.
"""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.activations import sigmoid, softplus
from headrace.ops.attributes import Long
from headrace.ops.cells import matrix_size, shaped
from headrace.ops.define import operator
from headrace.ops.many_classes import chosen_rows
from headrace.ops.requirements import require_alike
from headrace.ops.samples import Sample, exactly, floats, ragged
from headrace.ops.spans import tensor
from headrace.ops.values import Held, Ragged, cut_like, evenly_cut, outline

_COUNTED, _COUNTS = exactly([[3, 1, 5, -1], [0, 0, 2, 1], [7, 2, -3, 4]]), exactly([[1, 0], [1, 1], [2, 1]])


@operator(
    "X CVM -> Y",
    gradient="CVM X Y@GRAD -> X@GRAD",
    samples=[
        Sample(_COUNTED, _COUNTS),
        Sample(ragged([2, 1], _COUNTED), _COUNTS[1:], use_cvm=False),
        Sample(floats(3, 5), 0 * _COUNTS, use_cvm=False),
    ],
    rejects=[(Sample(floats(3, 1), _COUNTS), "two counts")],
)
def cvm(x: Value, counts: Value, *, use_cvm: bool = True) -> Value:
    """The shows and clicks become the logarithms of the shows and of the click rate, or are dropped."""
    width = matrix_size(x, "X", 1)
    g.require(g.size_at_least(width, 2), f"each row must begin with two counts, got {x}")
    shows, clicks, features = g.split(x, [1, 1, width - 2], 1)
    return g.concat([g.log(shows + 1), g.log(clicks + 1) - g.log(shows + 1), features], 1) if use_cvm else features


@cvm.gradient
def _cvm_grad(counts: Value, x: Value | Ragged, d_y: Value, *, use_cvm: bool = True) -> Held | None:
    """The first two columns get the counts of their example, which may be a sequence."""
    if isinstance(x, Ragged):
        counts = g.take_rows(shaped(counts, "CVM", x.count, 2), x.owners)
    d_features = g.slice_axis(d_y, 1, 2, d_y.shape[1] - 2) if use_cvm else d_y
    return cut_like(g.concat([shaped(counts, "CVM", d_y.shape[0], 2), d_features], 1), x)


def _is_shown(x: Value, slot_dim: int) -> Value:
    """For each element, whether its slot of `slot_dim` columns has been shown."""
    if slot_dim <= 0:
        return g.full(x.shape, 1, g.BOOL)
    g.require(g.sizes_equal(x.shape[1] % slot_dim, 0), f"{x} does not divide into slots of {slot_dim} columns")
    slots = g.reshape(x, (x.shape[0], x.shape[1] // slot_dim, slot_dim))
    return g.reshape(g.broadcast(~(g.absolute(g.slice_axis(slots, 2, 0, 1)) < 1e-7), slots.shape), x.shape)


_SUMS = exactly([10, 20, 10, 5]), exactly([1, -4, 0, 2]), exactly([30, 10, 10, 8])
_SLOTS = exactly([[3, 1, 0, -1], [0, 5, 0, 1], [7, 2, 0, 4]])


@operator(
    "X BatchSize BatchSum BatchSquareSum scale_w? bias? -> Y Means Scales",
    gradient="Means Scales X Y@GRAD bias? scale_w?"
    " -> BatchSize@GRAD BatchSquareSum@GRAD BatchSum@GRAD X@GRAD bias@GRAD scale_w@GRAD",
    ignores="summary_decay_rate sync_stats data_layout",
    samples=[
        Sample(floats(5, 4), *_SUMS, floats(4), floats(4), enable_scale_and_shift=True),
        Sample(floats(5, 4), *_SUMS, epsilon=1e-3),
        Sample(_SLOTS, *_SUMS, slot_dim=2),
        Sample(_SLOTS, *_SUMS, floats(4), floats(4), slot_dim=2, enable_scale_and_shift=True),
    ],
    rejects=[
        (Sample(floats(5, 3), *_SUMS), "BatchSize must have the shape [3]"),
        (Sample(floats(5, 4), *_SUMS, slot_dim=3), "slots of 3 columns"),
        (Sample(floats(5, 4), *_SUMS, enable_scale_and_shift=True), "needs scale_w and bias"),
    ],
)
def data_norm(
    x: Value,
    count: Value,
    total: Value,
    squares: Value,
    gain: Value | None,
    bias: Value | None,
    *,
    epsilon: float = 1e-4,
    slot_dim: int = -1,
    enable_scale_and_shift: bool = False,
) -> tuple[Value, Value, Value]:
    """Standardises each column by stored sums. `epsilon` enters only their gradient."""
    width = matrix_size(x, "X", 1)
    count = shaped(count, "BatchSize", width)
    mean, scale = shaped(total, "BatchSum", width) / count, g.sqrt(count / shaped(squares, "BatchSquareSum", width))
    y = (x - mean) * scale
    if enable_scale_and_shift:
        g.require(gain is not None and bias is not None, "enable_scale_and_shift needs scale_w and bias")
        assert gain is not None and bias is not None
        y = y * shaped(gain, "scale_w", width) + shaped(bias, "bias", width)
    return g.where(_is_shown(x, slot_dim), y, 0), mean, scale


@data_norm.gradient
def _data_norm_grad(
    mean: Value,
    scale: Value,
    x: Value,
    d_y: Value,
    bias: Value | None,
    gain: Value | None,
    *,
    epsilon: float = 1e-4,
    slot_dim: int = -1,
    enable_scale_and_shift: bool = False,
) -> tuple[Value | None, ...]:
    """The stored sums get those of this batch; with slots, its averages."""
    is_shown, centred = _is_shown(x, slot_dim), x - mean

    def summed(values: Value) -> Value:
        return g.reduce_sum(g.where(is_shown, values, 0), [0])

    count = summed(g.full(x.shape, 1, x.dtype))
    divisor = g.maximum(count, 1) if slot_dim > 0 else 1
    sums = count / divisor, summed(centred * centred) / divisor + count * epsilon, summed(x) / divisor
    if gain is None or not enable_scale_and_shift:
        return *sums, d_y * scale, None, None
    return *sums, g.where(is_shown, d_y * scale * gain, 0), summed(d_y), summed(d_y * centred) * scale


def _targets(label: Value) -> tuple[Value, Value]:
    """How many cross entropies a label stands for, and the sum of their targets."""
    clicked = g.cast(label >= -1, label.dtype)
    return 1 + g.cast(label >= 0, label.dtype), g.where(label < 0, clicked, label)


_TAUGHT = exactly([-2, -1, 0, 0.3, 1, 1.8]).reshape(6, 1)


@operator(
    "X Label -> Y",
    gradient="Label X Y@GRAD -> X@GRAD",
    samples=[
        Sample(floats(6, 1, low=-4, high=4), _TAUGHT),
        Sample(exactly([[-3], [3], [2], [0], [-1], [40]]), _TAUGHT, soft_max_up_bound=2, soft_max_lower_bound=-2),
    ],
    rejects=[(Sample(floats(5, 1), _TAUGHT), "the same shape")],
)
def teacher_student_sigmoid_loss(
    x: Value, label: Value, *, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0
) -> Value:
    """A label is the click, 0 or 1, plus the teacher's probability; or with no teacher, the click minus 2."""
    require_alike(x, label)
    terms, targets = _targets(label)
    loss: Value = terms * softplus(x) - targets * x
    return loss


@teacher_student_sigmoid_loss.gradient
def _teacher_student_sigmoid_loss_grad(
    label: Value, x: Value, d_y: Value, *, soft_max_up_bound: float = 15.0, soft_max_lower_bound: float = -15.0
) -> Value:
    terms, targets = _targets(label)
    return g.where((x >= soft_max_up_bound) | (x <= soft_max_lower_bound), 0, (terms * sigmoid(x) - targets) * d_y)


def _sources(kept: Ragged, starts: Value) -> Value:
    """For each row of the examples that are kept, the row that it was."""
    return g.take_rows(starts, kept.owners) + kept.positions


_TAGS = ragged([2, 1, 2], exactly([[1], [2], [3], [4], [1]], "int64"))


@operator(
    "Ins Ins_tag Filter_tag -> Out LossWeight IndexMap",
    gradient="IndexMap Ins LossWeight Out@GRAD -> Ins@GRAD",
    samples=[
        Sample(ragged([2, 1, 3], floats(6, 2)), _TAGS, exactly([1, 7], "int64"), is_lod=True),
        Sample(floats(3, 2), _TAGS, exactly([3, 4], "int64"), is_lod=False),
        Sample(floats(3, 2), _TAGS, exactly([9], "int64"), is_lod=False, out_val_if_empty=5),
    ],
    rejects=[
        (Sample(floats(4, 2), _TAGS, exactly([9], "int64"), is_lod=False), "tags for each of 4 examples"),
        (Sample(floats(3, 2), _TAGS, floats(1), is_lod=False), "must be integers"),
    ],
)
def filter_by_instag(
    x: Value | Ragged, tags: Ragged, wanted: Value, *, is_lod: bool, out_val_if_empty: Long = 0
) -> tuple[Ragged, Ragged, Ragged]:
    """The examples that have a wanted tag; a weight of 1 for each; and its new start, old start and length.

    If there are none, it gives one row of `out_val_if_empty` with a weight of 0.
    """
    rows = tensor(x)
    examples = x if is_lod and isinstance(x, Ragged) else evenly_cut(rows, matrix_size(rows, "Ins", 0), 1)
    g.require(
        g.sizes_equal(tags.count, examples.count), f"needs a sequence of tags for each of {examples.count} examples"
    )
    g.require({tags.values.dtype.kind, wanted.dtype.kind} <= set("iu"), "the tags must be integers")
    held = g.cast(g.reshape(tags.values, (tags.values.shape[0], 1)), g.INT64)
    matches = g.reduce_sum(g.cast(g.equal(held, g.cast(g.reshape(wanted, [wanted.size]), g.INT64)), g.INT64), [1])
    is_kept = g.minimum(g.scatter_rows(matches, tags.owners, tags.count), 1)
    found = g.reduce_sum(is_kept)
    count = g.measure(g.maximum(found, 1))
    chosen = g.arg_top(is_kept, count)
    starts, lengths = (g.where(found > 0, g.take_rows(each, chosen), 1) for each in (examples.starts, examples.lengths))
    kept = outline(lengths)
    out = g.where(found > 0, g.take_rows(rows, _sources(kept, starts)), out_val_if_empty)
    weights = g.broadcast(g.cast(found > 0, rows.dtype), (count, 1))
    places = g.concat([g.reshape(each, (count, 1)) for each in (kept.starts, starts, lengths)], 1)
    return kept.holding(out), evenly_cut(weights, count, 1), evenly_cut(places, count, 1)


@filter_by_instag.gradient
def _filter_by_instag_grad(places: Value, x: Value, weights: Value, d_out: Value) -> Value:
    _, starts, lengths = (g.reshape(each, places.shape[:1]) for each in g.split(places, [1, 1, 1], 1))
    d_rows = g.where(g.reduce_max(weights) > 0, d_out, 0)
    return g.scatter_rows(d_rows, _sources(outline(lengths, d_out.shape[0]), starts), x.shape[0])


def _numpy_rank_attention(x: Array, ranks: Array, weights: Array) -> Array:
    blocks, out = weights.reshape(2, 2, x.shape[1], -1), np.zeros((len(x), weights.shape[1]), x.dtype)
    for example, (own, *others) in enumerate(ranks):
        for rank, row in zip(others[::2], others[1::2]):
            out[example] += x[row] @ blocks[own - 1, rank - 1] if min(own, rank) > 0 else 0
    return out


_RANKS = exactly([[1, 1, 0, 2, 1], [2, 1, 0, 2, 1], [1, 1, 2, -1, -1], [-1, -1, -1, -1, -1]], "int32")


@operator(
    "X RankOffset RankParam -> Out",
    gradient="Out@GRAD RankOffset RankParam X -> RankParam@GRAD",
    samples=[Sample(floats(4, 3), _RANKS, floats(12, 5), MaxRank=2).against(_numpy_rank_attention)],
    rejects=[(Sample(floats(4, 3), _RANKS + 1, floats(12, 5), MaxRank=2), "the rank 3 at [1, 0] is outside [0, 3)")],
)
def rank_attention(x: Value, ranks: Value, weights: Value, *, MaxRank: int = 3) -> Value:
    """Each row of `ranks` has an example's rank, then (rank, row) for each that it sees. Ranks below 1 mean none.

    Each row that is seen is multiplied by the block of weights for the two ranks, and those products are summed.
    """
    batch, pairs, size = matrix_size(x, "X", 0), MaxRank * MaxRank, matrix_size(weights, "RankParam", 1)
    blocks = g.reshape(shaped(weights, "RankParam", pairs * x.shape[1], size), (pairs, x.shape[1], size))
    ranks = g.maximum(shaped(ranks, "RankOffset", batch, 2 * MaxRank + 1), 0)
    own, other = (
        g.checked_index(each, MaxRank + 1, "rank") - 1
        for each in (g.slice_axis(ranks, 1, 0, 1), g.slice_axis(ranks, 1, 1, MaxRank, 2))
    )
    is_seen = (own >= 0) & (other >= 0)
    rows = g.checked_index(g.where(is_seen, g.slice_axis(ranks, 1, 2, MaxRank, 2), 0), batch, "row")
    products = g.reshape(g.contract("ni,pio->npo", x, blocks), (batch * pairs, size))
    terms = chosen_rows(products, rows * pairs + own * MaxRank + other)
    return g.reduce_sum(g.where(g.along_axis(is_seen, 0, 3), terms, 0), [1])
