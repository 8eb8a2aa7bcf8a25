"""Whole models, compiled, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import assert_matches, convolutional, encoder, expected, ids, normal, saved, sentences

import headrace
from headrace.compiler import integers
from headrace.compiler.host import backend
from headrace.errors import ProgramError
from headrace.execution import interpreting, native
from headrace.inference import Model
from headrace.inference.quantizing import quantize
from headrace.onnx.reading import read


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], native.trace
    monkeypatch.setattr(native, "trace", lambda *arguments: made.append(trace(*arguments)) or made[-1])
    return made


@pytest.fixture
def in_integers(monkeypatch):
    """For each product of codes, whether it got the int8 kernel."""
    if backend().target.dot is None:
        pytest.skip("the processor has no products of integers")
    found, product = [], integers._product

    def watched(*arguments):
        found.append((result := product(*arguments)) is not None)
        return result

    monkeypatch.setattr(integers, "_product", watched)
    return found


def operators(path):
    return [op.type for op in read(path).program.blocks[0].ops]


def test_a_convolutional_net_takes_any_size_with_one_compilation(tmp_path, traces):
    model = headrace.load(path := convolutional(tmp_path))
    assert [(port.name, port.shape) for port in model.outputs] == [("scores", (-1, 5)), ("map", (-1, 4, -1, -1))]
    for shape in [(1, 3, 16, 16), (3, 3, 13, 22)]:
        assert_matches(model, path, image=normal(*shape))
    assert len(traces) == 1
    assert {"conv2d", "batch_norm", "pool2d", "nearest_interp", "mul", "softmax"} <= set(operators(path))


def test_shape_arithmetic_is_followed_back_to_sizes(tmp_path, traces):
    model = headrace.load(path := encoder(tmp_path))
    assert [(port.name, port.dtype, port.shape) for port in model.inputs] == [
        ("words", np.int64, (-1, -1)),
        ("mask", np.int64, (-1, -1)),
    ]
    for shape in [(1, 5), (3, 3), (2, 17), (1, 1)]:
        assert_matches(model, path, **sentences(*shape))
    assert [len(each.graph.measures) for each in traces] == [0]


def test_a_layer_norm_that_is_spelt_out_becomes_the_operator(tmp_path):
    found = operators(encoder(tmp_path))
    assert found.count("layer_norm") == 1 and not {"reduce_mean", "sqrt"}.intersection(found)


def test_loops_recurrence_and_suppression_compile(tmp_path):
    text = """
    net (float[T, N, 4] x, int32[N] lengths, int64 count, float[1, B, 4] boxes, float[1, 2, B] scores)
        => (float[T, 2, N, 3] y, float[?, 2, N, 3] powers, int64[?, 3] kept) {
        y, last = GRU <hidden_size = 3, direction = "bidirectional", linear_before_reset = 1> (x, w, r, b, lengths)
        end, powers = Loop (count, , last) <body = step (int64 i, bool go, float[2, N, 3] old)
            => (bool on, float[2, N, 3] new, float[2, N, 3] out) {
            on = Identity (go)
            new = Mul (old, last)
            out = Neg (old)
        }>
        kept = NonMaxSuppression (boxes, scores, count, overlap)
    }"""
    path = saved(tmp_path, text, w=(2, 9, 4), r=(2, 9, 3), b=(2, 18), overlap=np.float32(0.1))
    boxes = {"boxes": normal(1, 9, 4), "scores": normal(1, 2, 9)}
    assert_matches(headrace.load(path), path, x=normal(5, 2, 4), lengths=np.int32([3, 5]), count=np.array(3), **boxes)


def test_codes_are_rounded_as_onnx_does_and_multiplied_exactly(tmp_path, in_integers):
    text = """
    net (float[N, 1100] x) => (int8[N, 1100] codes, float[N, 16] y, int32[N, 16] sums) {
        codes = QuantizeLinear (x, half, zero)
        a = DequantizeLinear (codes, half, zero)
        b = DequantizeLinear (w, scales)
        y = MatMul (a, b)
        bytes = QuantizeLinear (x, half, low)
        sums = MatMulInteger (bytes, top, low, low)
    }"""
    weights = {
        "w": (ids(1100, 16, high=256) - 128).astype("int8"),
        "top": (255 - ids(1100, 16, high=3)).astype("uint8"),
    }
    numbers = {"half": np.float32(0.5), "zero": np.int8(0), "low": np.uint8(3), "scales": 0.5 ** ids(16).astype("f")}
    path = saved(tmp_path, text, **weights, **numbers)
    x = np.stack([np.arange(-550, 550) / 4, np.full(1100, 200)]).astype("float32")  # with ties, and beyond both ends
    assert_matches(headrace.load(path), path, x=x)
    assert read(path).scope.find("w").storage.array.dtype == np.int8
    assert in_integers == [True] * 3  # the long integer sum is in two parts


def test_a_convolution_of_symmetric_codes_runs_in_int8(tmp_path, in_integers):
    text = """
    net (float[N, 8, 6, 6] x) => (float[N, 16, 6, 6] y) {
        codes = QuantizeLinear (x, scale, zero)
        a = DequantizeLinear (codes, scale, zero)
        b = DequantizeLinear <axis = 0> (w, scales)
        y = Conv <pads = [1, 1, 1, 1]> (a, b, bias)
    }"""
    weights = {"w": (ids(16, 8, 3, 3, high=256) - 128).astype("int8"), "scales": normal(16) ** 2 / 500, "bias": (16,)}
    path = saved(tmp_path, text, scale=np.float32(0.02), zero=np.int8(0), **weights)
    assert_matches(headrace.load(path), path, x=normal(2, 8, 6, 6))
    assert in_integers == [True]


def test_its_layers_can_be_quantized_after_training(tmp_path):
    trained, batch = read(convolutional(tmp_path)), {"image": normal(4, 3, 12, 12)}
    with interpreting():
        quantized = quantize(trained, [batch])
        np.testing.assert_allclose(Model(quantized)(batch)[0], Model(trained)(batch)[0], atol=0.02)
    assert [op.type for op in quantized.program.blocks[0].ops].count("dequantize_abs_max") == 2


def test_an_error_in_the_data_names_the_node(tmp_path):
    pytest.importorskip("onnx", "1.23")  # 1.16 cannot parse the name of a node
    path = saved(tmp_path, "net (int64[N] i) => (float[N, 2] y) { [look] y = Gather (table, i) }", table=(3, 2))
    with interpreting(), pytest.raises(ProgramError, match=r"model.onnx, node 'look': .*the id 3 at \[1\] is outside"):
        headrace.load(path)(np.array([-3, 3]))


@pytest.mark.parametrize("engine", [None, "onnxruntime"])
def test_an_input_must_have_all_its_axes(tmp_path, engine):
    model = headrace.load(saved(tmp_path, "net (float[N, 3] x) => (float[] y) { y = Relu (x) }"), engine=engine)
    with pytest.raises(ProgramError, match=r"x was fed float32\[3\], but is declared float32\[-1, 3\]"):
        model(normal(3))


def test_half_precision_is_widened_with_a_warning(tmp_path):
    path = saved(tmp_path, "net (float16[2] x) => (float16[2] y) { y = Mul (x, w) }", w=np.float16([0.5, 3]))
    trained = read(path)
    assert "widened to float32" in trained.notes[0]
    with interpreting():
        result = Model(trained)(np.float16([1, 2]))
    np.testing.assert_array_equal(result, np.float32([0.5, 6]), strict=True)


@pytest.mark.slow
def test_minilm_matches_onnx_runtime_with_one_compilation(traces):
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:  # of whichever HTTP client it uses
        pytest.skip(f"the hub cannot be reached: {error}")
    model = headrace.load(path)
    for shape in [(1, 9), (4, 33), (2, 2), (1, 128)]:
        feeds = {"input_ids": ids(*shape, high=30522), "token_type_ids": ids(*shape, high=2)}
        feeds["attention_mask"] = sentences(*shape)["mask"]
        np.testing.assert_allclose(model(feeds), expected(path, feeds)[0], atol=5e-5, strict=True)
    assert len(traces) == 1


def test_sizes_may_come_from_the_data_or_be_zero(tmp_path, traces):
    """As a detector's last steps and a decoder's cache have them."""
    text = """
    net (float[B, 4] boxes, float[B] scores, float[P, 4] past) => (float[?, 4] best, float[?, ?] cache) {
        is_good = Greater (scores, least)
        found = NonZero (is_good)
        rows = Squeeze (found, first)
        good = Gather (boxes, rows)
        chances = Gather (scores, rows)
        count = Shape (chances)
        k = Min (count, most)
        top, order = TopK (chances, k)
        chosen = Gather (good, order)
        column = Unsqueeze (top, second)
        shape = Shape (chosen)
        factors = Expand (column, shape)
        best = Mul (chosen, factors)
        all = Concat <axis = 0> (past, best)
        turned = Transpose (all)
        cache = MatMul (best, turned)
    }"""
    model = headrace.load(path := saved(tmp_path, text, least=np.float32(0), first=[0], second=[1], most=[3]))
    for scores, past in [([1, 2, -1, 4, 3], 2), ([-1, -2], 0), ([-1, 5, -2], 0), ([2], 1)]:
        assert_matches(model, path, boxes=normal(len(scores), 4), scores=np.float32(scores), past=normal(past, 4))
    assert len(traces) == 1
