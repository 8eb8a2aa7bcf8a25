import copy
import subprocess
import sys

import numpy as np
import pytest
from fluid.programs import classifier, listing

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers
from headrace.fluid.layer_helper import LayerHelper

EDITS = {
    "set_attr": lambda block: block.ops[0]._set_attr("scale", 3.0),
    "remove_attr": lambda block: block.ops[0].desc.remove_attr("bias"),
    "set_input": lambda block: block.ops[0].desc.set_input("X", ["y"]),
    "set_output": lambda block: block.ops[0].desc.set_output("Out", ["y"]),
    "set_type": lambda block: block.ops[0].desc.set_type("assign"),
    "rename_input": lambda block: block.ops[0]._rename_input("x", "y"),
    "remove_op": lambda block: block._remove_op(0),
    "insert_op": lambda block: block._insert_op(0, "assign", {"X": "x"}, {"Out": "y"}),
    "persistable": lambda block: setattr(block.var("x"), "persistable", True),
    "rename_var": lambda block: setattr(block.var("x"), "name", "z"),
    "set_shape": lambda block: block.var("x").desc.set_shape([5]),
    "set_dtype": lambda block: block.var("x").desc.set_dtype("int64"),
    "create_var": lambda block: block.create_var(name="z"),
    "remove_var": lambda block: block._remove_var("y"),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_every_edit_is_counted(edit):
    fluid.data("y", [2]), fluid.data("x", [2]) * 2
    program = fluid.default_main_program()
    text, edits = str(program), program._desc.edits
    edit(program.global_block())
    assert str(program) != text and program._desc.edits > edits


@pytest.mark.parametrize(
    ("op_type", "attrs", "message"),
    [
        ("mul", {}, "3 is not 2"),
        ("nonsense", {}, "does not have this operator"),
        ("mul", {"x_num_col_dims": "one"}, "x_num_col_dims"),
    ],
)
def test_a_failed_append_names_the_line_and_changes_nothing(op_type, attrs, message):
    x = fluid.data("x", [2, 3])
    before = str(fluid.default_main_program())
    with pytest.raises(ProgramError, match=rf"test_framework.py:\d+: .*{message}"):
        LayerHelper("layer").emit(op_type, {"X": x, "Y": x}, **attrs)
    assert str(fluid.default_main_program()) == before


def test_a_variable_of_another_program_is_refused():
    x = fluid.data("x", [2])
    with fluid.program_guard(fluid.Program()), pytest.raises(ProgramError, match="has no variable x"):
        layers.relu(x)


def test_a_shared_parameter_is_set_once_and_keeps_its_shape():
    x = fluid.data("x", [None, 2])
    for _ in range(2):
        layers.fc(x, 3, param_attr="w", bias_attr=False)
    assert [op.type for op in fluid.default_startup_program().global_block().ops] == ["uniform_random"]
    with pytest.raises(ProgramError, match=r"w is given the shape \(2, 4\), but was declared at .*test_framework"):
        layers.fc(x, 4, param_attr="w")


@pytest.mark.parametrize("duplicate", [fluid.Program.clone, copy.deepcopy])
def test_copies_are_whole_and_independent(duplicate):
    classifier(fluid)
    program = fluid.default_main_program()
    program.random_seed = 5
    before, twin = listing(program), duplicate(program)
    assert (listing(twin), twin.random_seed) == (before, 5)
    assert [each.trainable for each in twin.all_parameters()] == [each.trainable for each in program.all_parameters()]
    twin.global_block()._rename_var("image", "picture")
    twin.global_block().var("label").stop_gradient = False
    assert listing(program) == before


def test_a_test_clone_made_before_training_keeps_unused_inputs():
    fluid.data("spare", [2])
    assert fluid.default_main_program().clone(for_test=True).global_block().has_var("spare")


def test_pruning_keeps_what_the_targets_need():
    prediction, _, _ = classifier(fluid)
    pruned = fluid.default_main_program()._prune([prediction, "fc_0.w_0"]).global_block()
    assert pruned.ops[-1].type == "softmax" and not pruned.has_var("label")


def test_name_scopes_nest_and_count():
    x = fluid.data("x", [2])
    for _ in range(2):
        with fluid.name_scope("outer_of_this_test"), fluid.name_scope("inner"):
            x = x + 1
    scopes = [op.attr("op_namescope") for op in x.block.ops]
    assert scopes == ["/outer_of_this_test/inner/", "/outer_of_this_test_1/inner/"]


def test_guards_restore_after_an_error():
    program, scope = fluid.default_main_program(), fluid.global_scope()
    guards = fluid.program_guard(fluid.Program()), fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard("a_")
    with pytest.raises(KeyError, match="a_fc_0"), guards[0], guards[1], guards[2]:
        raise KeyError(fluid.unique_name.generate("fc"))
    assert (fluid.default_main_program(), fluid.global_scope()) == (program, scope)
    assert fluid.unique_name.generate("fc") == "fc_0"


def test_indexing_and_numpy_numbers():
    x = fluid.data("x", [2, None, 4])
    assert [row.shape for row in x] == [(-1, 4)] * 2
    assert x[..., 1].shape == (2, -1)
    assert (np.float32(2) * x).shape == (2, -1, 4)
    for item, error in [(2, IndexError), ((0,) * 4, IndexError), (slice(0, 2, 0), ProgramError), (x, ProgramError)]:
        with pytest.raises(error, match="x"):
            x[item]
    with pytest.raises(TypeError, match="cannot iterate"):
        list(x[0])
    with pytest.raises(ProgramError, match="fraction"):
        x.astype("int64") * 0.5


def test_printing():
    x = fluid.data("x", [None, 3], "int64")
    assert str(x.dtype) == "VarType.INT64" and x.dtype == fluid.core.VarDesc.VarType.INT64
    assert 'name: "x"' in str(x) and "dims: -1" in str((x + x).block.program)
    assert "stop_gradient: True" in x.block.program.to_string(True, with_details=True)


def test_require_version():
    fluid.require_version("1.6", "1.8.5")
    for bounds in [("2.0.0",), ("1.0", "1.8.4"), ("one",)]:
        with pytest.raises(ProgramError, match=bounds[0]):
            fluid.require_version(*bounds)


def test_a_missing_name_says_so():
    with pytest.raises(AttributeError, match=r"'paddle\.fluid\.optimizer' .* 'Nope'.* does not provide it yet"):
        fluid.optimizer.Nope  # noqa: B018


def test_importing_leaves_protobuf_alone_and_cuda_warns_once():
    script = "import sys; from headrace import fluid; fluid.CUDAPlace(0); fluid.cuda_places([0, 1]); "
    script += "print('google.protobuf' in sys.modules)"
    result = subprocess.run([sys.executable, "-W", "always", "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "False" and result.stderr.count("runs on the CPU") == 1
