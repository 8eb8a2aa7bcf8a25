import errno
import os
import re
import sys

import numpy as np
import pytest
from conversion.run_converted import by_model, require_same

from headrace import caffe
from headrace.caffe.definitions import LAYER_TYPES, LayerType
from headrace.conversion import convert, to_fluid
from headrace.errors import ProgramError

INPUT = 'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [2, 3] } } }\n'


def dense(name, bottom="x", top="y", size=3):
    given = f'inner_product_param {{ num_output: {size} weight_filler {{ type: "xavier" }} }}'
    return f'layer {{ name: "{name}" type: "InnerProduct" bottom: "{bottom}" top: "{top}" {given} }}\n'


@pytest.fixture
def converting(tmp_path, monkeypatch):
    """Converts a text to `out`, with the weights of another."""
    monkeypatch.chdir(tmp_path)

    def run(text, trained=None):
        definition = tmp_path / "net.prototxt"
        definition.write_text(trained or INPUT + dense("fc"), "utf-8")
        caffe.Net(definition, caffe.TEST).save("w.caffemodel")
        definition.write_text(text, "utf-8")
        return convert([definition, tmp_path / "w.caffemodel"], "fluid", tmp_path / "out")

    return run


def test_names_stay_text_and_inside_the_folder(converting, tmp_path):
    names = [
        "../../up",
        "/root",
        r"a\"\"\"\n1/0#\\",
        "lambda",
        "layers",
        "param",
        "7",
        "A",
        "a",
        "数据",
        "x" * 300,
        ".",
    ]
    text = r'name: "\"\"\"\n1/0"' + INPUT.replace('"x"', '"feed"')
    text += "".join(map(dense, names, ["feed", *names], names))
    text += dense("last", "lambda", "conv/out 'b'") + dense("other", "7", "y@GRAD")
    notes = converting(text, text)
    assert notes == [
        "the input 'feed' is called 'feed_input' in Fluid",
        "the output 'y@GRAD' is called 'y_GRAD_output' in Fluid",
    ]
    assert sorted(os.listdir(tmp_path)) == ["net.prototxt", "out", "w.caffemodel"]
    files = [name.lower() for name in os.listdir("out")]
    assert len(set(files)) == 2 * (len(names) + 2) + 2
    x = np.float32([[1, 2, 3], [-1, 0, 2]])
    expected = caffe.Net("net.prototxt", "w.caffemodel", caffe.TEST).forward(feed=x)
    require_same("out", {"feed_input": x}, dict(zip([".", "conv/out 'b'", "y_GRAD_output"], expected.values())))


def test_an_input_that_is_changed_in_place(converting):
    notes = converting(INPUT + 'layer { name: "r" type: "ReLU" bottom: "x" top: "x" }')
    assert notes == ["the output 'x' is called 'x_2' in Fluid"]
    assert by_model("out", {"x": np.float32([[-1, 0, 1]])})["x_2"].tolist() == [[0, 0, 1]]


def test_a_layer_without_saved_weights_and_a_fixed_batch_are_noted(converting):
    reshape = 'layer { name: "r" type: "Reshape" bottom: "z" top: "r" reshape_param { shape { dim: 6 } } }'
    fixed, unsaved = converting(INPUT + dense("fc") + dense("new", "y", "z") + reshape)
    assert "'x' at 2" in fixed and re.search("prototxt:3: layer 'new'.* no weights", unsaved)


def test_all_that_cannot_convert_is_listed_and_nothing_imported(converting, tmp_path, monkeypatch):
    (tmp_path / "users_layer.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    definitions = {
        "Ours": lambda layer, x: x.then("headrace_wait_for", x),
        "Odd": lambda layer, x: x.then("slice", axes=[0], starts=[0], ends=[1], decrease_axis=[0]),
    }
    for name, definition in definitions.items():
        monkeypatch.setitem(LAYER_TYPES, name, LayerType(definition, (1, 1), (1, 1), False))
    text = (
        INPUT
        + """layer { name: "a" type: "Python" bottom: "x" top: "a" python_param { module: "users_layer" layer: "L" } }
        layer { name: "b" type: "LSTM" bottom: "a" bottom: "a" top: "b" }
        layer { name: "c" type: "Novel" bottom: "b" top: "c"
                novel_param { size: 1 } }
        layer { name: "d" type: "Ours" bottom: "x" top: "d" }
        layer { name: "e" type: "Odd" bottom: "d" top: "e" }"""
    )
    with pytest.raises(ProgramError) as raised:
        converting(text)
    expected = [
        "'a'.*Python layer",
        "'b'.*headrace_resetting_rnn",
        "'c'.*no layer of this type",
        "no field novel_param",
    ]
    expected += ["'d'.*headrace_wait_for", "'e'.*decrease_axis"]
    lines = str(raised.value).splitlines()
    assert len(lines) == len(expected), lines
    for number, (line, cause) in enumerate(zip(lines, expected), start=2):
        assert re.search(f"net.prototxt:{number}: .*{cause}", line)
    assert "users_layer" not in sys.modules and not os.path.exists("out")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('layer { name: "d" type: "Data" top: "x" include { phase: TRAIN } }' + dense("fc"), ":1: .*train_val.*deploy"),
        ('input: "x"' + dense("fc"), "needs a shape"),
        (INPUT + dense("other"), "weights of no layer"),
        (INPUT + dense("fc", size=4), ":2: .*shape mismatch"),
        (INPUT + dense("fc", bottom="z"), ":2: .*Unknown bottom"),
        (INPUT + dense("fc")[:-4], "cut off"),
        ('net: "a" base_lr: 1', "defines a solver"),
        ("", "defines no layers"),
    ],
)
def test_bad_input(converting, text, message):
    with pytest.raises(ProgramError, match=message):
        converting(text)
    assert not os.path.exists("out")


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_is_written_whole_or_not_at_all_and_only_once(converting, tmp_path, monkeypatch, exists):
    def fill_the_disk(file, record):
        raise OSError(errno.ENOSPC, "No space left")

    if exists:
        os.mkdir("out")
    with monkeypatch.context() as patch, pytest.raises(ProgramError, match="out: cannot write here: No space"):
        patch.setattr(to_fluid, "write_tensor", fill_the_disk)
        converting(INPUT + dense("fc"))
    assert {path.name for path in tmp_path.rglob("*")} == {"net.prototxt", "w.caffemodel", *["out"] * exists}
    converting(INPUT + dense("fc"))
    (tmp_path / "out" / "net.py").write_text("edited")
    with pytest.raises(ProgramError, match="not an empty folder"):
        converting(INPUT + dense("fc"))
    assert (tmp_path / "out" / "net.py").read_text() == "edited"
