"""Which models are batched, and that a batch changes no answer."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from serving.models import saved, words

from headrace import fluid
from headrace.conversion.sources import find_source, read
from headrace.execution import Sequences
from headrace.execution.settings import interpreting
from headrace.fluid import layers
from headrace.serving.independence import Independence
from headrace.serving.protocol import Request
from headrace.serving.settings import Settings
from headrace.serving.version import Version


@pytest.fixture(autouse=True)
def interpreted():
    with interpreting():
        yield


def version_of(folder, build, **settings):
    return Version("1", "fluid", read(find_source([saved(folder, build)])), Settings(**settings))


def dense(*shape, name="x"):
    return fluid.data(name, [None, *(shape or [4])])


def ragged(width=4, name="s"):
    return fluid.data(name, [None, width], lod_level=1)


def ids(name="ids"):
    return fluid.data(name, [None, 1], "int64", 1)


def convolutional():
    image = layers.batch_norm(layers.conv2d(dense(2, None, None), 3, 3, padding=1), act="relu", is_test=True)
    image = layers.resize_bilinear(layers.conv2d_transpose(layers.pool2d(image, 2, "max", 2), 2, filter_size=2), [4, 4])
    return layers.softmax(layers.dropout(layers.fc(image, 3), 0.5, is_test=True))


def attention():
    x = dense(None, 4)
    heads = layers.transpose(layers.reshape(layers.fc(x, 4, num_flatten_dims=2), [0, 0, 2, 2]), [0, 2, 1, 3])
    mixed = layers.matmul(layers.softmax(layers.matmul(heads, heads, transpose_y=True)), heads)
    x = layers.layer_norm(x + layers.reshape(layers.transpose(mixed, [0, 2, 1, 3]), [0, 0, 4]), begin_norm_axis=2)
    return [x[:, 0], layers.reshape(x, [-1, 4])]


def tagger():
    x = layers.embedding(ids(), [5, 4])
    both = [layers.dynamic_gru(layers.fc(x, 6), 2, is_reverse=backwards) for backwards in (False, True)]
    layers.create_parameter([5, 3], "float32", name="crf")
    return layers.crf_decoding(layers.fc(layers.concat(both, 1), 3), fluid.ParamAttr("crf"))


def pooled_attention():
    x = layers.sequence_conv(ragged(), 4, 3)
    query = layers.sequence_expand(layers.sequence_last_step(layers.dynamic_lstm(layers.fc(x, 16), 16)[0]), x)
    weights = layers.sequence_softmax(layers.fc(x + query, 1))
    return layers.sequence_pool(layers.elementwise_mul(x, weights, axis=0), "sum")


def dynamic_rnn(within=lambda state: state, need_reorder=True):
    x, first, rnn = ragged(), dense(), layers.DynamicRNN()
    with rnn.block():
        row, state = rnn.step_input(x), rnn.memory(first, need_reorder=need_reorder)
        rnn.update_memory(state, following := layers.fc([row, within(state)], 4, act="tanh"))
        rnn.output(following)
    return rnn()


def static_rnn(order=(1, 0, 2)):
    x, rnn = layers.fc(layers.transpose(dense(3, 4), order), 4, num_flatten_dims=2), layers.StaticRNN()
    with rnn.step():
        row = rnn.step_input(x)
        state = rnn.memory(shape=[-1, 4], batch_ref=row)
        rnn.update_memory(state, following := layers.fc([row, state], 4, act="tanh"))
        rnn.step_output(following)
    return rnn()


def stacked_lstm(order=(1, 0, 2)):
    x = layers.transpose(dense(3, 4), order)
    zeros = layers.fill_constant_batch_size_like(x, [1, -1, 2], "float32", 0, 1, 1)
    return layers.lstm(x, zeros, zeros, 3, 2, 1, is_test=True)[:2]


def growing():
    tables = [fluid.embedding(ids(name), [10**9, 2], is_distributed=True, param_attr="rows") for name in "ab"]
    return layers.fc([layers.sequence_pool(layers.reshape(each, [-1, 2]), "sum") for each in tables], 1)


def counting():
    return dense() * layers.cast(layers.autoincreased_step_counter(), "float32")


def branching():
    x = dense()
    return layers.cond(layers.reduce_sum(x) > 1000, lambda: x * 2, lambda: x * 3)


def padded(length=None):
    return layers.sequence_pad(ragged(), layers.zeros([1], "float32"), length)[0]


def detecting():
    return layers.multiclass_nms(dense(3, 4), dense(2, 3, name="scores"), 0.1, 5, 5)


def by_size(x, is_special=lambda size: size < 50):
    return [0, layers.cast(is_special(layers.shape(x)[0]), "int32") + 1, -1]


def centred(x):
    return x - layers.reduce_mean(x, 0)


BATCHED = {
    "convolutional": convolutional,
    "attention": attention,
    "tagger": tagger,
    "pooled attention": pooled_attention,
    "dynamic rnn": dynamic_rnn,
    "static rnn": static_rnn,
    "stacked lstm": stacked_lstm,
    "growing table": growing,
    "nested": lambda: words(2),
    "fixed padding": lambda: padded(9),
    "joined sequences": lambda: layers.sequence_concat([ragged(), layers.sequence_reverse(ragged(name="t"))]),
    "sorted rows": lambda: [
        *layers.topk(x := dense(), 2),
        *layers.argsort(x),
        layers.cumsum(x, 1),
        layers.argmax(x, 1),
    ],
    "a constant output": lambda: [dense() * 2, layers.ones([3], "float32")],
    "two inputs": lambda: dense() + dense(name="y"),
}
UNBATCHED = {
    "mean": (lambda: layers.mean(dense()), "mean may work across"),
    "centred": (lambda: centred(dense()), "reduce_mean"),
    "softmax": (lambda: layers.softmax(dense(), axis=0), "softmax"),
    "statistics": (lambda: layers.instance_norm(layers.transpose(dense(2, 3, 3), [1, 2, 0, 3])), "instance_norm"),
    "similarity": (lambda: layers.reduce_sum(layers.matmul(x := dense(), x, transpose_y=True), 1), "matmul"),
    "hidden by a threshold": (lambda: (x := dense()) + layers.relu(layers.reduce_max(x) - 1000), "reduce_max"),
    "reversed": (lambda: layers.reverse(dense(), 0), "reverse"),
    "sorted": (lambda: layers.argsort(dense(), 0)[0], "argsort"),
    "summed up": (lambda: layers.cumsum(dense(), 0), "cumsum"),
    "gathered": (lambda: layers.gather(dense(), fluid.data("at", [None], "int64")), "gather"),
    "stacked": (lambda: layers.concat([x := dense(), x], 0), "concat"),
    "tiled": (lambda: layers.expand(dense(), [2, 1]), "expand"),
    "interleaved": (lambda: layers.reshape(layers.transpose(dense(), [1, 0]), [-1, 4]), "reshape"),
    "its size": (lambda: (x := dense()) / layers.cast(layers.shape(x)[0], "float32"), "across"),
    "its first rows": (lambda: dense()[:50], "batch"),
    "a threshold": (lambda: layers.reshape(x := dense(), by_size(x)), "depends on the size of the batch"),
    "one odd size": (lambda: layers.reshape(x := dense(), by_size(x, lambda size: size == 8)), "size of the batch"),
    "fixed batch": (lambda: fluid.data("x", [2, 4]) * 2, "first size of x"),
    "squeezed": (lambda: layers.squeeze(dense(1, 4), []), "in a trial"),
    "random": (lambda: dense() + layers.uniform_random([4]), "random"),
    "counting": (counting, "each call changes"),
    "branching": (branching, "across"),
    "padded to the longest": (lambda: layers.reduce_mean(padded(), 1), "sequence_pad"),
    "detecting": (detecting, "multiclass_nms"),
    "mixing in a step": (lambda: dynamic_rnn(centred), "reduce_mean"),
    "memory out of order": (lambda: dynamic_rnn(need_reorder=False), "while"),
    "time is the batch": (lambda: stacked_lstm((0, 1, 2)), "cudnn_lstm"),
}


def request_for(version, count, random):
    tensors = {}
    for port in version.signature.inputs:
        rows, name = count, port.name
        for level in range(port.lod_level):
            offsets = tensors[name + ".offsets" * (port.lod_level - level)] = np.cumsum(
                [0, *random.integers(1, 5, rows)]
            )
            rows = offsets[-1]
        shape = [rows, *(6 if size < 0 else size for size in port.shape[1:])]
        tensors[name] = (random.normal(size=shape) if port.dtype.kind == "f" else random.integers(0, 5, shape)).astype(
            port.dtype
        )
    return Request(tensors)


@pytest.mark.parametrize("name", BATCHED)
def test_a_batch_gives_each_request_its_own_answer(tmp_path, monkeypatch, name):
    version, random = version_of(tmp_path, BATCHED[name]), np.random.default_rng(0)
    assert version.unbatched_because == ""
    batch = [version.accept(request_for(version, count, random)) for count in (2, 1, 4, 1)]
    assert len({work.kind for work in batch}) == 1 and batch[0].kind is not None
    expected = [version.signature.named(version.run([work])[0], ()) for work in batch]
    monkeypatch.delattr(Version, "_alone")
    for results, alone in zip(version.run(batch), expected, strict=True):
        together = version.signature.named(results, ())
        assert list(together) == list(alone) == list(version.signature.flat_outputs)
        for output, array in alone.items():
            np.testing.assert_allclose(together[output], array, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", UNBATCHED)
def test_a_model_that_mixes_requests_is_not_batched(tmp_path, name):
    build, reason = UNBATCHED[name]
    version = version_of(tmp_path, build)
    assert reason in version.unbatched_because
    assert version.cold_because == ""


@pytest.mark.parametrize(("shape", "reason"), [(["n", "time", 2], ""), (["time", 5, 2], "across the batch")])
def test_an_onnx_recurrent_layer_is_batched_unless_its_first_axis_is_time(tmp_path, shape, reason):
    weights = [numpy_helper.from_array(np.full((2, 6, 2), 0.1, "float32"), name) for name in "wr"]
    nodes = [
        helper.make_node("Transpose", ["x"], ["steps"], perm=[0, 1, 2] if reason else [1, 0, 2]),
        helper.make_node("GRU", ["steps", "w", "r"], ["y"], direction="bidirectional"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, each) for name, each in (("x", shape), ("y", None)))
    model = helper.make_model(
        helper.make_graph(nodes, "net", [x], [y], weights), opset_imports=[helper.make_opsetid("", 17)]
    )
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    version = Version("1", "onnx", read(find_source([tmp_path])), Settings())
    assert version.unbatched_because.endswith(reason) and bool(version.unbatched_because) == bool(reason)


def test_a_trial_catches_what_the_proof_would_miss(tmp_path, monkeypatch):
    monkeypatch.setattr(Independence, "_check", lambda *arguments: None)
    assert "in a trial" in version_of(tmp_path, lambda: centred(dense())).unbatched_because


def test_the_trial_waits_for_real_requests_if_made_up_ones_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(Independence, "_check", lambda *arguments: None)
    version = version_of(tmp_path, lambda: centred(layers.embedding(fluid.data("i", [None, 1], "int64") - 5, [9, 2])))
    assert version.unbatched_because == ""
    outcomes = version.run([version.accept(Request({"i": np.array([[i]])})) for i in (5, 7)])
    assert [results[0].tolist() for results in outcomes] == [[[0, 0]]] * 2
    assert "in a trial" in version.unbatched_because


def test_requests_that_would_shift_one_another_are_kept_apart(tmp_path):
    version = version_of(tmp_path, lambda: dense(None) + dense(None, name="y"))

    def kind(x, y):
        return version.accept(Request({"x": np.ones(x, "float32"), "y": np.ones(y, "float32")})).kind

    assert kind((2, 3), (2, 3)) == kind((5, 3), (5, 3)) != kind((2, 4), (2, 4))
    assert kind((2, 3), (1, 3)) is kind((0, 3), (0, 3)) is None


def test_sequences_may_have_a_row_for_each_of_a_plain_input(tmp_path):
    version = version_of(tmp_path, lambda: layers.concat([dense(1), ragged(1)], 1))
    columns = [np.arange(count, dtype="float32").reshape(-1, 1) for count in (2, 3)]
    batch = [version.accept(Request({"x": column, "s": -column})) for column in columns]
    assert version.unbatched_because == "" and batch[0].kind == batch[1].kind is not None
    assert [results[0].tolist() for results in version.run(batch)] == [np.hstack([x, -x]).tolist() for x in columns]


def test_empty_sequences_keep_their_places(tmp_path):
    version = version_of(tmp_path, words)
    offsets = ([0, 0, 2], [0, 2, 2, 2], [0, 1, 1, 2])
    batch = [version.accept(Request({"ids": np.array([1, 2]), "ids.offsets": np.array(each)})) for each in offsets]
    for (sums, rows), own in zip(version.run(batch), offsets):
        assert isinstance(rows, Sequences) and rows.levels[0].tolist() == own
        assert sums.any(1).tolist() == (np.diff(own) > 0).tolist()


def test_warming_up_leaves_a_models_state_alone(tmp_path):
    version = version_of(tmp_path, counting)
    [[first]] = version.run([version.accept(Request({"x": np.ones((1, 4), "float32")}))])
    assert first.tolist() == [[1] * 4]


def test_batching_can_be_turned_off(tmp_path):
    assert version_of(tmp_path, words, max_batch=1).unbatched_because == "batching is off"
