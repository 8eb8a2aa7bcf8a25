import sys
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from export.running import run, session_of
from inference.test_load import WEIGHTS, X, dense, saved
from ops.cases import assert_close

import headrace
from headrace import caffe, fluid
from headrace.cli import main
from headrace.execution import interpreting
from headrace.onnx.writing import files

FULLY_CONVOLUTIONAL = """
    input: "data" input_shape { dim: 1 dim: 2 dim: 6 dim: 6 }
    layer { name: "c" type: "Convolution" bottom: "data" top: "c"
            convolution_param { num_output: 3 kernel_size: 3 weight_filler { type: "gaussian" } } }
    layer { name: "r" type: "ReLU" bottom: "c" top: "c" }
    layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param { kernel_size: 2 stride: 2 } }
"""
RECURRENT = """
    input: "x" input_shape { dim: 3 dim: 2 dim: 4 } input: "goes_on" input_shape { dim: 3 dim: 2 }
    layer { name: "lstm" type: "LSTM" bottom: "x" bottom: "goes_on" top: "h"
            recurrent_param { num_output: 5 weight_filler { type: "gaussian" } } }
    layer { name: "t" type: "TanH" bottom: "h" top: "h" }
"""


@pytest.fixture(autouse=True)
def interpreted():
    with interpreting():
        yield


def convert(*sources, to, output):
    with patch("sys.argv", ["headrace", "convert", *map(str, sources), "--to", to, "-o", str(output)]):
        main()
    return output


def test_a_model_goes_from_each_format_to_each_other(tmp_path, capsys):
    first = convert(saved(tmp_path / "模 型", dense), to="onnx", output=tmp_path / "new" / "模型.onnx")
    assert capsys.readouterr() == (f"wrote {first}: an ONNX model\n", "")
    onnx.checker.check_model(first, full_check=True)
    assert [(each.name, each.shape) for each in session_of(first).get_inputs()] == [("x", ["batch", 4])]
    second = convert(first, to="onnx", output=tmp_path / "second.onnx")
    assert_close(session_of(second).run(None, {"x": X})[0], X @ WEIGHTS, "twice exported")
    folder = convert(convert(second, to="fluid", output=tmp_path / "a"), to="fluid", output=tmp_path / "b")
    assert_close(headrace.load(folder)(X), X @ WEIGHTS, "back in Fluid")


@pytest.mark.parametrize(
    ("text", "shapes"),
    [(FULLY_CONVOLUTIONAL, {"data": (2, 2, 7, 10)}), (RECURRENT, {"x": (6, 2, 4), "goes_on": (6, 2)})],
    ids=["convolutional", "recurrent"],
)
def test_a_caffe_net_takes_the_sizes_that_its_layers_allow(tmp_path, text, shapes):
    (definition := tmp_path / "net.prototxt").write_text(text)
    (net := caffe.Net(str(definition), caffe.TEST)).save(str(weights := tmp_path / "net.caffemodel"))
    feeds = {name: np.random.default_rng(0).random(shape, "float32") for name, shape in shapes.items()}
    for name, shape in shapes.items():
        net.blobs[name].reshape(*shape)
    found = run(session_of(convert(definition, weights, to="onnx", output=tmp_path / "net.onnx")), feeds)
    [(name, expected)] = net.forward(**feeds).items()
    assert list(found) == [name]
    assert_close(found[name], np.array(expected), name)


def test_weights_beyond_protobufs_limit_go_in_a_second_file(tmp_path, monkeypatch):
    def wide():
        return ["x"], [fluid.layers.fc(fluid.layers.fc(fluid.data("x", [None, 4]), 300), 2)]

    monkeypatch.setattr(files, "LARGEST_INLINE", 2000)
    path = convert(folder := saved(tmp_path / "model", wide), to="onnx", output=tmp_path / "out" / "model.onnx")
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert path.stat().st_size < 2000
    onnx.checker.check_model(path)
    expected = headrace.load(folder)(X)
    assert_close(session_of(path).run(None, {"x": X})[0], expected, "exported")
    assert_close(headrace.load(folder, engine="onnxruntime")(X), expected, "by the engine")


def test_a_failure_leaves_the_earlier_file(tmp_path):
    def counter():
        calls = fluid.layers.create_global_var([1], 0, "float32", persistable=True)
        return ["x"], [fluid.data("x", [1]) + fluid.layers.increment(calls)]

    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(SystemExit, match=r"__model__.*increment: keeps"):
        convert(saved(tmp_path / "counter", counter), to="onnx", output=path)
    assert path.read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_what_cannot_be_written_is_named(tmp_path, monkeypatch):
    folder = saved(tmp_path / "model", dense)
    with pytest.raises(SystemExit, match="is a folder, and an ONNX model is a file"):
        convert(folder, to="onnx", output=tmp_path)
    with pytest.raises(SystemExit, match="cannot write here"):
        convert(folder, to="onnx", output=folder / "__model__" / "model.onnx")
    with pytest.raises(SystemExit, match="the targets are fluid and onnx"):
        convert(folder, to="caffe", output=tmp_path / "net")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(SystemExit, match=r"pip install 'headrace\[onnx\]'"):
        convert(folder, to="onnx", output=tmp_path / "model.onnx")
