"""Quantized models run on the integer kernels, and give what their operators give as floats."""

import numpy as np
import pytest

import headrace
from headrace import fluid
from headrace.compiler import integers
from headrace.compiler.host import backend
from headrace.conversion.sources import find_source, read
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.fluid.contrib import QuantizeTranspiler
from headrace.fluid.contrib.slim import quantization as slim
from headrace.inference.quantizing import quantize

pytestmark = pytest.mark.skipif(backend().target.dot is None, reason="the processor has no products of integers")

X = np.random.default_rng(0).normal(size=(6, 4, 8, 8)).astype("float32")


@pytest.fixture
def products(monkeypatch):
    """Those that are compiled in integers."""
    found, product = [], integers._product
    monkeypatch.setattr(integers, "_product", lambda *args: found.append(x := product(*args)) or x)
    return found


def trained(folder, transpiler=None, freezes=False):
    main, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        y = layers.batch_norm(layers.conv2d(fluid.data("x", [None, 4, 8, 8]), 12, 3, padding=1), act="relu")
        y = layers.fc(layers.conv2d(y, 8, 1, stride=2), 5)
        fluid.optimizer.SGD(0.01).minimize(layers.mean(y * y))
        if transpiler:
            transpiler.training_transpile(main, startup)
        executor.run(startup)
        for _ in range(3):
            executor.run(main, {"x": X})
        test = main.clone(for_test=True)
        if freezes:
            transpiler.freeze_program(test, fluid.CPUPlace())
        fluid.io.save_inference_model(str(folder), ["x"], [test.global_block().var(y.name)], executor, test)
    return folder


def in_floats(folder):
    with fluid.scope_guard(fluid.Scope()):
        program, _, outputs = fluid.io.load_inference_model(str(folder), executor := fluid.Executor())
        return executor.run(program, {"x": X}, outputs)[0]


def assert_same_codes(found, expected):
    """A sum that rounds the other way would move a code by 1, and a result by far more than this."""
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("freezes", [False, True])
@pytest.mark.parametrize("method", ["abs_max", "range_abs_max", "moving_average_abs_max"])
def test_a_model_trained_with_fake_quantization(tmp_path, products, method, freezes):
    with interpreting():
        expected = in_floats(trained(tmp_path, QuantizeTranspiler(activation_quantize_type=method), freezes))
    assert_same_codes(headrace.load(tmp_path)(X), expected)
    assert len(products) == 3 and all(each is not None for each in products)


def test_a_model_whose_weights_slim_has_stored_as_int8(tmp_path, products):
    with fluid.scope_guard(scope := fluid.Scope()), interpreting():
        program, _, outputs = fluid.io.load_inference_model(trained(tmp_path / "float"), executor := fluid.Executor())
        graph, by_channel = fluid.framework.IrGraph(fluid.core.Graph(program.desc), True), "channel_wise_abs_max"
        slim.QuantizationTransformPass(scope, weight_quantize_type=by_channel).apply(graph)
        [expected] = executor.run(graph.to_program(), {"x": X}, [outputs[0].name])
        slim.QuantizationFreezePass(scope, executor.place, weight_quantize_type=by_channel).apply(graph)
        slim.ConvertToInt8Pass(scope, executor.place).apply(graph)
        fluid.io.save_inference_model(tmp_path / "int8", ["x"], outputs, executor, graph.to_program())
    assert_same_codes(headrace.load(tmp_path / "int8")(X), expected)
    assert len(products) == 3 and all(each is not None for each in products)


def test_a_calibrated_model(tmp_path, products):
    with interpreting():
        model = headrace.Model(quantize(read(find_source([trained(tmp_path)])), [{"x": X}]))
        expected = model(X)
    assert_same_codes(model(X), expected)
    assert len(products) == 3 and all(each is not None for each in products)


def test_more_than_eight_bits_stay_in_floats(tmp_path, products):
    with interpreting():
        expected = in_floats(trained(tmp_path, QuantizeTranspiler(weight_bits=12), freezes=True))
    assert_same_codes(headrace.load(tmp_path)(X), expected)
    assert not products
