import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import headrace
from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers

X = np.random.default_rng(0).normal(size=(3, 4)).astype("float32")
WEIGHTS = np.arange(20, dtype="float32").reshape(4, 5) / 10
TABLE = np.arange(12, dtype="float32").reshape(6, 2)


def given(values):
    return fluid.ParamAttr(initializer=fluid.initializer.NumpyArrayInitializer(values))


def saved(folder, build, **files):
    with fluid.program_guard(fluid.Program(), startup := fluid.Program()), fluid.scope_guard(fluid.Scope()):
        feeds, outputs = build()
        (executor := fluid.Executor()).run(startup)
        fluid.io.save_inference_model(str(folder), feeds, outputs, executor, **files)
    return folder


def dense():
    return ["x"], [layers.fc(fluid.data("x", [None, 4]), 5, param_attr=given(WEIGHTS))]


def pair():
    a, b = fluid.data("a", [None, 4]), fluid.data("b", [None, 4], "int32")
    return ["a", "b"], [a * 2, b + 1]


def words(lod_level=1):
    rows = layers.embedding(fluid.data("ids", [None, 1], "int64", lod_level), [6, 2], param_attr=given(TABLE))
    return ["ids"], [layers.sequence_pool(rows, "sum"), rows]


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        ({}, ["."]),
        ({}, ["__model__"]),
        ({"params_filename": "__params__"}, ["."]),
        ({"model_filename": "model", "params_filename": "params"}, ["."]),
        ({"model_filename": "net.pdmodel", "params_filename": "net.pdiparams"}, ["."]),
        ({"model_filename": "a", "params_filename": "b"}, ["a", "b"]),
    ],
)
def test_it_finds_a_fluid_models_files(tmp_path, files, paths):
    folder = saved(tmp_path / "模 型", dense, **files)
    model = headrace.load(*(folder / path for path in paths))
    assert model.inputs == [("x", np.dtype("float32"), (-1, 4), 0)]
    np.testing.assert_allclose(model(X), X @ WEIGHTS, atol=1e-5)


def test_it_loads_a_caffe_net(tmp_path):
    from headrace import caffe

    (tmp_path / "net.prototxt").write_text(
        """input: "data" input_shape { dim: 1 dim: 4 }
        layer { name: "ip" type: "InnerProduct" bottom: "data" top: "ip" inner_product_param { num_output: 5 } }"""
    )
    with pytest.raises(ProgramError, match="a Caffe model is two files"):
        headrace.load(tmp_path)
    net = caffe.Net(str(tmp_path / "net.prototxt"), caffe.TEST)
    net.params["ip"][0].data[...] = WEIGHTS.T
    net.save(str(tmp_path / "iter_9.caffemodel"))
    for paths in ([tmp_path], [tmp_path / "net.prototxt", tmp_path / "iter_9.caffemodel"]):
        np.testing.assert_allclose(headrace.load(*paths).run({"data": X})["ip"], X @ WEIGHTS, atol=1e-5)


def test_inputs_go_by_position_or_name(tmp_path):
    model, b = headrace.load(saved(tmp_path, pair)), [[1, 2, 3, 4]]
    for doubled, raised in (model(X, b), model(X, b=b), model({"b": b, "a": X[:, ::-1].astype(float)[:, ::-1]})):
        np.testing.assert_array_equal(doubled, 2 * X)
        assert (raised.dtype, raised.tolist()) == ("int32", [[2, 3, 4, 5]])
    assert list(model.run({"a": X, "b": b})) == [port.name for port in model.outputs]
    with pytest.raises(ProgramError, match=r"run takes a dict of the inputs \['a', 'b'\], got list"):
        model.run([X, b])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": X}, r"has the inputs \['a', 'b'\], but got \['a'\] by name"),
        ({"a": X, "b": X}, "b must be an array of int32, got float32"),
        ({"a": X, "b": [[2**40] * 4]}, "b has values that do not fit in int32"),
        ({"a": [[1], [2, 3]], "b": [[1] * 4]}, "a must be an array of float32"),
        ({"a": "text", "b": [[1] * 4]}, "a must be an array of float32, got <U4"),
    ],
)
def test_bad_inputs_are_named_at_the_callers_line(tmp_path, inputs, message):
    with pytest.raises(ProgramError, match=rf"test_load.py:\d+: .*{message}"):
        headrace.load(saved(tmp_path, pair))(**inputs)


def test_an_input_of_the_wrong_shape_is_told_the_declared_one(tmp_path):
    model = headrace.load(saved(tmp_path, dense))
    for wrong, shape in (X[0], "4"), (X[:, :2], "3, 2"):
        with pytest.raises(ProgramError, match=rf"x was fed float32\[{shape}\], but is declared float32\[-1, 4\]$"):
            model(wrong)
    np.testing.assert_array_equal(model(X.reshape(3, 2, 2)), model(X))


def test_sequences_are_lists_or_rows_with_offsets(tmp_path):
    model, ids = headrace.load(saved(tmp_path, words)), np.array([[1], [2], [5]])
    tensor = fluid.create_lod_tensor(ids, [[2, 0, 1]], fluid.CPUPlace())
    for each in ([[1, 2], [], [5]], headrace.Sequences(ids, [[0, 2, 2, 3]]), tensor):
        sums, rows = model(each)
        assert sums.tolist() == [[6, 8], [0, 0], [10, 11]]
        assert [list(level) for level in rows.levels] == [[0, 2, 2, 3]]
    with pytest.raises(ProgramError, match="ids takes a list of sequences"):
        model([1, 2])
    with pytest.raises(ProgramError, match="offsets of ids must be an array of int64, got float64"):
        model(headrace.Sequences(ids, [[0, 1.5, 3]]))


def test_nested_sequences_are_nested_lists(tmp_path):
    _, rows = headrace.load(saved(tmp_path, lambda: words(2)))([[[1, 2], [3]], [[4]]])
    assert [list(level) for level in rows.levels] == [[0, 2, 3], [0, 2, 3, 4]]


def test_what_is_no_model_is_refused(tmp_path):
    with pytest.raises(ProgramError, match="nothing: there is no such file or folder"):
        headrace.load(tmp_path / "nothing")
    with pytest.raises(ProgramError, match="holds no model"):
        headrace.load(tmp_path)
    (tmp_path / "a.onnx").touch(), (tmp_path / "b.onnx").touch()
    with pytest.raises(ProgramError, match=r"holds a\.onnx and b\.onnx"):
        headrace.load(tmp_path)
    with pytest.raises(ProgramError, match="threads must be from 1"):
        headrace.load(saved(tmp_path / "model", dense), threads=0)


def test_many_models_and_threads_share_a_process(tmp_path):
    models = [headrace.load(saved(tmp_path / f"{n}", dense), threads=n) for n in (1, 2, 3)]

    def check(number):
        x = np.full((1 + number % 50, 4), number, "float32")
        np.testing.assert_allclose(models[number % 3](x), x @ WEIGHTS, rtol=1e-6)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(300)))


COUNTING = """
import os, sys, threading, numpy as np, headrace
from headrace.fluid.core import AnalysisConfig, PaddleTensor, create_paddle_predictor
x, environment, cores = np.ones((2, 4), "float32"), dict(os.environ), os.sched_getaffinity(0)
started = set()
threading.settrace(lambda *_: started.add(threading.current_thread()))
def living():  # a thread that has been joined lingers in /proc for a moment
    return len(set(map(int, os.listdir("/proc/self/task"))) - {x.native_id for x in started if not x.is_alive()})
counts = [living()]
for threads in (1, 4, 4):
    headrace.load(sys.argv[1], threads=threads)(x)
    counts.append(living())
config = AnalysisConfig(sys.argv[1])
config.set_cpu_math_library_num_threads(3)
create_paddle_predictor(config).run([PaddleTensor(x)])
counts.append(living())
assert (environment, cores) == (os.environ, os.sched_getaffinity(0))
print(*np.diff(counts))
"""


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads in /proc")
def test_each_model_has_its_own_number_of_threads(tmp_path):
    command = [sys.executable, "-c", COUNTING, saved(tmp_path, dense)]
    assert subprocess.check_output(command, text=True, env=os.environ).split() == ["0", "3", "0", "2"]


def test_a_predictor_follows_edits_to_its_scope(tmp_path):
    predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(saved(tmp_path, dense))))
    predictor.run([fluid.core.PaddleTensor(X)])
    [name] = [path.name for path in tmp_path.glob("*.w_0")]
    predictor.scope().find_var(name).get_tensor().set(2 * WEIGHTS, fluid.CPUPlace())
    [result] = predictor.run([fluid.core.PaddleTensor(X)])
    np.testing.assert_allclose(result.as_ndarray(), 2 * X @ WEIGHTS, atol=1e-5)
