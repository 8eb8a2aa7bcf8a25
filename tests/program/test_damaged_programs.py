"""Programs that parse, but that no writer would have made."""

import numpy as np
import pytest
from fluid.nested_programs import dynamic_rnn
from fuzz import samples
from fuzz.folders import write_files

import headrace
from headrace import fluid
from headrace.errors import ProgramError
from headrace.ops.attributes import typed_attribute
from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.pruning import between_ends
from headrace.program.wire import parse_program, serialize

NEGATION = OpDesc("scale", {"X": ["x"]}, {"Out": ["x"]}, {"scale": Attribute(AttrType.FLOAT, -1.0)})


def branch(index):
    attrs = {"sub_block": Attribute(AttrType.BLOCK, index), "is_scalar_condition": Attribute(AttrType.BOOLEAN, True)}
    return OpDesc("conditional_block", {"Cond": ["flag"], "Input": ["x"]}, {"Out": ["x"], "Scope": ["scope"]}, attrs)


def nested(depth, holders=1):
    return [*([branch(index + 1)] * holders for index in range(depth)), [NEGATION]]


def saved(folder, bodies=([NEGATION],), variables=(), inputs=("x", "flag"), output="x"):
    blocks = [BlockDesc(index, index - 1, ops=ops) for index, ops in enumerate(bodies)]
    declared = [VarDesc("x", shape=(1,)), VarDesc("flag", dtype=VarType.BOOL, shape=(1,)), *variables]
    blocks[0].vars = {var.name: var for var in declared}
    blocks[0].ops = between_ends(inputs, blocks[0].ops, [output])
    (folder / "__model__").write_bytes(serialize(ProgramDesc(blocks)))
    return folder


def test_the_deepest_nesting_that_is_allowed_runs(tmp_path):
    assert headrace.load(saved(tmp_path, nested(64)))(np.float32([2]), [True]) == [-2]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"bodies": nested(65)}, "nested more than 64 deep"),
        ({"bodies": nested(40, holders=2)}, "is held by many operators"),
        ({"bodies": [[branch(1)], [branch(2)], [branch(1)]]}, "or hold themselves"),
        ({"variables": [VarDesc("x", lod_level=2**31 - 1)]}, "x has 2147483647 levels of sequences"),
        ({"variables": [VarDesc("y")], "output": "y"}, "it fetches y, but no operator computes it"),
        ({"variables": [VarDesc("y", VarType.STEP_SCOPES, persistable=True)]}, "y is a STEP_SCOPES"),
    ],
)
def test_it_is_refused_by_name_as_it_loads(tmp_path, damage, message):
    with pytest.raises(ProgramError, match=f"__model__: .*{message}"):
        fluid.io.load_inference_model(saved(tmp_path, **damage), fluid.Executor())


@pytest.mark.parametrize(
    ("op_type", "slots", "attrs", "message"),
    [
        (
            "fake_quantize_dequantize_moving_average_abs_max",
            ["X", "InScale"],
            {"bit_length": -8, "is_test": True},
            "number of bits",
        ),
        ("fake_quantize_abs_max", ["X"], {"bit_length": ()}, "the attribute bit_length takes int"),
        (
            "headrace_pool",
            ["X", "Widths"],
            {"pooling_type": "max", "ksize": (), "strides": (), "dilations": ()},
            "window",
        ),
    ],
)
def test_a_malformed_operator_is_refused_with_its_place(tmp_path, op_type, slots, attrs, message):
    typed = {name: typed_attribute(name, value, None) for name, value in attrs.items()}
    op = OpDesc(op_type, {slot: ["x"] for slot in slots}, {"Out": ["x"]}, typed)
    with pytest.raises(ProgramError, match=f"__model__, operator 2: .*{message}"):
        headrace.load(saved(tmp_path, [[op]]))([1], [True])


def test_an_input_cannot_be_listed_twice(tmp_path):
    with pytest.raises(ProgramError, match="__model__: the model lists an input twice"):
        headrace.load(saved(tmp_path, inputs=["x", "x"]))


def test_a_host_call_that_cannot_use_its_attributes_says_so_in_compiled_code(tmp_path):
    op = OpDesc("c_broadcast", {"X": ["x"]}, {"Out": ["x"]}, {"root": Attribute(AttrType.INT, 5)})
    with pytest.raises(ProgramError, match="there is no rank 5 among 1"):
        headrace.load(saved(tmp_path, [[op]]))([1], [True])


@pytest.mark.parametrize(
    ("sample", "op_type", "damage", "message"),
    [
        (dynamic_rnn, "write_to_array", lambda op: op.inputs.pop("X"), "nothing was written"),
        (
            None,
            "lookup_table_v2",
            lambda op: op.attrs.update(padding_idx=Attribute(AttrType.STRING, "")),
            "padding_idx",
        ),
    ],
)
def test_an_operator_that_is_rewritten_is_checked_too(tmp_path, sample, op_type, damage, message):
    files = samples.saved_model(sample) if sample else samples.table_model(None)
    program = parse_program(files["__model__"], "")
    for op in (op for op in program.blocks[-1].ops if op.type == op_type):
        damage(op)
    write_files(tmp_path, files | {"__model__": serialize(program)})
    with pytest.raises(ProgramError, match=f"__model__, .*operator .*{message}"):
        headrace.load(tmp_path)([np.ones((1, 3))] * 2, np.ones((2, 3)))
