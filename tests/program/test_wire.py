import random

import pytest

from headrace.errors import ProgramError
from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.wire import parse_program, serialize

VALUES = {
    AttrType.INT: -3,
    AttrType.FLOAT: 0.25,
    AttrType.STRING: "名\udcff",
    AttrType.INTS: (),
    AttrType.FLOATS: (1.5, float("inf")),
    AttrType.STRINGS: ("a", ""),
    AttrType.BOOLEAN: False,
    AttrType.BOOLEANS: (True, False),
    AttrType.BLOCK: 1,
    AttrType.LONG: -(2**40),
    AttrType.BLOCKS: (0, 1),
    AttrType.LONGS: (2**62,),
}
VARIABLES = [
    VarDesc("输入", dtype=VarType.INT64, shape=(-1, 1), lod_level=2, need_check_feed=True),
    VarDesc("rows", VarType.SELECTED_ROWS, shape=(9, 4), persistable=True),
    VarDesc("steps", VarType.LOD_TENSOR_ARRAY, VarType.FP64, (3,), 1),
    VarDesc("feed", VarType.FEED_MINIBATCH),
]
ATTRIBUTES = {kind.name: Attribute(kind, VALUES[kind]) for kind in AttrType}
OP = OpDesc("any", {"X": ["输入", "rows"], "Y": []}, {"Out": ["steps"]}, ATTRIBUTES)
INNER = BlockDesc(1, 0, 0, ops=[OpDesc("other")])
PROGRAM = ProgramDesc([BlockDesc(vars={var.name: var for var in VARIABLES}, ops=[OP]), INNER])


def test_round_trip():
    parsed = parse_program(serialize(PROGRAM), "model")
    assert parsed.blocks == PROGRAM.blocks
    assert [str(block.ops[0].origin) for block in parsed.blocks] == ["model, operator 0", "model, block 1, operator 0"]


def test_a_program_cut_off_inside_a_block_is_refused():
    data = serialize(ProgramDesc(PROGRAM.blocks[:1]))
    for length in range(len(serialize(PROGRAM.blocks[0]))):
        with pytest.raises(ProgramError, match=r"^model: "):
            parse_program(data[:length], "model")


def test_a_block_cannot_be_its_own_parent():
    with pytest.raises(ProgramError, match="block 0 claims"):
        parse_program(serialize(ProgramDesc([BlockDesc(0, 0)])), "model")


def test_damage_is_refused_or_gives_a_usable_description():
    draws, refused = random.Random(0), 0
    for _ in range(1000):
        data = bytearray(serialize(PROGRAM))
        data[draws.randrange(len(data))] = draws.randrange(256)
        try:
            serialize(parse_program(bytes(data), "model"))
        except ProgramError:
            refused += 1
    assert refused > 300
