"""The built-in recurrent layers, cells and decoders."""

import numpy as np
import pytest
from fluid.cell_programs import FEEDS, MODELS, RECORDING, WIDTH, WORDS, drawn, embedder, results

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers


@pytest.fixture
def run():
    def run(feed, fetches):
        executor = fluid.Executor(fluid.CPUPlace())
        executor.run(fluid.default_startup_program())
        return [np.array(each) for each in executor.run(feed=feed, fetch_list=fetches, return_numpy=False)]

    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        yield run


def sequences(rows, lengths):
    return fluid.create_lod_tensor(rows, [lengths], fluid.CPUPlace())


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_matches_the_original(model):
    with np.load(RECORDING) as recording:
        expected = {name: recording[name] for name in recording if name.startswith(f"{model.__name__} ")}
    actual = results(fluid, model)
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(actual[name] * 1.0, array * 1.0, atol=1e-5 * np.abs(array).max(), err_msg=name)


@pytest.mark.parametrize("lengths", [[0, 2, 0], [0, 0, 0]])
def test_an_empty_sequence_gives_its_first_state_no_gradient(run, lengths):
    x, first = fluid.data("x", [-1, 8], lod_level=1), layers.create_parameter([3, 2], "float32")
    hidden, _ = layers.dynamic_lstm(x, 8, first, first)
    [(_, gradient)] = fluid.backward.append_backward(layers.reduce_sum(hidden), [first.name])
    rows, found = run({"x": sequences(drawn("x", (sum(lengths), 8)), lengths)}, [hidden, gradient])
    assert rows.shape == (sum(lengths), 2)
    assert list(found.any(axis=1)) == [length > 0 for length in lengths]


def test_a_projection_has_its_own_activation(run):
    x, weights = fluid.data("x", [-1, 8], lod_level=1), fluid.ParamAttr(initializer=fluid.initializer.Constant(0.5))
    outputs = [layers.dynamic_lstmp(x, 8, 3, weights, proj_activation=name)[0] for name in ("identity", "sigmoid")]
    plain, squashed = run({"x": sequences(drawn("x", (2, 8)), [1, 1])}, outputs)
    np.testing.assert_allclose(squashed, 1 / (1 + np.exp(-plain)), rtol=1e-6)


def test_a_gru_step_uses_its_activations(run):
    x, zeros = fluid.data("x", [-1, 6]), layers.zeros([2, 2], "float32")
    gates = layers.gru_unit(x, zeros, 6, activation="identity", gate_activation="identity")[2]
    np.testing.assert_array_equal(run({"x": drawn("x", (2, 6))}, [gates])[0], drawn("x", (2, 6)))


def test_a_cell_shares_its_parameters_between_calls(run):
    cell, x = fluid.contrib.layers.BasicLSTMUnit("unit", WIDTH, bias_attr=False), fluid.data("x", [-1, WIDTH])
    first, second = run({"x": FEEDS["state"]}, [cell(x, x, x)[0], cell(x, x, x)[0]])
    np.testing.assert_array_equal(first, second)
    assert [each.name for each in cell.parameters()] == [f"{cell.full_name()}.w_0"]


def test_initial_states_nest_as_their_shapes_do(run):
    x = fluid.data("x", [-1, 5, WIDTH])
    states = layers.RNNCell().get_initial_states(x, ([2, 3], {"a": [-1, 1]}), ["float32", "int64"], 7, batch_dim_idx=1)
    first, second = run({"x": FEEDS["x"]}, [states[0], states[1]["a"]])
    np.testing.assert_array_equal(first, np.full((5, 2, 3), 7, "float32"), strict=True)
    np.testing.assert_array_equal(second, np.full((5, 1), 7, "int64"), strict=True)


def test_a_cell_must_return_states_like_those_it_is_given(run):
    class Forgetful(layers.RNNCell):
        def call(self, inputs, states):
            return inputs, states[0]

    state = fluid.data("state", [-1, WIDTH])
    with pytest.raises(ProgramError, match="rnn: a step must return the like"):
        layers.rnn(Forgetful(), fluid.data("x", [-1, -1, WIDTH]), [state, state])


def test_sampling_follows_the_softmax_and_differs_at_each_step(run):
    class Constant(layers.RNNCell):
        def call(self, inputs, states):
            return states, states

    chances = np.array([0.5, 0, 0.3, 0.2, 0, 0], "float32")
    logits, starts = fluid.data("logits", [-1, WORDS]), fluid.data("starts", [-1], "int64")
    helper = layers.SampleEmbeddingHelper(embedder(fluid), starts, 1, softmax_temperature=2.0)
    outputs, _ = layers.dynamic_decode(layers.BasicDecoder(Constant(), helper), logits, 9)
    feed = {"logits": np.tile(2 * np.log(chances + 1e-20), (1000, 1)), "starts": np.zeros(1000, "int64")}
    [ids] = run(feed, [outputs.sample_ids])
    np.testing.assert_allclose(np.bincount(ids.ravel(), minlength=WORDS) / ids.size, chances, atol=0.03)
    assert (ids[:, 0] != ids[:, 1]).any()
