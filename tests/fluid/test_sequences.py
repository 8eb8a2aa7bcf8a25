"""Sequences through the API: feeding, fetching, saving, and batches of any lengths."""

import struct

import numpy as np
import pytest
from execution.training import counting_work

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers

CPU = fluid.CPUPlace()


def batch(*lengths, width=4):
    rows = np.random.default_rng(0).random((sum(lengths[-1]), width), "float32")
    return fluid.create_lod_tensor(rows, lengths, CPU)


def sequences(lod_level=1):
    x = fluid.data("x", [None, 4], lod_level=lod_level)
    x.stop_gradient = False
    return x


@pytest.mark.parametrize("lengths", [[[2, 0, 1]], [[]], [[1, 0, 2], [2, 1, 0], [3, 0, 1]]])
def test_offsets_come_back_whatever_was_declared(executor, lengths):
    fed, doubled = batch(*lengths), sequences(lod_level=0) * 2
    [result] = executor.run(feed={"x": fed}, fetch_list=[doubled], return_numpy=False)
    assert result.recursive_sequence_lengths() == lengths
    np.testing.assert_array_equal(result, np.array(fed) * 2)
    with pytest.raises(ProgramError, match="return_numpy=False"):
        executor.run(feed={"x": fed}, fetch_list=[doubled])


@pytest.mark.parametrize("offsets", [[0, 2], [0, 1, 9]])
def test_offsets_must_cover_the_rows(executor, offsets):
    pooled, fed = layers.sequence_pool(sequences(), "sum"), batch([1, 2])
    executor.run(feed={"x": fed}, fetch_list=[pooled])
    fed.set_lod([offsets])
    with pytest.raises(ProgramError, match=r"test_sequences.py:\d+: the offsets of x must rise from 0 to its 3 rows"):
        executor.run(feed={"x": fed}, fetch_list=[pooled])


def test_a_plain_array_is_not_sequences(executor):
    pooled = layers.sequence_pool(sequences(), "sum")
    with pytest.raises(ProgramError, match=r"sequence_pool\(x: .* needs sequences"):
        executor.run(feed={"x": np.ones((3, 4), "float32")}, fetch_list=[pooled])


@pytest.mark.parametrize(
    ("shape", "level", "samples", "offsets", "rows"),
    [
        ([1], 1, [[1, 2], [], [3]], [[0, 2, 2, 3]], [[1], [2], [3]]),
        ([1], 1, [np.array([[1], [2]]), np.array([[3]])], [[0, 2, 3]], [[1], [2], [3]]),
        ([1], 2, [[[1, 2], []], [[3]]], [[0, 2, 3], [0, 2, 2, 3]], [[1], [2], [3]]),
        ([1], 1, [[], []], [[0, 0, 0]], np.empty((0, 1))),
        ([2, 2], 1, [[[1, 2, 3, 4]]], [[0, 1]], [[[1, 2], [3, 4]]]),
    ],
)
def test_the_feeder_joins_sequences(shape, level, samples, offsets, rows):
    feeder = fluid.DataFeeder([layers.data("words", shape, dtype="int64", lod_level=level)], CPU)
    tensor = feeder.feed([(sample,) for sample in samples])["words"]
    assert tensor.lod() == offsets
    np.testing.assert_array_equal(np.array(tensor), np.array(rows, "int64"), strict=True)


@pytest.mark.parametrize(("sample", "message"), [(1, "not made of sequences"), ([1, 2], "not rows of the declared")])
def test_the_feeder_refuses_other_samples(sample, message):
    feeder = fluid.DataFeeder([layers.data("pairs", [2], lod_level=1)], CPU)
    with pytest.raises(ProgramError, match=f"pairs (is|are) {message}"):
        feeder.feed([(sample,)])


def test_random_integers_are_the_originals():
    np.random.seed(1)
    tensor = fluid.create_random_int_lodtensor([[2], [2, 1]], [2], CPU, 3, 9)
    assert (tensor.lod(), np.array(tensor).tolist()) == ([[0, 2], [0, 2, 3]], [[8, 6], [7, 3], [4, 6]])


def test_offsets_last_in_the_scope_and_in_files(executor, tmp_path):
    kept = layers.assign(sequences(2), layers.create_tensor("float32", "kept", persistable=True))
    executor.run(feed={"x": batch([2, 1], [3, 0, 1])})
    fluid.io.save_persistables(executor, tmp_path)
    reader = fluid.Program()
    with fluid.scope_guard(fluid.Scope()), fluid.program_guard(reader):
        loaded = reader.global_block().create_var(name="kept", shape=kept.shape, dtype="float32", persistable=True)
        fluid.io.load_persistables(executor, tmp_path)
        [firsts] = executor.run(fetch_list=[layers.sequence_first_step(loaded)], return_numpy=False)
        assert (firsts.lod(), firsts.shape()) == ([[0, 2, 3]], [3, 4])

        file = tmp_path / "kept"
        file.write_bytes(file.read_bytes().replace(struct.pack("<3Q", 3, 3, 4), struct.pack("<3Q", 3, 3, 2**63)))
        with pytest.raises(ProgramError, match="cannot load kept"):
            fluid.io.load_persistables(executor, tmp_path)


def padded_and_back(x):
    padded, lengths = layers.sequence_pad(x, layers.zeros([1], "float32"))
    return layers.sequence_unpad(layers.tanh(padded), lengths)


def attention(x):
    query = layers.sequence_expand(layers.sequence_pool(x, "max"), x)
    return x * layers.sequence_softmax(layers.fc(layers.concat([x, query], 1), 1))


def sliced_and_joined(x):
    _, lengths = layers.sequence_pad(x, layers.zeros([1], "float32"))
    halves = layers.sequence_slice(x, lengths * 0, lengths // 2)
    return layers.sequence_concat([layers.sequence_reshape(layers.fc(halves, 8), 4), x])


def convolved(x):
    return layers.row_conv(layers.sequence_conv(layers.sequence_reverse(x), 3), 2)


def regrouped(x):
    """The gradient of a reshape does not carry the offsets that those of these two layers need."""
    return layers.lod_reset(
        layers.reshape(layers.reshape(padded_and_back(layers.sequence_reverse(x)), [-1]), [-1, 4]), x
    )


def beside_measured_rows(x):
    return layers.elementwise_add(padded_and_back(x), x) * layers.cos_sim(x, padded_and_back(x))


@pytest.mark.parametrize(
    "build", [padded_and_back, attention, sliced_and_joined, convolved, regrouped, beside_measured_rows]
)
def test_one_compilation_serves_all_lengths(executor, build):
    loss = layers.reduce_sum(layers.square(layers.sequence_pool(build(sequences()), "sqrt")))
    fluid.backward.append_backward(loss)
    executor.run(fluid.default_startup_program())

    def run(lengths):
        return executor.run(feed={"x": batch(lengths)}, fetch_list=[loss, "x@GRAD"], return_numpy=False)

    run([3, 2])
    for lengths in ([1], [], [0, 0], [0, 5, 0, 1], [700, 1, 2]):
        with counting_work() as work:
            results = run(lengths)
        assert not work, lengths
        with interpreting():
            for actual, expected in zip(results, run(lengths)):
                np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_layers_that_rearrange_give_plain_tensors(executor):
    x = fluid.data("x", [None, 2, 1], lod_level=1)
    rows = np.arange(6, dtype="float32").reshape(3, 2, 1)
    moved = [layers.transpose(x, [0, 2, 1]), layers.reverse(x, 0), layers.gather(x, layers.assign(np.int32([2, 0, 1])))]
    values = executor.run(feed={"x": fluid.create_lod_tensor(rows, [[1, 2]], fluid.CPUPlace())}, fetch_list=moved)
    for value, expected in zip(values, [rows.swapaxes(1, 2), rows[::-1], rows[[2, 0, 1]]]):
        assert value.tolist() == expected.tolist()
