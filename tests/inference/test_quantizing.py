"""Quantization after training, on a `Trained`."""

from pathlib import Path

import numpy as np
import pytest

from headrace import fluid
from headrace.conversion.sources import find_source, read
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.inference import Model
from headrace.inference.quantizing import METHODS, distances, find_layers, quantize

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(8, 4, 4, 4)).astype("float32")


@pytest.fixture(autouse=True)
def interpreted():
    with interpreting():
        yield


def trained(folder, build, shape=(None, 4, 4, 4), **declared):
    """With random values in every parameter, so that no bias or batch norm is neutral."""
    main, random = fluid.Program(), np.random.default_rng(1)
    with fluid.program_guard(main, fluid.Program()), fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
        outputs = build(fluid.data("x", shape, **declared))
        for each in main.all_parameters():
            values = random.uniform(0.5, 2, each.shape) if each.name.endswith("w_2") else random.normal(size=each.shape)
            fluid.global_scope().var(each.name).get_tensor().set(values.astype("float32"), fluid.CPUPlace())
        fluid.io.save_inference_model(str(folder), ["x"], outputs, fluid.Executor())
    return read(find_source([Path(folder)]))


def types(model):
    return [op.type for op in model.program.blocks[0].ops]


def weights(*shape):
    return layers.create_parameter(shape, "float32")


def residual(x):
    y = layers.batch_norm(layers.conv2d(x, 4, 3, padding=1), act="relu")
    y = layers.batch_norm(layers.conv2d(y, 4, 3, padding=1, groups=4))
    return layers.fc(y + layers.conv2d(x, 4, 1, bias_attr=False), 5)


def fused_fc(x):
    block, out = x.block, x.block.create_var(name="out", dtype="float32")
    inputs = {"Input": x, "W": weights(4, 3), "Bias": weights(3)}
    block.append_op("fc", inputs, {"Out": out}, {"in_num_col_dims": 3, "activation_type": "relu"})
    return out + weights(3)


def overwritten(x):
    x = x * 1
    first = layers.fc(x, 3)
    layers.assign(x * 100, x)
    return [first, layers.fc(x, 3)]


def tied(x):
    shared = weights(4, 4)
    return layers.matmul(layers.matmul(x, shared), shared, transpose_y=True, alpha=0.5) + layers.reduce_sum(shared)


NETS = {
    "residual": residual,
    "channels last": lambda x: layers.batch_norm(layers.conv2d(x, 4, 1, data_format="NHWC"), data_layout="NHWC"),
    "norm across the channels": lambda x: layers.batch_norm(layers.conv2d(x, 4, 1, data_format="NHWC")),
    "norm across the columns": lambda x: layers.batch_norm(layers.fc(x, 4, num_flatten_dims=3)),
    "bias across the channels": lambda x: layers.conv2d(x, 4, 1) + weights(4),
    "affine": lambda x: layers.affine_channel(layers.conv2d(x, 4, 1), weights(4), weights(4)) * weights(4, 1, 1),
    "scaled": lambda x: layers.scale(layers.batch_norm(layers.fc(x, 4)), -2, 3, bias_after_scale=False),
    "result used twice": lambda x: [y := layers.conv2d(x, 4, 1), layers.batch_norm(y)],
    "fc": fused_fc,
    "overwritten": overwritten,
    "tied": tied,
}


@pytest.mark.parametrize("net", NETS)
def test_outputs_stay_close(tmp_path, net):
    original = trained(tmp_path, NETS[net])
    before = types(original)
    quantized = quantize(original, [IMAGES[:5], {"x": IMAGES[5:]}], depthwise=True)
    assert types(original) == before and quantized.outputs == original.outputs
    assert {layer.left_because for layer in find_layers(quantized)} == {"already quantized"}
    for distance in distances(original, quantized, [IMAGES]).values():
        assert 0 < distance.relative_error < 0.025


def test_what_is_folded_and_what_is_left(tmp_path):
    original = trained(tmp_path, residual)
    quantized = quantize(original, iter([IMAGES]), skip=["fc_*"])
    assert [each.left_because for each in find_layers(original, ["fc_*"])] == ["", "depthwise", "", "skipped"]
    assert types(quantized)[1:8] == [
        *("fake_quantize_moving_average_abs_max", "fake_dequantize_max_abs", "dequantize_abs_max"),
        *("conv2d", "elementwise_mul", "elementwise_add", "relu"),
    ]
    assert types(quantized).count("fake_dequantize_max_abs") == types(quantized).count("batch_norm") == 1
    codes = quantized.scope.find("conv2d_0.w_0.int8").storage.array
    assert codes.dtype == "int8" and np.abs(codes).max((1, 2, 3)).tolist() == [127] * 4
    assert quantized.scope.find("conv2d_0.w_0") is None


@pytest.mark.parametrize("method", METHODS)
def test_thresholds(tmp_path, method):
    original = trained(tmp_path, lambda x: layers.fc(x, 2), (None, 1000))

    def threshold(*batches):
        return quantize(original, batches, method).scope.find("x.scale").storage.array.item()

    data = np.random.default_rng(0).laplace(size=(1000, 1000)).astype("float32")
    data[0, 0] = -30
    # The least squared error of 8 bits on Laplace's distribution is near 9.9, and 1 in 10,000 lies beyond 9.2.
    low, high = {"abs_max": (30, 30), "percentile": (9, 9.5), "kl": (7, 16), "mse": (9.9, 20)}[method]
    assert low <= threshold(data[:300], data[300:], data[:0]) <= high
    assert threshold(data[:2] * 0) == 1
    assert threshold(data[:2] * 0 - 3) == 3
    assert threshold((data[:2] > 0) * 2.0) == pytest.approx(2, rel=1e-3)


def test_a_models_state_is_left_as_it_was(tmp_path):
    def counting(x):
        calls = layers.create_parameter([1], "float32", "calls")
        return layers.fc(x, 2) * layers.increment(calls)

    original = trained(tmp_path, counting)
    before = original.scope.find("calls").storage.array.item()
    distances(original, quantized := quantize(original, [IMAGES]), [IMAGES])
    assert [each.scope.find("calls").storage.array.item() for each in (original, quantized)] == [before] * 2


def test_sequences_and_loops(tmp_path):
    def tagger(x):
        rnn, projected = layers.DynamicRNN(), layers.fc(x, 3)
        with rnn.block():
            rnn.output(layers.fc(rnn.step_input(projected), 2))
        return layers.sequence_pool(rnn(), "sum")

    original, batch = trained(tmp_path, tagger, (None, 4), lod_level=1), {"x": [IMAGES[0, 0], IMAGES[1, 0, :2]]}
    assert [each.left_because for each in find_layers(original)] == ["", "inside a loop or branch"]
    np.testing.assert_allclose(Model(quantize(original, [batch]))(batch), Model(original)(batch), atol=0.2)


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {}, "no data to calibrate with"),
        ([{"y": IMAGES}], {}, r"has the inputs \['x'\], but a batch has \['y'\]"),
        ([IMAGES * np.nan], {}, "is NaN or infinite on the calibration data"),
        ([IMAGES], {"method": "best"}, "must be one of abs_max, kl"),
        ([IMAGES], {"skip": ["conv9"]}, "no layer to skip matches 'conv9'"),
        ([IMAGES], {"skip": ["*"]}, r"nothing to quantize.*\(skipped\)"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, batches, options, message):
    with pytest.raises(ProgramError, match=message):
        quantize(trained(tmp_path, residual), batches, **options)
