"""Normalisation, stacked recurrent nets, attention and sampling: what their operators' samples cannot show."""

import itertools
from collections import Counter

import numpy as np
import pytest
from fluid.layers.network_programs import MODELS, RECORDING, drawn, results

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import contrib, layers


@pytest.fixture
def interpreted():
    with interpreting():
        yield


@pytest.fixture
def runner(executor):
    def start(feed, fetches):
        executor.run(fluid.default_startup_program())
        return lambda **changed: executor.run(feed=feed | changed, fetch_list=fetches)

    return start


def trained(name, shape):
    var = fluid.data(name, shape)
    var.stop_gradient = False
    return var


def fixed(values):
    return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(values))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_matches_the_original(model, interpreted):
    with np.load(RECORDING) as recording:
        expected = {name: recording[name] for name in recording if name.startswith(f"{model.__name__} ")}
    actual = results(fluid, model)
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=1e-5 * max(np.abs(array).max(), 1), err_msg=name)


@pytest.mark.parametrize("dim", [None, 0, -1])
def test_a_normalised_weight_starts_as_it_would_have(runner, interpreted, dim):
    start = drawn("start", (3, 4))
    attr = fluid.WeightNormParamAttr(dim, "w", fluid.initializer.NumpyArrayInitializer(start))
    weight, length = runner({}, [layers.create_parameter([3, 4], "float32", attr=attr), "w_g"])()
    np.testing.assert_allclose(weight, start, rtol=1e-6)
    np.testing.assert_allclose(length, np.linalg.norm(start, axis=dim if dim is None else 1 + dim, keepdims=True), 1e-6)


def test_a_group_scale_of_zero_learns(runner, interpreted):
    x = drawn("x", (2, 4, 3, 3))
    y = layers.group_norm(images := fluid.data("x", x.shape), 1, 0, fixed(np.zeros(4, "float32")))
    [(_, gradient)] = fluid.backward.append_backward(layers.reduce_sum(y * images))
    standard = (x - x.mean((1, 2, 3), keepdims=True)) / x.std((1, 2, 3), keepdims=True)
    np.testing.assert_allclose(runner({"x": x}, [gradient])()[0], (standard * x).sum((0, 2, 3)), rtol=1e-5)


def test_lstm_trains_on_any_length_and_survives_saving(runner, executor, tmp_path):
    x = fluid.data("x", [-1, -1, 3])
    zeros = layers.fill_constant_batch_size_like(x, [2, -1, 4], "float32", 0, 1, 1)
    out = layers.lstm(x, zeros, zeros, 5, 4, 2, dropout_prob=0.1, seed=1)[0]
    test_program, loss = fluid.default_main_program().clone(for_test=True), layers.mean(layers.square(out - 0.5))
    fluid.default_startup_program().random_seed = 1
    fluid.optimizer.Adam(0.05).minimize(loss)
    step = runner({}, [loss])
    losses = [step(x=drawn("x", (3 + number % 4, 2 + number % 3, 3)))[0] for number in range(40)]
    assert losses[-1] < losses[0] / 10

    feed = {"x": drawn("x", (6, 2, 3))}
    with interpreting():
        fluid.io.save_inference_model(str(tmp_path), ["x"], [out], executor)
        expected = executor.run(test_program, feed, [out])
        with fluid.scope_guard(fluid.Scope()):
            program, _, fetches = fluid.io.load_inference_model(str(tmp_path), executor)
            np.testing.assert_array_equal(executor.run(program, feed, fetches), expected)


def test_the_gradient_of_lstm_sees_its_dropout(runner, interpreted):
    x, zeros = trained("x", [1, 200, 1]), layers.zeros([2, 200, 1], "float32")
    out = layers.lstm(x, zeros, zeros, 1, 1, 2, 0.5, default_initializer=fluid.initializer.Constant(0.5), seed=1)[0]
    fluid.backward.append_backward(layers.reduce_sum(out))
    out, gradient = runner({"x": np.ones((1, 200, 1), "float32")}, [out, "x@GRAD"])()
    is_dropped = out == out.min()
    assert 70 < is_dropped.sum() < 130
    np.testing.assert_array_equal(gradient == 0, is_dropped)


def test_attention_takes_any_length(runner, interpreted):
    x = fluid.data("x", [-1, -1, 4])
    attend = runner({}, [fluid.nets.scaled_dot_product_attention(x, x, x, 2)])
    once = drawn("x", (2, 3, 4))
    np.testing.assert_allclose(attend(x=np.tile(once, (1, 2, 1)))[0][:, :3], attend(x=once)[0], atol=1e-6)


def test_sampled_classes_are_those_of_drawing_until_enough_are_distinct(executor):
    block = fluid.default_main_program().global_block()
    layers.sampled_softmax_with_cross_entropy(layers.zeros([1, 3], "float32"), layers.zeros([1, 1], "int64"), 2, seed=1)
    fetches = [block.ops[2].output(slot)[0] for slot in ("Samples", "Probabilities")]
    runs = [executor.run(fetch_list=fetches) for _ in range(2000)]
    chance, counts = np.diff(np.log([1, 2, 3, 4])) / np.log(4), Counter(tuple(each[0, 1:]) for each, _ in runs)
    assert set(counts) == set(itertools.permutations(range(3), 2))
    for (first, second), count in counts.items():
        assert count / 2000 == pytest.approx(chance[first] * chance[second] / (1 - chance[first]), abs=0.03)
    # The label is class 0, whose chance is a half. With no repeat, it is expected once in the two draws.
    tries = [2 if each[0, 0] > 0.999999 else -np.log2(1 - each[0, 0]) for _, each in runs]
    assert np.mean(tries) == pytest.approx(1 + (chance / (1 - chance)).sum(), abs=0.1)


def test_sampled_softmax_averages_over_several_labels(runner, interpreted):
    logits, samples = drawn("logits", (2, 5)), np.array([[1, 3, 0], [4, 2, 1]])
    inputs = layers.assign(logits), layers.cast(layers.assign(samples[:, :2].astype("int32")), "int64")
    custom = layers.cast(layers.assign(samples.astype("int32")), "int64"), layers.ones([2, 3], "float32")
    [loss] = runner({}, [layers.sampled_softmax_with_cross_entropy(*inputs, 1, 2, True, True, *custom)])()
    scores = np.take_along_axis(logits, samples, 1)
    np.testing.assert_allclose(loss[:, 0], np.log(np.exp(scores).sum(1)) - scores[:, :2].mean(1), rtol=1e-5)


def test_crops_with_one_seed_agree_and_change_from_run_to_run(runner):
    images, x = np.broadcast_to(np.arange(20, dtype="float32").reshape(4, 5), (99, 4, 5)), fluid.data("x", [-1, 4, 5])
    crop = runner({"x": images}, [layers.random_crop(each, [3, 3], seed=5) for each in (x, -x)])
    (first, negated), (second, _) = crop(), crop()
    np.testing.assert_array_equal(first, -negated)
    np.testing.assert_array_equal(first - first[:, :1, :1], images[:, :3, :3])
    assert set(first[:, 0, 0]) == {0, 1, 2, 5, 6, 7}
    assert (first != second).any()


def test_a_shuffle_keeps_its_rows_and_changes_from_run_to_run(runner, interpreted):
    rows = np.arange(40, dtype="float32").reshape(20, 2)
    shuffle = runner({"x": rows}, [contrib.shuffle_batch(fluid.data("x", [-1, 2]), 3)])
    [first], [second] = shuffle(), shuffle()
    np.testing.assert_array_equal(first[first[:, 0].argsort()], rows)
    assert (first != rows).any() and (first != second).any()


def test_tree_negatives_are_distinct_others_from_the_layer(runner, interpreted):
    tree = fixed(np.array([[1, 5], [2, 0]], "int32")), fixed(np.arange(1, 8, dtype="int32")[:, None])
    nodes, _, _ = contrib.tdm_sampler(fluid.data("x", [-1, 1], "int32"), [1, 2], [2, 5], 2, *tree, True, False, seed=1)
    [nodes] = runner({"x": np.zeros((600, 1), "int32")}, [nodes])()
    assert (nodes[:, :3] == [1, 2, 5]).all()
    counts = Counter(map(tuple, nodes[:, 3:]))
    assert set(counts) == set(itertools.permutations([3, 4, 6, 7], 2))
    assert 25 < min(counts.values()) <= max(counts.values()) < 75


def test_padding_edges_leave_a_tree_as_it_is(runner, interpreted):
    nodes, edges = drawn("nodes", (1, 5, 2)), np.int32([[[1, 2], [1, 3], [0, 0], [0, 0]]])
    inputs = fluid.data("nodes", [1, -1, 2]), fluid.data("edges", [1, -1, 2], "int32")
    convolve = runner({}, [contrib.tree_conv(*inputs, 3, bias_attr=False)])
    [padded], [plain] = convolve(nodes=nodes, edges=edges), convolve(nodes=nodes[:, :3], edges=edges[:, :2])
    np.testing.assert_allclose(padded, np.pad(plain, [(0, 0), (0, 2), (0, 0), (0, 0)]), atol=1e-6)


def test_rank_attention_takes_the_block_for_the_two_ranks(runner, interpreted):
    x, ranks = layers.assign(np.float32([[1], [10]])), layers.assign(np.int32([[1, 1, 0, 2, 1], [2, 1, 0, 0, 0]]))
    out = contrib.rank_attention(x, ranks, [4, 1], fixed(np.float32([[1], [2], [3], [4]])), 2)
    np.testing.assert_array_equal(runner({}, [out])()[0], [[21], [3]])


def test_a_grid_may_have_another_size_and_lie_anywhere(runner):
    x, grid = fluid.data("x", [-1, 1, 2, 2]), fluid.data("grid", [-1, 1, 4, 2])
    feed = {"x": np.float32([[[[1, 2], [3, 4]]]]), "grid": np.float32([[[[0, 0], [1, -1], [1e30, 0], [0, -np.inf]]]])}
    np.testing.assert_array_equal(runner(feed, [layers.grid_sampler(x, grid)])()[0], [[[[2.5, 2, 0, 0]]]])


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: layers.instance_norm(x, bias_attr=False), "cannot do without"),
        (lambda x: layers.affine_channel(x), "Scale is missing"),
        (lambda x: layers.spectral_norm(x, 3), "has no axis 3"),
        (lambda x: layers.maxout(x, 2, axis=2), "axis must be"),
        (lambda x: layers.lstm(x, x, x, 9, 0, 1), "positive hidden_size"),
        (lambda x: layers.fc(x, 2, param_attr=fluid.WeightNormParamAttr(2)), "has no axis 2"),
        (lambda x: fluid.nets.scaled_dot_product_attention(x, x, x, 3), "3 heads divide"),
        (lambda x: contrib.basic_gru(x, None, 2, 0), "num_layers=0"),
        (lambda x: contrib.tdm_sampler(x, [1], [2, 4], 4), "has 2 layers"),
    ],
)
def test_refusals_name_the_cause_and_the_line(call, text):
    with pytest.raises(ProgramError, match=f"(?s)test_more_networks.py.*{text}"):
        call(fluid.data("x", [-1, 3, 4]))
