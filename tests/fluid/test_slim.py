"""Slim's passes give the original's operators, names and numbers."""

import numpy as np
import pytest
from fluid.slim_programs import CASES, RECORDING, results

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid.contrib.slim import quantization


def compare(case):
    theirs = np.load(RECORDING)
    ours = results(fluid, case)
    assert {f"{case}/{key}" for key in ours} == {key for key in theirs if key.startswith(f"{case}/")}
    for key, values in ours.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, theirs[f"{case}/{key}"], rtol=1e-4, atol=1e-6, err_msg=key)
        else:
            assert values.tolist() == theirs[f"{case}/{key}"].tolist(), key


@pytest.mark.parametrize("case", CASES)
def test_it_matches_the_original(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with interpreting():
        compare(case)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["two places", "KL"])
def test_compiled_code_matches_too(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compare(case)


def graph_of(program, for_test=False):
    return fluid.framework.IrGraph(fluid.core.Graph(program.desc), for_test)


def dense(x, values, **options):
    given = fluid.initializer.NumpyArrayInitializer(np.array(values, "float32"))
    return fluid.layers.fc(x, 1, param_attr=given, bias_attr=False, **options)


def test_a_graph_reads_from_its_programs_loader(executor):
    x = fluid.data("x", [None, 1])
    loader = fluid.io.DataLoader.from_generator([x], capacity=2, iterable=False)
    loader.set_batch_generator(lambda: [[np.float32([[2], [4]])]])
    loss = fluid.layers.reduce_sum(dense(x, [[0.5]]))
    fluid.optimizer.SGD(0.1).minimize(loss)
    executor.run(fluid.default_startup_program())
    graph = quantization.QuantizationTransformPass(activation_bits=2).apply(graph_of(fluid.default_main_program()))
    loader.start()
    compiled = fluid.CompiledProgram(graph.graph).with_data_parallel(loss.name, places=[executor.place])
    with interpreting():
        assert executor.run(compiled, fetch_list=[loss.name]) == [4]
        with pytest.raises(fluid.core.EOFException):
            executor.run(compiled, fetch_list=[loss.name])
    loader.reset()


@pytest.mark.parametrize("places", [1, 2])
def test_changed_weights_are_trained_and_frozen(executor, places):
    out = dense(fluid.data("x", [None, 2]), [[1], [2]])
    test = graph_of(fluid.default_main_program(), for_test=True)
    fluid.optimizer.SGD(1).minimize(loss := fluid.layers.mean(out))
    executor.run(fluid.default_startup_program())
    scope, main = fluid.global_scope(), graph_of(fluid.default_main_program())
    for graph in (main, test):
        quantization.QuantizationTransformPass(scope, weight_preprocess_func=fluid.layers.square).apply(graph)
    compiled = fluid.CompiledProgram(main.graph).with_data_parallel(loss.name, places=[executor.place] * places)
    with interpreting():
        executor.run(compiled, {"x": np.float32([[3, 0], [0, 0]])})
        assert np.array(scope.find_var("fc_0.w_0").get_tensor()).tolist() == [[-2], [2]]
        frozen = quantization.QuantizationFreezePass(scope, executor.place).apply(test).to_program()
        assert executor.run(frozen, {"x": np.ones((1, 2), "float32")}, [f"{out.name}.dequantized"]) == [
            pytest.approx(8)
        ]


def test_a_variable_is_rounded_again_once_it_is_overwritten(executor):
    x = fluid.data("x", [None, 1]) * 1
    first = dense(x, [[1]])
    fluid.layers.assign(x * 3, x)
    total = first + dense(x, [[1]])
    executor.run(fluid.default_startup_program())
    graph = quantization.QuantizationTransformPass().apply(graph_of(fluid.default_main_program(), True))
    with interpreting():
        assert executor.run(graph.to_program(), {"x": np.ones((1, 1), "float32")}, [total.name]) == [4]


def test_what_cannot_be_done_is_refused(executor):
    setting, out = (fluid.global_scope(), executor.place), dense(fluid.data("x", [None, 1]), [[0.5]])
    fluid.optimizer.SGD(1).minimize(fluid.layers.mean(out))
    executor.run(fluid.default_startup_program())
    transform, graph = quantization.QuantizationTransformPass, graph_of(fluid.default_main_program())
    for message, attempt in {
        "activation_quantize_type must be one of": lambda: transform(activation_quantize_type="channel_wise_abs_max"),
        "quantizable_op_type must be one of": lambda: transform(quantizable_op_type=["relu"]),
        "bits must be from 1 to 16": lambda: transform(weight_bits=32),
        "needs a scope": lambda: transform(activation_quantize_type="range_abs_max").apply(graph.clone()),
        "needs an optimizer_func": lambda: transform(*setting, act_preprocess_func=lambda x: dense(x, [[1]])).apply(
            graph.clone()
        ),
        "freeze the model first": lambda: quantization.ConvertToInt8Pass(*setting).apply(transform().apply(graph)),
        "give an executor": lambda: quantization.PostTrainingQuantization(executor, model_dir="model"),
        "quantization for MKL-DNN": lambda: quantization.QatInt8MkldnnPass(),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()
    with pytest.raises(TypeError, match="takes an IrGraph"):
        transform().apply(fluid.default_main_program())
    quantization.QuantizationFreezePass(*setting).apply(graph)
    with pytest.raises(ValueError, match="not be frozen already"):
        quantization.QuantizationFreezePass(*setting).apply(graph)
