import numpy as np
import onnx
import onnxruntime
import pytest
from export.running import built, checked_export, flattened, run, session_of
from ops.cases import assert_close

from headrace import Model, Sequences, fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.fluid.contrib import QuantizeTranspiler
from headrace.inference.quantizing import quantize
from headrace.onnx.writing import export

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def sentences(*lengths):
    return Sequences(RANDOM.integers(0, 9, (sum(lengths), 1)), [np.cumsum([0, *lengths])])


def agrees(trained, *batches):
    """Returns the types of the graph's nodes."""
    session = session_of(content := checked_export(trained))
    for feeds in batches:
        with interpreting():
            expected = flattened(Model(trained).run(feeds))
        found = run(session, feeds)
        assert found.keys() == expected.keys()
        for name, array in expected.items():
            assert_close(found[name], array, name)
    return [node.op_type for node in onnx.load_from_string(content).graph.node]


def classifier(*extents):
    x = layers.batch_norm(layers.conv2d(fluid.data("image", [None, 3, *extents]), 8, 3, padding=1), "relu")
    x = layers.pool2d(x, 3, pool_stride=2, ceil_mode=True)
    x = layers.relu6(x + layers.conv2d(x, 8, 3, padding="SAME", groups=8, bias_attr=False))
    return layers.fc(layers.dropout(layers.pool2d(x, pool_type="avg", global_pooling=True), 0.5), 5, act="softmax")


def test_a_classifier_has_only_the_usual_nodes():
    types = agrees(built(lambda: classifier(9, 8)), *({"image": floats(n, 3, 9, 8)} for n in (1, 4)))
    first = "Conv Add BatchNormalization Relu MaxPool Conv Add Clip GlobalAveragePool Mul Reshape MatMul Add Softmax"
    assert types == [*first.split(), "Identity"]


def test_the_height_and_width_may_vary():
    batches = [{"image": floats(2, 3, *extents)} for extents in ((9, 8), (4, 13))]
    assert "MaxPool" in agrees(built(lambda: classifier(None, None)), *batches)


def encoder():
    ids, mask = fluid.data("ids", [None, None], "int64"), fluid.data("mask", [None, 1, 1, None])
    x = layers.layer_norm(fluid.embedding(ids, [9, 8], padding_idx=0), begin_norm_axis=2)
    query, key, value = (
        layers.transpose(layers.reshape(layers.fc(x, 8, 2), [0, 0, 2, 4]), [0, 2, 1, 3]) for _ in "qkv"
    )
    weights = layers.softmax(layers.matmul(query, key, transpose_y=True, alpha=0.5) + mask)
    mixed = layers.reshape(layers.transpose(layers.matmul(weights, value), [0, 2, 1, 3]), [0, 0, 8])
    return layers.layer_norm(x + layers.fc(layers.fc(mixed, 16, 2, act="gelu"), 8, 2), begin_norm_axis=2)


def test_an_encoder_takes_any_batch_and_length():
    batches = [{"ids": RANDOM.integers(0, 9, (n, t)), "mask": floats(n, 1, 1, t)} for n, t in ((1, 1), (3, 5))]
    types = agrees(built(encoder), *batches)
    assert (types.count("MatMul"), types.count("LayerNormalization")) == (7, 2) and "Expand" not in types


def words():
    return layers.embedding(fluid.data("words", [None, 1], "int64", lod_level=1), [9, 6])


SENTENCES = [{"words": sentences(*lengths)} for lengths in ((3,), (2, 0, 5, 1), (1, 1))]


@pytest.mark.parametrize("origin_mode", [False, True])
def test_a_tagger_has_onnxs_gru(origin_mode):
    def tagger():
        x = words()
        both = [layers.dynamic_gru(layers.fc(x, 12), 4, is_reverse=back, origin_mode=origin_mode) for back in (0, 1)]
        layers.create_parameter([7, 5], "float32", name="moves")
        scores = layers.fc(layers.concat(both, 1), 5)
        return scores, layers.crf_decoding(scores, fluid.ParamAttr("moves"))

    types = agrees(built(tagger), *SENTENCES)
    assert (types.count("GRU"), types.count("MatMul")) == (2, 1)


@pytest.mark.parametrize("peepholes", [False, True])
def test_an_lstm_is_onnxs(peepholes):
    def build():
        hidden, _ = layers.dynamic_lstm(layers.fc(words(), 16), 16, use_peepholes=peepholes, is_reverse=peepholes)
        return layers.sequence_pool(hidden, "max"), layers.sequence_last_step(hidden)

    types = agrees(built(build), *SENTENCES)
    assert "LSTM" in types and "Loop" not in types


def test_a_dynamic_rnn_is_a_loop():
    def build():
        rnn, x = layers.DynamicRNN(), words()
        with rnn.block():
            row, state = rnn.step_input(x), rnn.memory(shape=[4])
            rnn.update_memory(state, following := layers.fc([row, state], 4, act="tanh"))
            rnn.output(following)
        return rnn()

    assert "Loop" in agrees(built(build), *SENTENCES)


def test_loops_and_branches_follow_the_data():
    def build():
        x = fluid.data("x", [None, 2])
        [grown] = layers.while_loop(
            lambda x: layers.reduce_sum(layers.abs(x)) < 20, lambda x: [layers.concat([x, x * 2])], [layers.assign(x)]
        )
        return grown, layers.cond(layers.reduce_sum(x) > 0, lambda: layers.fc(x, 2), lambda: -x)

    agrees(built(build), *({"x": np.full((n, 2), fill, "float32")} for n, fill in ((1, 1), (3, -0.1), (2, 30))))


def test_a_loop_may_fill_and_read_a_tensor_array():
    def build():
        x, count = fluid.data("x", [None, 2]), fluid.data("count", [1], "int64")
        array = layers.array_write(x, step := layers.zeros([1], "int64"))
        loop = layers.While(goes_on := layers.less_than(step, count))
        with loop.block():
            longer = layers.concat([layers.array_read(array, step), x]) + 1
            layers.array_write(longer, layers.increment(step), array)
            layers.less_than(step, count, cond=goes_on)
        return layers.tensor_array_to_tensor(array, axis=0)[0]

    trained = built(build)
    agrees(trained, *({"x": floats(n, 2), "count": np.array([count])} for n, count in ((1, 0), (2, 3))))
    assert "ONNX has no node for read_from_array" in export(trained)[1][0]


def test_each_level_of_offsets_is_an_input_and_an_output():
    def build():
        rows = layers.relu(fluid.data("x", [None, 2], lod_level=2))
        return rows, layers.sequence_pool(rows, "sum")

    agrees(trained := built(build), {"x": Sequences(floats(6, 2), [[0, 1, 3], [0, 2, 2, 6]])})
    graph = export(trained)[0].graph
    assert [each.name for each in graph.inputs] == ["x", "x.offsets.offsets", "x.offsets"]
    assert [each.name.count(".offsets") for each in graph.outputs] == [0, 2, 1, 0, 1]


def test_sizes_that_must_fit_each_other_are_found():
    def build():
        image, flat = fluid.data("image", [None, 1, None, None]), fluid.data("flat", [None, None])
        weights = layers.create_parameter([36, 2], "float32")
        return layers.mul(layers.reshape(image, [0, -1]) + flat, weights)

    agrees(built(build), {"image": floats(3, 1, 6, 6), "flat": floats(3, 36)})


def test_an_input_that_must_be_one_number_is_fixed():
    trained = built(lambda: layers.scale(layers.data("x", [3]), layers.data("factor", [1])))
    agrees(trained, {"x": floats(4, 3), "factor": floats(1, 1)})
    assert export(trained)[1] == ["the model's operators fix axis 0 of the input factor at 1"]


def test_onnx_runtime_fuses_an_encoder(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path := tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(checked_export(built(encoder)), options)
    types = {node.op_type for node in onnx.load(path).graph.node}
    assert {"BiasGelu", "SkipLayerNormalization"} <= types and "Erf" not in types


def test_an_operator_that_works_otherwise_at_some_size_is_noted():
    [note] = export(built(lambda: layers.squeeze(fluid.data("x", [None, 1, 3]), [])))[1]
    assert "{'x': [1, 1, 3]}" in note
    assert export(built(encoder))[1] == []


def test_an_output_cannot_take_the_name_of_an_input():
    def build():
        return layers.increment(fluid.data("x", [1]))

    model, [note] = export(built(build))
    assert run(session_of(model.serialized()), {"x": np.ones(1, "float32")}) == {"x.out": 2} and "x.out" in note


def test_random_numbers_are_drawn_afresh():
    session = session_of(checked_export(built(lambda: layers.uniform_random([1000], min=2, max=4))))
    [first], [second] = (session.run(None, {}) for _ in range(2))
    assert 2 <= first.min() < 2.1 and 3.9 < first.max() < 4 and abs(np.corrcoef(first, second)[0, 1]) < 0.2


def test_a_quantized_model_keeps_its_weights_in_8_bits():
    feeds = {"image": floats(4, 3, 9, 8)}
    trained = quantize(built(lambda: classifier(9, 8)), [feeds])
    model = export(trained)[0]
    types = [node.type for node in model.graph.nodes]
    assert (types.count("QuantizeLinear"), types.count("DequantizeLinear")) == (2, 4)
    assert sum(array.size for array in model.constants.values() if array.dtype == "uint8") >= 8 * 27 + 8 * 5
    agrees(trained, feeds)
    engine = Model(trained, 1, "onnxruntime")
    assert [part.engine for part in engine.parts] == ["onnxruntime"]
    assert_close(engine(feeds), session_of(model.serialized()).run(None, feeds)[0], "by the engine")


def test_weights_that_are_quantized_in_each_run_are_stored_so():
    def build():
        out = layers.fc(layers.relu(layers.conv2d(fluid.data("x", [None, 8, 3, 3]), 16, 3)), 5)
        QuantizeTranspiler().training_transpile()
        return out

    agrees(trained := built(build), {"x": np.abs(floats(2, 8, 3, 3))})
    assert sorted(x.size for x in export(trained)[0].constants.values() if x.dtype == "uint8") == [1, 80, 1152]


def test_all_that_onnx_cannot_express_is_refused_together():
    def build():
        x, ids = fluid.data("x", [None, 3]), fluid.data("ids", [None, 1], "int64")
        called = fluid.default_main_program().global_block().create_var(name="called", shape=[-1, 3], dtype="float32")
        calls = layers.increment(layers.create_global_var([1], 0, "float32", persistable=True))
        rows = layers.embedding(ids, [10**9, 3], is_sparse=True, is_distributed=True)
        return layers.py_func(np.negative, x, called) + rows + calls

    with pytest.raises(ProgramError) as refusal:
        export(built(build))
    lines = str(refusal.value).splitlines()
    assert sorted(line.split(": ")[1] for line in lines) == ["increment", "lookup_table", "py_func"]
    assert all(line.startswith(__file__) for line in lines) and "growing table" in str(refusal.value)
