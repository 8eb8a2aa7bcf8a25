"""Losses and decoders of whole sequences, and losses over many classes: against their definitions, and at length."""

import itertools
import math

import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers


def sequences(rows, lengths):
    return fluid.create_lod_tensor(np.asarray(rows), [list(lengths)], fluid.CPUPlace())


def column(numbers, dtype="int64"):
    return np.array(numbers, dtype).reshape(-1, 1)


def holding(array, name="weights"):
    return fluid.ParamAttr(name, initializer=fluid.initializer.NumpyArrayInitializer(array))


def log_softmax(x):
    x = x.astype("float64") - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(executor):
    def run(fetches, **feed):
        return [np.array(each) for each in executor.run(feed=feed, fetch_list=fetches, return_numpy=False)]

    return run


@pytest.fixture
def start(executor):
    return lambda: executor.run(fluid.default_startup_program())


def tagger(weights):
    """The loss, the best path, and the gradients of the scores and the weights."""
    x, label = fluid.data("x", [-1, weights.shape[1]], lod_level=1), fluid.data("label", [-1, 1], "int64", 1)
    x.stop_gradient = False
    loss = layers.linear_chain_crf(x, label, holding(weights))
    path = layers.crf_decoding(x, fluid.ParamAttr("weights"))
    fluid.backward.append_backward(layers.reduce_sum(loss))
    return [loss, path, "x@GRAD", "weights@GRAD"]


@interpreting()
def test_crf_agrees_with_trying_every_path_where_exponentials_would_overflow(rng, run, start):
    weights, x = rng.normal(100, 40, (5, 3)).astype("float32"), rng.normal(0, 60, (5, 3)).astype("float32")
    weights[2, 1] = weights[0, 2] = -1e4  # forbidden

    def score(path):
        terms = [weights[0, path[0]], weights[1, path[-1]], *x[range(5), path], *weights[2:][path[:-1], path[1:]]]
        return np.sum(terms, dtype="float64")

    scores = {path: score(path) for path in itertools.product(range(3), repeat=5)}
    fetches, label = tagger(weights), (1, 2, 0, 0, 2)
    start()
    loss, best, *gradients = run(fetches, x=sequences(x, [5]), label=sequences(column(label), [5]))
    assert loss.item() == pytest.approx(np.logaddexp.reduce(list(scores.values())) - scores[label], rel=1e-6)
    assert tuple(best.flat) == max(scores, key=scores.get)
    assert all(np.isfinite(each).all() for each in gradients)


def test_a_crf_whose_moves_are_free_is_a_softmax_at_any_length(rng, run, start):
    fetches = tagger(np.zeros((6, 4), "float32"))
    start()
    for lengths in ([3, 10_000, 0, 1], [0, 0]):
        x, label = rng.normal(0, 5, (sum(lengths), 4)).astype("float32"), rng.integers(0, 4, sum(lengths))
        loss, path, d_x, d_weights = run(fetches, x=sequences(x, lengths), label=sequences(column(label), lengths))
        each_step = np.split(-log_softmax(x)[range(len(x)), label], np.cumsum(lengths)[:-1])
        np.testing.assert_allclose(loss.ravel(), [steps.sum() for steps in each_step], rtol=1e-6)
        np.testing.assert_array_equal(path.ravel(), x.argmax(1))
        np.testing.assert_allclose(d_x, np.exp(log_softmax(x)) - np.eye(4)[label], atol=1e-6)
        assert d_weights.sum() == pytest.approx(0, abs=1e-3)


@interpreting()
def test_padding_is_never_read(rng, run, start):
    x, label = fluid.data("x", [-1, 3, 2]), fluid.data("label", [-1, 3], "int64")
    x.stop_gradient = False
    loss = layers.linear_chain_crf(x, label, "weights", fluid.data("n", [-1, 1], "int64"))
    fluid.backward.append_backward(layers.reduce_sum(loss))
    start()
    scores, fetches = rng.normal(size=(1, 3, 2)).astype("float32"), [loss, "x@GRAD", "weights@GRAD"]
    clean = run(fetches, x=scores, label=np.array([[1, 0, 0]]), n=column([2]))
    scores[0, 2] = np.nan
    np.testing.assert_equal(run(fetches, x=scores, label=np.array([[1, 0, -9]]), n=column([2])), clean)


@interpreting()
def test_offsets_need_not_be_declared(run):
    x = fluid.data("x", [-1, 2])
    decoded = layers.ctc_greedy_decoder(x, blank=0)
    scores = np.eye(2, dtype="float32")[[1, 1, 0, 1]]
    assert run([decoded], x=sequences(scores, [4]))[0].tolist() == [[1], [1]]
    with pytest.raises(ProgramError, match="Input needs sequences"):
        run([decoded], x=scores)


def test_ctc_counts_the_alignments_of_thousands_of_steps(run):
    logits, label = fluid.data("logits", [-1, 3], lod_level=1), fluid.data("transcript", [-1, 1], "int32", 1)
    logits.stop_gradient = False
    loss = layers.warpctc(logits, label)
    fluid.backward.append_backward(layers.reduce_sum(loss))

    def with_equal_odds(steps, tokens):
        transcripts = column([1 + place % 2 for count in tokens for place in range(count)], "int32")
        x = sequences(np.zeros((sum(steps), 3), "float32"), steps)
        return run([loss, "logits@GRAD"], logits=x, transcript=sequences(transcripts, tokens))

    steps, tokens = [4000, 0, 5, 2], [150, 0, 0, 2]
    losses, gradient = with_equal_odds(steps, tokens)
    expected = [t * math.log(3) - math.log(math.comb(t + n, 2 * n)) for t, n in zip(steps, tokens)]
    np.testing.assert_allclose(losses.ravel(), expected, rtol=1e-6)
    np.testing.assert_allclose(gradient.sum(1), 0, atol=1e-5)
    np.testing.assert_allclose(gradient[-2:], 1 / 3 - np.eye(3)[1:], atol=1e-6)
    with pytest.raises(ProgramError, match=r"transcript: .* the label at \[1\] is too long for its input"):
        with_equal_odds([4, 2], [1, 3])


@interpreting()
def test_decoding_only_blanks_is_as_far_from_the_label_as_its_length(run):
    x, label = fluid.data("x", [-1, 2], lod_level=1), fluid.data("label", [-1, 1], "int64", 1)
    decoded = layers.ctc_greedy_decoder(x, blank=0)
    distances = [layers.edit_distance(decoded, label, False, ignored)[0] for ignored in (None, [7])]
    blanks = sequences(np.eye(2, dtype="float32")[[0, 0, 0]], [2, 1])
    found = run([decoded, *distances], x=blanks, label=sequences(column([1, 7, 1]), [2, 1]))
    assert [each.ravel().tolist() for each in found] == [[-1], [2, 1], [1, 1]]


@interpreting()
def test_auc_is_the_share_of_pairs_in_order_over_all_batches_and_over_the_latest(rng, run, start):
    overall, recent, _ = layers.auc(fluid.data("p", [-1, 1]), fluid.data("y", [-1, 1], "int64"), "ROC", 8, 1, 2)
    start()
    p, y = rng.integers(0, 9, (5, 20, 1)).astype("float32") / 8, rng.integers(0, 2, (5, 20, 1))

    def share(batches):
        differences = np.subtract.outer(p[batches][y[batches] == 1], p[batches][y[batches] == 0])
        return (np.sign(differences).mean() + 1) / 2

    for step in range(5):
        expected = [[share(slice(step + 1))], [share(slice(max(step - 1, 0), step + 1))]]
        np.testing.assert_allclose(run([overall, recent], p=p[step], y=y[step]), expected)


@interpreting()
def test_a_running_total_that_nothing_sets_starts_at_zero(run):
    total = fluid.default_main_program().global_block().create_var(name="total", shape=[1], persistable=True)
    layers.sums([total, fluid.data("x", [1])], out=total)
    assert [run([total], x=np.float32([2]))[0].item() for _ in range(2)] == [2, 4]


@interpreting()
@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        ("uniform", [0.2] * 5),
        ("log_uniform", [*np.diff(np.log(range(1, 6))) / math.log(5), 0]),
        ("custom_dist", [0.5, 0, 0.05, 0.2, 0.25]),
    ],
)
def test_nce_draws_new_classes_from_its_distribution_at_each_step(sampler, expected, run, start):
    x, label = fluid.data("x", [-1, 2]), fluid.data("label", [-1, 1], "int64")
    layers.nce(x, label, 5, num_neg_samples=100, sampler=sampler, custom_dist=expected, seed=1, name="nce")
    start()
    feed = {"x": np.ones((400, 2), "float32"), "label": column([3] * 400)}
    [first], [second] = run(["nce.tmp_2"], **feed), run(["nce.tmp_2"], **feed)
    assert (first[:, 0] == 3).all() and (first != second).any()
    np.testing.assert_allclose(np.bincount(first[:, 1:].ravel(), minlength=5) / 40_000, expected, atol=0.01)


def _custom_tree(x, label, attr):
    table, codes = (layers.assign(np.array(each)) for each in ([[3, 1, -1], [3, 5, 6]], [[0, 1, -1], [1, 1, 0]]))
    return layers.hsigmoid(x, label, 1000, attr, False, None, table, codes, is_custom=True, is_sparse=True)


@interpreting()
@pytest.mark.parametrize(
    ("layer", "most_rows"),
    [
        (lambda x, label, attr: layers.nce(x, label, 1000, None, attr, None, 2, seed=1, is_sparse=True), 6),
        (_custom_tree, 4),
    ],
    ids=["nce", "hsigmoid"],
)
def test_a_sparse_step_moves_only_the_rows_in_use(layer, most_rows, rng, run, start):
    before = rng.normal(size=(1000, 3)).astype("float32")
    loss = layer(fluid.data("x", [2, 3]), fluid.data("label", [2, 1], "int64"), holding(before))
    [(_, gradient)] = [
        pair for pair in fluid.optimizer.SGD(1).minimize(layers.mean(loss))[1] if pair[0].name == "weights"
    ]
    assert gradient.type == fluid.core.VarDesc.VarType.SELECTED_ROWS
    start()
    [after] = run(["weights"], x=np.ones((2, 3), "float32"), label=column([3, 5]))
    moved = set(np.flatnonzero((after != before).any(1)))
    assert {3, 5} <= moved and len(moved) <= most_rows


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x, y: layers.nce(x, y, 5, sampler="zipf"), "sampler must be one of"),
        (lambda x, y: layers.nce(x, y, 5, sampler="custom_dist", custom_dist=[1]), "each of the 5 classes"),
        (lambda x, y: layers.hsigmoid(x, y, 5, path_table=y, path_code=y), "go together"),
        (lambda x, y: layers.hsigmoid(x, y, 1), "num_classes is too few"),
        (lambda x, y: layers.crf_decoding(x, fluid.ParamAttr("absent")), "must name the transitions, got 'absent'"),
    ],
)
def test_refusals(call, text):
    with pytest.raises(ProgramError, match=text):
        call(fluid.data("x", [-1, 3]), fluid.data("y", [-1, 1], "int64"))
