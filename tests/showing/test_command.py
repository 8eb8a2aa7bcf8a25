import json
import re
import subprocess
import sys
from pathlib import Path

import onnx_models
import pytest
from showing.shown_models import convolutional, groups, layers, of_type, saved

from headrace import caffe, cli, fluid
from headrace.showing import analysis

PROTOTXT = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 10 dim: 3 dim: 8 dim: 8 } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 16 kernel_size: 3 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
"""


@pytest.fixture
def show(tmp_path, monkeypatch):
    """Runs the command in `tmp_path`, and gives the data in the page."""
    monkeypatch.chdir(tmp_path)

    def run(*words, page="page.html"):
        output = ["-o", page] if page == "page.html" else []
        monkeypatch.setattr(sys, "argv", ["headrace", "show", *output, *map(str, words)])
        cli.main()
        return json.loads(re.search('application/json">(.*?)</script>', Path(page).read_text("utf-8"))[1])

    return run


def test_fluid_with_the_default_name(show, tmp_path, capsys):
    document = show(saved(tmp_path / "net", convolutional), "--shape", "image=2,3,8,8", page="net.html")
    assert (document["title"], document["format"], document["countedFor"][0]["shape"][0]) == ("net", "Fluid", 2)
    assert capsys.readouterr() == ("wrote net.html\n", "")


def test_caffe(show):
    Path("net.prototxt").write_text(PROTOTXT)
    caffe.Net("net.prototxt", caffe.TEST).save("net.caffemodel")
    document = show("net.prototxt", "net.caffemodel")
    assert (document["format"], document["notes"]) == ("Caffe", [])
    assert (document["totals"]["parameters"], document["totals"]["multiplyAdds"]) == (16 * 28, 16 * 27 * 6 * 6)
    assert any({"elementwise_add", "relu"} <= set(group) for group in groups(document))
    assert show("net.prototxt", "--shape", "data=2,3,12,12")["totals"]["multiplyAdds"] == 2 * 16 * 27 * 10 * 10


def test_onnx(show, tmp_path):
    text = "net (float[N, T, 8] x, float[N, T, 16] z) => (float[N, T, 16] y) { h = MatMul(x, w)\n y = Add(h, z) }"
    document = show(onnx_models.saved(tmp_path, text, w=(8, 16)), "--shape", "x=2,5,8")
    assert (document["format"], document["notes"]) == ("ONNX", [])
    assert (document["totals"]["parameters"], document["totals"]["flops"]) == (128, 2 * 10 * 128 + 160)
    assert document["countedFor"][1]["shape"] == [2, 5, 16]
    assert document["nodes"][-1]["value"]["shape"] == ["batch", "n1", "16"]
    with pytest.raises(SystemExit, match="x is declared"):
        show("model.onnx", "--shape", "x=2,5,9")


def test_a_run_of_training(show, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text("{}")
    with pytest.raises(SystemExit, match="has saved no model yet"):
        show("run")
    saved(tmp_path / "run/model", convolutional)
    assert show("run")["title"] == "run"


@pytest.mark.parametrize("name", ["model", "model.onnx", "net.prototxt", "absent"])
def test_a_broken_model_gives_one_line_and_leaves_the_old_page(show, name):
    for each in ("model", "model.onnx", "net.prototxt", "net.caffemodel", "page.html"):
        Path(each).write_text("not a model {")
    with pytest.raises(SystemExit) as stop:
        show(name)
    assert name in stop.value.code and "\n" not in stop.value.code
    assert Path("page.html").read_text() == "not a model {"


@pytest.mark.parametrize(
    ("output", "message"), [("net", "is a folder"), ("net/params", "of the model"), ("net/model/x", "cannot write")]
)
def test_a_page_that_cannot_be_written(show, tmp_path, output, message):
    with pytest.raises(SystemExit, match=message):
        show(saved(tmp_path / "net", convolutional), "-o", output)


@pytest.mark.parametrize("shape", ["image", "=1", "image=", "image=0,3", "image=-1", "image=1x3"])
def test_a_malformed_shape(show, capsys, shape):
    with pytest.raises(SystemExit):
        show("net", "--shape", shape)
    assert "must be a name and sizes" in capsys.readouterr().err


def test_a_model_that_cannot_be_traced_keeps_its_graph(show, tmp_path, capsys):
    def build():
        x = fluid.data("x", [None, 4])
        return [x], [layers.sequence_pool(layers.fc(x, 3), "sum")]

    document = show(saved(tmp_path / "net", build))
    [note] = document["notes"]
    assert "cannot be traced" in note and "sequence_pool" in note and note in capsys.readouterr().err
    assert (document["totals"]["parameters"], document["totals"]["flops"], document["groups"]) == (15, None, None)
    assert of_type(document, "mul")[0]["outputs"][0]["shape"] == ["?", "3"]


def test_a_fault_in_the_compiler_costs_only_the_fusion(show, tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "fusion_of", lambda *_: 1 / 0)
    document = show(saved(tmp_path / "net", convolutional))
    assert "ZeroDivisionError" in document["notes"][0] and document["totals"]["flops"]


def test_the_command_imports_nothing_heavy():
    code = "import sys, headrace.cli.show; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
