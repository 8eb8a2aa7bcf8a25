"""Prototxt as people save it, and as it is damaged."""

import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace import fluid
from headrace.errors import ProgramError
from headrace.program import textproto
from headrace.program.caffe.prototxt import parse_net, read_net, read_solver
from headrace.program.caffe.surveying import survey
from headrace.program.caffe.unknown_fields import UnknownField, without_unknown_fields

NET = """# réseau {
layer { name: "données" type: "Input" top: "x" input_param { shape { dim: [1, 3] } } }

layer <
  name: 'a # } b'  # "
  type: "ReLU" bottom: "x"; top: "y"
>
"""

SAVINGS = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR alone": lambda text: text.replace("\n", "\r").encode(),
    "untidy": lambda text: text.replace("\n", " \t\n").rstrip().encode(),
    "GBK comment": lambda text: "# 网络 ".encode("gbk") + text.encode(),
}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_every_form_reads_like_the_clean_file(save, tmp_path):
    (path := tmp_path / "网络 1.prototxt").write_bytes(save(NET))
    found = read_net(path)
    assert [(each.name, each.line) for each in found.origins] == [("données", 2), ("a # } b", 4)]
    assert found.net.layer[0].input_param.shape[0].dim == [1, 3]

    path.write_bytes(save('# rate\nbase_lr: 0.5\nnet: "réseau"\n'))
    assert (read_solver(path).base_lr, read_solver(path).net) == (0.5, "réseau")

    path.write_bytes(save("# données\nbatch_size: 7\n"))
    assert fluid.DataFeedDesc(str(path)).proto_desc.batch_size == 7


def test_layers_in_a_list_have_their_lines():
    found = parse_net(b'layer: [\n{ name: "a" },\n{ name: "b" }]', "net")
    assert [(each.name, each.line) for each in found.origins] == [("a", 2), ("b", 3)]


@pytest.mark.parametrize(
    "unknown", ["new: 1,", "new: 'a' \"}\";", "new: [1, A]", "new: [{ a: 1 }, {}]", "new < b {} >"]
)
def test_an_unknown_field_is_taken_out_whole(unknown, tmp_path):
    (path := tmp_path / "net.prototxt").write_text(NET.replace('bottom: "x";', f'{unknown} bottom: "x";'), "utf-8")
    clean = parse_net(NET.encode(), str(path))
    data, fields = without_unknown_fields(path.read_bytes(), str(path))
    assert (parse_net(data, str(path)), fields) == (clean, [UnknownField(("new",), 1, 6)])
    found = survey(path)
    assert (found.text, [origin.line for origin, _ in found.faults]) == (clean, [6])


@pytest.mark.parametrize("read", [read_net, read_solver, survey, fluid.DataFeedDesc])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        pytest.param('name: "' + '\\"' * 600_000, "a word, string or gap has over 1,048,576", id="open string"),
        pytest.param("name: " + "9" * 1_100_000, "a word, string or gap has over 1,048,576", id="number"),
        pytest.param(" " * 1_100_000 + "name", "a word, string or gap has over 1,048,576", id="gap"),
        pytest.param('name: "' + "\\" * 300 + '"', "a string has over 256 backslashes", id="backslashes"),
    ],
)
def test_excess_is_refused_briefly(line, message, read, tmp_path):
    (path := tmp_path / "big.prototxt").write_text(f"# {'long ' * 220_000}\n{line}")
    with pytest.raises(ProgramError, match=f"big.prototxt:2: {message}") as caught:
        read(path)
    assert len(str(caught.value)) < 1000


def test_a_python_layer_may_list_all_its_classes():
    classes = str([f"n{number:08}" for number in range(21_841)])
    found = parse_net(f'layer {{ python_param {{ param_str: "{classes}" }} }}'.encode(), "net")
    assert found.net.layer[0].python_param.param_str == classes


@pytest.mark.parametrize("read", [read_net, survey])
def test_deep_nesting_is_refused(read, tmp_path):
    (path := tmp_path / "deep.prototxt").write_text("a {\n" * 40_000)
    with pytest.raises(ProgramError, match=r"deep\.prototxt:33: brackets are nested over 32 deep"):
        read(path)


def test_a_pipe_is_read_once():
    outlet, inlet = os.pipe()
    os.write(inlet, b"max_iter: 7")
    os.close(inlet)
    with open(outlet, "rb"):
        assert read_solver(f"/dev/fd/{outlet}").max_iter == 7
    with pytest.raises(ProgramError, match="/dev/zero: is over 64 MiB"):
        read_solver("/dev/zero")


def test_a_windows_path_gets_advice(tmp_path):
    (path := tmp_path / "solver.prototxt").write_text(r'net: "nets\0.prototxt"')
    with pytest.raises(ProgramError, match=r"solver\.prototxt: cannot use .*a path cannot hold a zero byte"):
        read_solver(path)
    with pytest.raises(ProgramError, match="hint: write a path with /"):
        parse_net(rb'name: "C:\users"', "net")


PIECES = st.sampled_from([*"{}<>[]:,;\"'\\#\n\r\0é", "", "layer", "new", " new: 1 ", "9" * 30, "-", "1e999"])


@pytest.mark.filterwarnings("ignore:.*invalid .*escape sequence")
@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(NET)), st.integers(0, 8), PIECES), min_size=1, max_size=3))
def test_a_damaged_net_is_refused_or_has_a_line_for_each_layer(changes):
    text = NET
    for at, length, piece in changes:
        text = text[:at] + piece + text[at + length :]
    try:
        data, _ = without_unknown_fields(text.encode(), "net")
        found = parse_net(data, "net")
    except ProgramError as error:
        assert re.match(r"net(:\d+)?: ", str(error))
    else:
        lines = textproto.decoded(text.encode(), "net").split("\n")
        assert all(re.search("layer|[{<]", lines[each.line - 1]) for each in found.origins)
