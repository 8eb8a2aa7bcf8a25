"""What is refused, and files that are damaged or hostile."""

import os
import random
import re

import numpy as np
import onnx
import pytest
from onnx_models import encoder, normal, parsed, saved

from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.inference import Model
from headrace.onnx.reading import read

SCALING = "net (float[N, 300] x) => (float[N, 300] y) { y = Mul (x, w) }"


def refusal(path):
    with pytest.raises(ProgramError, match=f"^{re.escape(str(path))}") as raised:
        read(path)
    return str(raised.value)


def test_all_that_is_unsupported_is_refused_together(tmp_path):
    text = """
    net (float[2, 2] x, uint64[2] big, bool c, int64[1] axes) => (float[] a, float[] b, float[] d, float[] e) {
        [first] det = Det (x)
        [second] again = Det (det)
        a = own.Mystery (again)
        b = Cast <to = 8> (x)
        d = ReduceSum (x, axes)
        e = If (c) <then_branch = p () => (float[] r) { r = Relu <shiny = 1> (a) },
                    else_branch = q () => (float[] s) { s = Col2Im (x, axes, axes) }>
    }"""
    message = refusal(saved(tmp_path, text, 18))
    for part in [
        "the element type uint64 is not supported (input 'big')",
        "Det: this operator is not supported (node 'first', and 1 more)",
        "own.Mystery: the domain own is not supported",
        "Cast: the element type string is not supported",
        "ReduceSum: the input axes must be constant",
        "Relu: has no attribute shiny in opset 18",
    ]:
        assert part in message


@pytest.mark.parametrize(
    ("nodes", "opset", "text"),
    [
        ("a = Add (x, y)  y = Relu (a)", 17, "is read, but nothing gives it, or it depends on itself"),
        ("y = Relu (ghost)", 17, "'ghost' is read, but nothing gives it"),
        ("z = Relu (x)", 17, "'y' is read, but nothing gives it"),
        ("y = Add (x, x)", 6, "opset 6 is not among 7 to"),
        ("y = Relu (x)", 99, "opset 99 is not among 7 to"),
        ("y = Gelu (x)", 17, "there is no such operator in opset 17"),
        ("y = Add (x)", 17, "cannot take 1 inputs"),
        ("y = Softmax <axis = 1.5> (x)", 17, "the attribute axis must be INT"),
        ("y = Softmax <axis = 2> (x)", 17, "there is no axis 2 among 2"),
        ("y = MatMul (x, x)", 17, "cannot multiply float32[2, 3] by float32[2, 3]"),
        ("n = Constant <value_ints = [999999999, 999999999]> ()  y = ConstantOfShape (n)", 17, "too large"),
        ("y = SequenceConstruct (x)", 17, "an output must be a tensor"),
        ("y = Loop (, , x) <body = b (int64 i, bool c, float[] v) => (bool c, float[] v) {}>", 17, "never end"),
    ],
)
def test_a_wrong_graph_is_explained(tmp_path, nodes, opset, text):
    assert text in refusal(saved(tmp_path, f"net (float[2, 3] x) => (float[] y) {{ {nodes} }}", opset))


@pytest.mark.parametrize(("depth", "text"), [(0, "call themselves"), (20, "more than 200000 nodes")])
def test_functions_that_never_end_or_explode_are_refused(tmp_path, depth, text):
    header = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    calls = [(f"F{at}", f"F{at + 1}" if depth else "F0") for at in range(depth or 1)]
    functions = "".join(
        f"{header} {name} (x) => (y) {{ a = own.{inner} (x)  y = own.{inner} (a) }}" for name, inner in calls
    )
    assert text in refusal(saved(tmp_path, "net (float[2] x) => (float[2] y) { y = own.F0 (x) }" + functions))


def test_loops_that_multiply_the_work_of_reading_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("headrace.onnx.reading.building.MOST_BLOCKS", 200)
    nodes = "v0 = Concat <axis = 0> (old1, old1)"
    for at in range(1, 12):
        source = "x" if at == 11 else f"old{at + 1}"
        body = f"b (int64 i{at}, bool c{at}, float[] old{at}) => (bool c{at}, float[] v{at - 1}) {{ {nodes} }}"
        nodes = f"v{at} = Loop (n, , {source}) <body = {body}>"
    assert "branches come to more than 200" in refusal(
        saved(tmp_path, f"net (float[2] x) => (float[] v11) {{ {nodes} }}", n=2)
    )


def test_unsorted_and_unused_nodes_do_no_harm(tmp_path):
    path = saved(
        tmp_path, "net (float[2] feed) => (float[2] y) { y = Neg (a)  unused = own.Mystery (y)  a = Abs (feed) }"
    )
    with interpreting():
        assert Model(read(path))(np.float32([1, -2])).tolist() == [-1, -2]


def test_a_file_that_is_cut_off_or_scrambled_gets_an_error_or_loads(tmp_path):
    whole, chance = (path := encoder(tmp_path)).read_bytes(), random.Random(0)
    for length in range(0, len(whole) - 20, 97):
        path.write_bytes(whole[:length])
        assert "cut off" in refusal(path)
    refused = 0
    for _ in range(60):
        scrambled = bytearray(whole)
        scrambled[chance.randrange(len(whole))] = chance.randrange(256)
        path.write_bytes(scrambled)
        try:
            read(path)
        except ProgramError:
            refused += 1
    assert refused > 10


def test_a_tensor_must_have_the_data_for_its_shape(tmp_path):
    model = parsed(SCALING, w=(300,))
    model.graph.initializer[0].dims[0] = 2**40
    onnx.save(model, path := tmp_path / "model.onnx")
    assert "its data does not match its type and the shape [1099511627776] (initializer 'w')" in refusal(path)


@pytest.mark.skipif(not onnx.defs.has("Pack"), reason="needs a later onnx")
def test_an_error_in_onnxs_own_definition_of_a_node_is_reported(tmp_path):
    path = saved(tmp_path, "net (uint8[8] x) => (uint8[5] y) { y = Pack <bits = 5, output_type = -2> (x) }", 29)
    assert "Pack: ONNX does not define it for these inputs and attributes" in refusal(path)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(path := tmp_path / "model.onnx")
    assert "is not a file" in refusal(path)


def with_external_data(folder, **entries):
    folder.mkdir(exist_ok=True)
    model, path = parsed(SCALING, w=normal(300)), folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights")
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_even_through_the_links_of_a_cache(tmp_path):
    path = with_external_data(tmp_path / "blöbs")
    (links := tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights"):
        (links / name).symlink_to(path.with_name(name))
    for each in (path, links / "model.onnx"):
        np.testing.assert_array_equal(read(each).scope.find("w").storage.array, normal(300))


@pytest.mark.parametrize(
    ("entries", "text"),
    [
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "{}/outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "lost"}, "'lost', which is missing"),
        ({"offset": "8"}, "needs 1200 bytes from 8 of weights, which has 1200"),
        ({"length": "many"}, "is not a number"),
    ],
)
def test_external_data_must_be_whole_and_in_the_folder(tmp_path, entries, text):
    (tmp_path / "outside").write_bytes(bytes(1200))
    path = with_external_data(tmp_path / "model", **{key: value.format(tmp_path) for key, value in entries.items()})
    path.with_name("link").symlink_to(tmp_path / "outside")
    assert text in refusal(path)
