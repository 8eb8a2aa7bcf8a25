"""Programs that parse, but that no writer would have made."""

import numpy as np
import pytest

import headrace
from headrace import fluid
from headrace.errors import ProgramError
from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.pruning import between_ends
from headrace.program.wire import serialize

NEGATION = OpDesc("scale", {"X": ["x"]}, {"Out": ["x"]}, {"scale": Attribute(AttrType.FLOAT, -1.0)})


def branch(index):
    attrs = {"sub_block": Attribute(AttrType.BLOCK, index), "is_scalar_condition": Attribute(AttrType.BOOLEAN, True)}
    return OpDesc("conditional_block", {"Cond": ["flag"], "Input": ["x"]}, {"Out": ["x"], "Scope": ["scope"]}, attrs)


def nested(depth, holders=1):
    return [*([branch(index + 1)] * holders for index in range(depth)), [NEGATION]]


def saved(folder, bodies=([NEGATION],), variables=(), output="x"):
    blocks = [BlockDesc(index, index - 1, ops=ops) for index, ops in enumerate(bodies)]
    declared = [VarDesc("x", shape=(1,)), VarDesc("flag", dtype=VarType.BOOL, shape=(1,)), *variables]
    blocks[0].vars = {var.name: var for var in declared}
    blocks[0].ops = between_ends(["x", "flag"], blocks[0].ops, [output])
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
