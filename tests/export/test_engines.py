import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from export.running import built, flattened
from export.test_models import SENTENCES, classifier, encoder, floats, sentences, words
from inference.test_load import X, dense, saved
from ops.cases import assert_close

import headrace
from headrace import Model, Sequences, fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.fluid.core import AnalysisConfig, PaddleTensor, create_paddle_predictor
from headrace.inference.quantizing import quantize
from headrace.onnx.engines import TensorRT

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # as when we stand in for an engine that has failed


@pytest.fixture(autouse=True)
def interpreted():
    with interpreting():
        yield


def split(trained, *batches, engine="onnxruntime"):
    """Each part's engine and operators."""
    model = Model(trained, 1, engine)
    for feeds in batches:
        found, expected = flattened(model.run(feeds)), flattened(Model(trained).run(feeds))
        assert list(found) == list(expected)
        for name, array in expected.items():
            assert_close(found[name], array, name)
    return [(part.engine, " ".join(part.operators)) for part in model.parts]


def pooled():
    rows = layers.fc(words(), 4, act="tanh")
    return layers.fc(layers.sequence_pool(rows, "max") * 1, 3, act="softmax"), rows


def test_a_lod_operator_runs_between_two_dense_parts():
    assert split(built(pooled), SENTENCES[0], SENTENCES[2]) == [
        ("onnxruntime", "lookup_table mul elementwise_add tanh"),
        ("headrace", "sequence_pool"),
        ("onnxruntime", "scale mul elementwise_add softmax"),
    ]


def test_threads_share_a_split_model_in_compiled_code():
    trained, batches = built(pooled), [sentences(*range(1, n)) for n in range(2, 10)]
    with ThreadPoolExecutor(4) as pool:  # whose threads do not interpret
        found = list(pool.map(Model(trained, 2, "onnxruntime"), batches * 4))
    for batch, (scores, _) in zip(batches * 4, found):
        assert_close(scores, Model(trained)(batch)[0], "scores")


def test_a_dense_model_goes_whole_and_takes_other_sizes_than_it_declares():
    trained = built(lambda: classifier(9, 8))
    trained.program.blocks[0].vars["image"].need_check_feed = False
    [(engine, _)] = split(trained, {"image": floats(2, 3, 9, 8)}, {"image": floats(1, 3, 12, 5)})
    assert engine == "onnxruntime"
    assert [part.engine for part in Model(trained).parts] == ["headrace"]


def test_a_size_of_one_may_change_what_a_part_does():
    def build():
        return layers.fc(fluid.data("a", [None, 2]), 3) + layers.fc(fluid.data("b", [None, 2]), 3)

    split(built(build), *({"a": floats(m, 2), "b": floats(n, 2)} for m, n in ((3, 3), (3, 1), (2, 2))))


def test_a_variable_may_be_written_twice_and_an_input_fetched():
    def build():
        x = fluid.data("x", [None, 4], lod_level=1)
        first = layers.fc(x, 4)
        windows = layers.sequence_conv(first, 4, bias_attr=False)
        layers.assign(layers.fc(windows + first, 4), first)
        return first, x, fluid.default_main_program().all_parameters()[0]

    parts = split(built(build), {"x": Sequences(floats(5, 4), [[0, 2, 5]])})
    assert [engine for engine, _ in parts] == ["onnxruntime", "headrace"] * 2


def test_blocks_arrays_and_tiny_stretches_are_ours():
    def build():
        rnn, x = layers.DynamicRNN(), layers.fc(words(), 4)
        with rnn.block():
            rnn.output(layers.fc(rnn.step_input(x), 4))
        return layers.relu(rnn())

    first, second = split(built(build), *SENTENCES)
    assert first == ("onnxruntime", "lookup_table mul elementwise_add")
    assert second[0] == "headrace" and "while" in second[1] and second[1].endswith("relu")


def test_state_is_ours_and_a_failed_call_leaves_it():
    def build():
        calls = layers.create_global_var([1], 0, "float32", persistable=True)
        scores = layers.fc(fluid.data("x", [None, 4]), 2)
        layers.increment(calls)
        return layers.fc(layers.embedding(fluid.data("id", [None, 1], "int64"), [3, 2]) + scores, 2), calls

    model = Model(built(build), 1, "onnxruntime")
    assert [part.engine for part in model.parts] == ["onnxruntime", "headrace"]
    with pytest.raises(ProgramError, match="the id 3"):
        model(X[:1], [[3]])
    assert [model(X[:1], [[0]])[1].item() for _ in range(2)] == [1, 2]


def test_a_growing_table_is_ours():
    def build():
        ids = fluid.data("ids", [None, 1], "int64")
        return layers.fc(layers.embedding(ids, [10**9, 3], is_sparse=True, is_distributed=True), 2)

    trained = built(build)
    assert [engine for engine, _ in split(trained, {"ids": [[10**8]]})] == ["headrace", "onnxruntime"]


@pytest.mark.parametrize(
    ("ids", "mask", "message"),
    [
        ([[1, 9]], (1, 1, 1, 2), r"lookup_table_v2.*the id 9 at \[0, 1\]"),
        ([[-1, 2]], (1, 1, 1, 2), "the id -1"),
        ([[1, 2]], (1, 1, 1, 3), "elementwise_add"),
        ([[1, 2]], (1, 2, 1, 2), "mask was fed"),
    ],
)
def test_bad_input_is_named_as_by_our_own_engine(ids, mask, message):
    with pytest.raises(ProgramError, match=message):
        Model(built(encoder), 1, "onnxruntime")(ids, floats(*mask))


def test_bad_offsets_are_refused_though_no_part_reads_them():
    with pytest.raises(ProgramError, match="the offsets of words must rise"):
        Model(built(words), 1, "onnxruntime")(Sequences(np.zeros((2, 1), "int64"), [[0, 3]]))


TOY = """
    import numpy as np

    class Toy:
        name = "toy"

        def supports(self, operation):
            return operation.type == "mul" and operation.inputs["X"][0].shape == (-1, 4)

        def build(self, part, threads):
            [op] = (op for op in part.program.blocks[0].ops if op.type == "mul")
            weights = part.scope.find(op.inputs["Y"][0]).storage.array
            return lambda arrays: [arrays[0] @ weights]

    class Broken(Toy):
        def build(self, part, threads):
            return lambda arrays: [np.zeros(3, "int8")]
"""


@pytest.fixture
def toys(tmp_path, monkeypatch):
    (tmp_path / "toy_engine.py").write_text(textwrap.dedent(TOY))
    (info := tmp_path / "toy_engine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-engine\nVersion: 1.0\n")
    names = "toy = toy_engine:Toy\nbroken = toy_engine:Broken\nodd = builtins:object\n"
    (info / "entry_points.txt").write_text(f"[headrace.engines]\n{names}")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("toy_engine", None)


def test_another_packages_engine_is_found_by_entry_point(toys):
    trained = built(lambda: layers.fc(layers.fc(fluid.data("x", [None, 4]), 3), 2))
    assert split(trained, {"x": X}, engine="toy") == [
        ("toy", "mul"),
        ("headrace", "elementwise_add mul elementwise_add"),
    ]
    with pytest.warns(UserWarning, match="toy failed on its part .* it gave int8"):
        split(trained, {"x": X}, engine="broken")
    with pytest.raises(ProgramError, match="is not an engine"):
        Model(trained, engine="odd")
    with pytest.raises(ProgramError, match=r"no engine 'tpu': the engines are .*'onnxruntime', 'tensorrt', 'toy'"):
        Model(trained, engine="tpu")


@pytest.fixture
def sessions(monkeypatch):
    """Notes the threads and providers of each session, which claims to have them and runs on the CPU."""
    made = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers):
            super().__init__(model, options, providers=["CPUExecutionProvider"])
            made.append((options.intra_op_num_threads, dict(providers)))

        def get_providers(self):
            return list(made[-1][1])

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    return made


@pytest.fixture
def with_tensorrt(monkeypatch):
    providers = [f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU")]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)


def predicted(config):
    return create_paddle_predictor(config).run([PaddleTensor(X)])[0].as_ndarray()


def test_the_predictor_can_choose_onnx_runtime(tmp_path, sessions):
    expected = predicted(config := AnalysisConfig(str(saved(tmp_path, dense))))
    config.enable_onnxruntime()
    config.set_cpu_math_library_num_threads(3)
    assert AnalysisConfig(config).onnxruntime_enabled()
    assert_close(predicted(config), expected, "scores")
    assert sessions == [(3, {"CPUExecutionProvider": {}})]


def test_tensorrt_gets_the_predictors_settings(tmp_path, sessions, with_tensorrt):
    expected = predicted(config := AnalysisConfig(str(saved(tmp_path, dense))))
    config.enable_tensorrt_engine(1 << 25, min_subgraph_size=7, precision_mode=AnalysisConfig.Precision.Half)
    assert config.tensorrt_engine_enabled()
    assert_close(predicted(config), expected, "scores")
    [(_, providers)] = sessions
    assert list(providers) == onnxruntime.get_available_providers()
    assert providers["TensorrtExecutionProvider"] == {
        "device_id": 0,
        "trt_fp16_enable": True,
        "trt_int8_enable": False,
        "trt_min_subgraph_size": 7,
        "trt_max_workspace_size": 1 << 25,
    }


def test_tensorrt_gets_signed_weights(sessions, with_tensorrt, monkeypatch):
    models, session = [], TensorRT.session
    monkeypatch.setattr(TensorRT, "session", lambda *given: models.append(given[1]) or session(*given))
    Model(quantize(built(lambda: layers.fc(fluid.data("x", [None, 4]), 5)), [X]), 1, TensorRT(precision="int8"))
    assert [array.dtype for array in models[0].constants.values() if array.shape == (4, 5)] == ["int8"]
    assert sessions[0][1]["TensorrtExecutionProvider"]["trt_int8_enable"]
    with pytest.raises(ProgramError, match="the precision must be one of"):
        TensorRT(precision="half")


def test_tensorrt_that_does_not_start_is_an_error(tmp_path, sessions, with_tensorrt, monkeypatch):
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: ["CPUExecutionProvider"])
    with pytest.raises(ProgramError, match="could not start its TensorrtExecutionProvider"):
        headrace.load(saved(tmp_path, dense), engine="tensorrt")


def test_without_its_provider_tensorrt_is_an_error_but_not_for_the_predictor(tmp_path, sessions, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(ProgramError, match=r"(?s)needs ONNX Runtime's TensorrtExecutionProvider.*onnxruntime-gpu"):
        headrace.load(saved(tmp_path, dense), engine="tensorrt")
    (config := AnalysisConfig(str(tmp_path))).enable_tensorrt_engine()
    assert not config.tensorrt_engine_enabled() and predicted(config).shape == (3, 5) and not sessions
