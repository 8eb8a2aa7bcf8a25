import pytest
from legacy.launching import HEADRACE, launch, write

from headrace import caffe
from headrace.cli import main

NET = """
    input: "x" input_shape { dim: 1 dim: 3 }
    layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fetch" inner_product_param { num_output: 2 } }
"""


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, {"net.prototxt": NET, "m.onnx": ""})
    caffe.Net(tmp_path / "net.prototxt", caffe.TEST).save(tmp_path / "w.caffemodel")
    return tmp_path


def test_an_error_with_no_line_to_blame_is_the_commands(folder):
    status, _, errors = launch(folder, *HEADRACE, "convert", "nowhere://a/b", "--to", "fluid", "-o", "out")
    assert status == 1 and errors.startswith("headrace convert: cannot use nowhere://a/b")


def test_the_command_writes_a_folder_and_no_log(folder):
    command = "convert", "net.prototxt", "w.caffemodel", "--to", "fluid", "-o", "new/model"
    status, output, errors = launch(folder, *HEADRACE, *command, GLOG_minloglevel="0")
    assert (status, errors) == (0, "warning: the output 'fetch' is called 'fetch_output' in Fluid\n")
    assert output.startswith("wrote new/model")
    assert {path.name for path in (folder / "new/model").iterdir()} == {"__model__", "net.py", "fc_weights", "fc_bias"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.prototxt w.caffemodel --to theano -o out", "cannot convert to theano"),
        ("m.onnx --to fluid -o out", "m.onnx: "),
        ("net.prototxt w.caffemodel m.onnx --to fluid -o out", "two files"),
        ("w.caffemodel net.prototxt --to fluid -o out", "swapped"),
        ("absent.prototxt w.caffemodel --to fluid -o out", "absent.prototxt: there is no such file"),
        ("net.prototxt absent --to fluid -o out", "absent: there is no such file"),
        ("net.prototxt w.caffemodel --to fluid -o .", "not an empty folder"),
        ("net.prototxt w.caffemodel --to fluid -o m.onnx/out", "cannot write here"),
    ],
)
def test_bad_arguments_end_with_a_message(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("sys.argv", ["headrace", "convert", *arguments.split()])
    with pytest.raises(SystemExit, match=message):
        main()
    assert len(list(folder.iterdir())) == 3
