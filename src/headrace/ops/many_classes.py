"""Losses over so many classes that each example scores only a few rows of the weights."""

import math

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.random import Key, fold_in, random_bits
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.registry import Randomness
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.ops.values import Saved, SelectedRows
from headrace.sizes import Shape

SAMPLERS = ("uniform", "log_uniform", "custom_dist")
"""In the order of the numbers in nce's attribute."""

_LARGEST_LOGIT = 40
# Nothing is fetched from afar without `epmap`, which is refused.
_IGNORED = "is_sparse remote_prefetch"

_Gradients = tuple[Value | None, Value | SelectedRows, Value]


def chosen_rows(table: Value, chosen: Value) -> Value:
    return g.reshape(g.take_rows(table, g.reshape(chosen, (chosen.size,))), chosen.shape + table.shape[1:])


def _logits(x: Value, weights: Value, bias: Value | None, chosen: Value) -> Value:
    """The score of each example for each of the rows chosen for it."""
    fits = x.rank == weights.rank == 2 and g.sizes_equal(x.shape[1], weights.shape[1])
    g.require(fits and x.dtype.kind == "f", f"cannot score the rows of {x} with those of {weights}")
    g.require(g.sizes_equal(chosen.shape[0], x.shape[0]), f"needs one label for each row of {x}")
    logits = g.reduce_sum(_for_each_choice(x) * chosen_rows(weights, chosen), [2])
    if bias is None:
        return logits
    g.require(g.sizes_equal(bias.size, weights.shape[0]), f"needs a bias for each row of {weights}, got {bias}")
    return logits + chosen_rows(g.reshape(bias, (bias.size,)), chosen)


def _for_each_choice(x: Value) -> Value:
    return g.reshape(x, (x.shape[0], 1, x.shape[1]))


def _gradients(
    d_logits: Value, x: Value, weights: Value, bias: Value | None, chosen: Value, is_sparse: bool
) -> _Gradients:
    """Those of the bias, the weights and `x`. As in Fluid, only the weights' can be sparse."""
    (height, width), rows = weights.shape, g.reshape(chosen, (chosen.size,))
    d_x = g.reduce_sum(g.along_axis(d_logits, 0, 3) * chosen_rows(weights, chosen), [1])
    d_rows = g.reshape(g.along_axis(d_logits, 0, 3) * _for_each_choice(x), (chosen.size, width))
    d_weights = SelectedRows(d_rows, rows, height, merged=True) if is_sparse else g.scatter_rows(d_rows, rows, height)
    if bias is None:
        return None, d_weights, d_x
    return g.reshape(g.scatter_rows(g.reshape(d_logits, rows.shape), rows, height), bias.shape), d_weights, d_x


def _softplus(x: Value) -> Value:
    return g.maximum(x, 0) + g.log(1 + g.exp(-g.absolute(x)))


def _sigmoid(x: Value) -> Value:
    return 1 / (1 + g.exp(-x))


def fine_fractions(key: Key, shape: Shape) -> Value:
    """Uniform on [0, 1), and fine enough to be fair to millions of classes."""
    return g.cast(g.cast(random_bits(key, shape), g.INT64), g.FLOAT64) * 2.0**-32


def _draw(key: Key, shape: Shape, classes: int, sampler: int, aliases: Value | None, odds: Value | None) -> Value:
    fractions = fine_fractions(key, shape)
    if SAMPLERS[sampler] == "log_uniform":  # which never gives the last class
        return g.cast(g.exp(fractions * math.log(classes)), g.INT64) - 1
    drawn = g.cast(fractions * classes, g.INT64)
    if SAMPLERS[sampler] == "uniform":
        return drawn
    alias = g.cast(_entries(aliases, "CustomDistAlias", classes, drawn), g.INT64)
    stays = fine_fractions(fold_in(key, 1), shape) < g.cast(
        _entries(odds, "CustomDistAliasProbs", classes, drawn), g.FLOAT64
    )
    return g.where(stays | (alias < 0), drawn, alias)


def _entries(table: Value | None, slot: str, classes: int, chosen: Value) -> Value:
    g.require(table is not None and g.shapes_equal(table.shape, (classes,)), f"{slot} needs an entry for each class")
    assert table is not None
    return chosen_rows(table, chosen)


def _noise(chosen: Value, like: Value, classes: int, draws: int, sampler: int, custom: Value | None) -> Value:
    """How often each chosen class is expected among the draws."""
    if SAMPLERS[sampler] == "uniform":
        return g.full(chosen.shape, draws / classes, like.dtype)
    if SAMPLERS[sampler] == "log_uniform":
        return g.cast(g.log(1 + 1 / g.cast(chosen + 1, g.FLOAT64)) * (draws / math.log(classes)), like.dtype)
    return g.cast(_entries(custom, "CustomDistProbs", classes, chosen), like.dtype) * draws


def _weighted(rows: Value, weight: Value | None) -> Value:
    if weight is None:
        return rows
    g.require(g.sizes_equal(weight.size, rows.shape[0]), f"needs one sample weight for each example, got {weight}")
    return rows * g.reshape(weight, (rows.shape[0], 1))


_EXAMPLES = floats(4, 3), ints(4, 1, high=5), floats(5, 3)
_CUSTOM = exactly([0.1, 0.2, 0.2, 0.2, 0.3]), exactly([4, -1, -1, -1, -1], "int32"), exactly([0.5, 1, 1, 1, 1])
_NEGATIVES = {"num_total_classes": 5, "num_neg_samples": 3, "custom_neg_classes": [4, 0, 2]}


@operator(
    "Input Label Weight Bias? SampleWeight? CustomDistProbs? CustomDistAlias? CustomDistAliasProbs?"
    " -> Cost SampleLogits SampleLabels",
    gradient="Bias? Cost@GRAD CustomDistAlias? CustomDistAliasProbs? CustomDistProbs? Input Label SampleLabels"
    " SampleLogits SampleWeight? Weight -> Bias@GRAD Weight@GRAD Input@GRAD",
    ignores=_IGNORED,
    lod_from="",
    samples=[
        Sample(*_EXAMPLES, floats(5, 1), num_total_classes=5, sampler=1).random(),
        Sample(*_EXAMPLES, floats(5, 1), floats(4, 1), **_NEGATIVES),
        Sample(floats(4, 3), ints(4, 2, high=5), floats(5, 3), sampler=1, is_sparse=True, **_NEGATIVES),
        Sample(*_EXAMPLES, floats(5, 1), None, *_CUSTOM, sampler=2, **_NEGATIVES),
    ],
    rejects=[
        (Sample(floats(1, 3), ints(1, 1, low=5, high=6), floats(5, 3), **_NEGATIVES), "5 at [0, 0] is outside [0, 5)"),
        (Sample(*_EXAMPLES, num_total_classes=6), "a row of weights for each of 6 classes"),
        (Sample(*_EXAMPLES, num_total_classes=5, sampler=2), "CustomDistAlias needs an entry for each class"),
        (Sample(*_EXAMPLES, num_total_classes=5, custom_neg_classes=[1]), "must list num_neg_samples classes"),
    ],
)
def nce(
    x: Value,
    label: Value,
    weights: Value,
    bias: Value | None,
    sample_weight: Value | None,
    custom: Value | None,
    aliases: Value | None,
    alias_odds: Value | None,
    *,
    num_total_classes: int,
    num_neg_samples: int = 10,
    sampler: int = 0,
    seed: int = 0,
    custom_neg_classes: Ints = (),
    random: Randomness,
) -> tuple[Value, Value, Value]:
    """The loss of telling the labels from classes drawn as noise; the sigmoid of each one's score; and the classes."""
    classes, draws = num_total_classes, num_neg_samples
    g.require(sampler in range(len(SAMPLERS)), f"there is no sampler {sampler}")
    g.require(classes > 1 and draws > 0, "needs at least two classes, and a negative sample")
    fits = g.shapes_equal(weights.shape[:1], (classes,))
    g.require(fits, f"needs a row of weights for each of {classes} classes, got {weights}")
    g.require(label.rank in (1, 2), f"needs a row of labels for each example, got {label}")
    shape = (label.shape[0], draws)
    if custom_neg_classes:
        g.require(len(custom_neg_classes) == draws, "custom_neg_classes must list num_neg_samples classes")
        negatives = g.broadcast(g.constant(custom_neg_classes, g.INT64), shape)
    else:
        negatives = _draw(random.fresh(seed), shape, classes, sampler, aliases, alias_odds)
    labels = g.along_axis(g.checked_index(label, classes, "label"), 0, 2)
    chosen = g.concat([labels, g.checked_index(negatives, classes, "negative class")], 1)

    logits, noise = _logits(x, weights, bias, chosen), _noise(chosen, x, classes, draws, sampler, custom)
    odds = _sigmoid(logits)
    is_label = g.iota(chosen.shape, 1) < labels.shape[1]
    costs = g.log(odds + noise) + g.where(is_label, _softplus(-logits), -g.log(noise))
    return _weighted(g.reduce_sum(costs, [1], keep=True), sample_weight), odds, chosen


@nce.gradient
def _nce_grad(
    bias: Value | None,
    d_cost: Value,
    aliases: Value | None,
    alias_odds: Value | None,
    custom: Value | None,
    x: Value,
    label: Value,
    chosen: Value,
    odds: Value,
    sample_weight: Value | None,
    weights: Value,
    *,
    num_total_classes: int,
    num_neg_samples: int = 10,
    sampler: int = 0,
    is_sparse: bool = False,
) -> _Gradients:
    noise = _noise(chosen, x, num_total_classes, num_neg_samples, sampler, custom)
    is_label = g.iota(chosen.shape, 1) < chosen.shape[1] - num_neg_samples
    slopes = g.where(is_label, -noise, odds) / (odds + noise) * (1 - odds)
    return _gradients(slopes * _weighted(d_cost, sample_weight), x, weights, bias, chosen, is_sparse)


def _paths(
    label: Value, table: Value | None, codes: Value | None, weights: Value, classes: int
) -> tuple[Value, Value, Value]:
    """For each example and depth: whether its path is that long, the node there, and the branch that it takes."""
    if table is None or codes is None:
        g.require(table is codes, "a custom tree needs both PathTable and PathCode")
        fits = classes > 1 and weights.rank == 2 and g.size_at_least(weights.shape[0], classes - 1)
        g.require(fits, f"needs two or more classes, and a row of weights for all but one; got {classes} and {weights}")
        g.require(label.rank > 0 and g.sizes_equal(label.size, label.shape[0]), f"needs one label a row, got {label}")
        # Nodes are numbered as in a heap, from 1, and the leaves follow the inner ones.
        leaves = g.reshape(g.checked_index(label, classes, "label"), (label.size, 1)) + classes
        below = g.floor_divide(leaves, g.constant([1 << up for up in range((classes - 1).bit_length())], g.INT64))
        nodes, codes = (below >> 1) - 1, below & 1
        on_path = nodes >= 0
    else:
        fits = table.rank == 2 and table.dtype.kind in "iu" and g.shapes_equal(table.shape, codes.shape)
        g.require(fits, f"needs a row of nodes and a row of branches for each example, got {table} and {codes}")
        on_path = g.iota(table.shape, 1) < g.first_true(table < 0, 1, keep=True)
        nodes = g.checked_index(g.where(on_path, table, 0), weights.shape[0], "node")
    # Beyond its end a path stays at a node in use, so that a sparse gradient lists no other.
    nodes = g.where(on_path, nodes, g.maximum(g.reduce_max(nodes), 0))
    return on_path, nodes, g.cast(on_path & ~g.equal(codes, 0), weights.dtype)


def _node_logits(x: Value, weights: Value, bias: Value | None, on_path: Value, nodes: Value) -> Value:
    logits = g.where(on_path, _logits(x, weights, bias, nodes), 0)
    return g.minimum(g.maximum(logits, -_LARGEST_LOGIT), _LARGEST_LOGIT)


_TREE = exactly([[0, 2, -1], [0, 1, 4], [0, -1, -1]], "int64"), exactly([[1, 0, -1], [0, 1, 1], [1, -1, -1]], "int64")


@operator(
    "X W Label PathTable? PathCode? Bias? -> Out PreOut W_Out",
    gradient="Bias? Label Out@GRAD PathCode? PathTable? PreOut W X -> Bias@GRAD W@GRAD X@GRAD",
    scratch="PreOut",
    ignores=_IGNORED,
    samples=[
        Sample(floats(9, 3), floats(5, 3), ints(9, 1, high=6), None, None, floats(5, 1), num_classes=6),
        Sample(floats(5, 3), floats(3, 3), ints(5, 1, high=4), num_classes=4),
        Sample(floats(3, 2), floats(5, 2), ints(3, 1), *_TREE, floats(5, 1), num_classes=5),
        Sample(floats(3, 2), floats(5, 2), ints(3, 1), *_TREE, num_classes=5, is_sparse=True),
    ],
    rejects=[
        (Sample(floats(1, 3), floats(1, 3), ints(1, 1, low=2, high=3)), "the label 2 at [0, 0] is outside [0, 2)"),
        (Sample(floats(3, 2), floats(4, 2), ints(3, 1), *_TREE), "the node 4 at [1, 2] is outside [0, 4)"),
        (Sample(floats(3, 2), floats(5, 2), ints(3, 1), _TREE[0]), "both PathTable and PathCode"),
    ],
)
def hierarchical_sigmoid(
    x: Value,
    weights: Value,
    label: Value,
    table: Value | None,
    codes: Value | None,
    bias: Value | None,
    *,
    num_classes: int = 2,
) -> tuple[Value, None, None]:
    """The loss of each choice on the way down a tree. As in Fluid, each level that a path lacks adds log 2."""
    on_path, nodes, branches = _paths(label, table, codes, weights, num_classes)
    logits = _node_logits(x, weights, bias, on_path, nodes)
    return g.reduce_sum(_softplus(logits) - branches * logits, [1], keep=True), None, None


@hierarchical_sigmoid.gradient
def _hierarchical_sigmoid_grad(
    bias: Value | None,
    label: Value,
    d_out: Value,
    codes: Value | None,
    table: Value | None,
    unused: Value | Saved,
    weights: Value,
    x: Value,
    *,
    num_classes: int = 2,
    is_sparse: bool = False,
) -> _Gradients:
    """A logit beyond the limit still gets the gradient that it would have there."""
    on_path, nodes, branches = _paths(label, table, codes, weights, num_classes)
    slopes = _sigmoid(_node_logits(x, weights, bias, on_path, nodes)) - branches
    return _gradients(g.where(on_path, slopes * d_out, 0), x, weights, bias, nodes, is_sparse)
