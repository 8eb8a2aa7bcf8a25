"""Slots, attributes and gradient operators agree with a table of the original's, where that is at hand."""

import ast
import csv
import re
from pathlib import Path

import pytest
from ops.cases import CASES, FORWARD

from headrace.ops import gradient_ops
from headrace.ops.attributes import HINTS, typed_attribute
from headrace.ops.registry import parse_slots
from headrace.program.desc import GRAD, AttrType, OpDesc

TABLE = Path(__file__).parents[3] / "shared" / "fluid" / "ops.tsv"

pytestmark = [
    pytest.mark.skipif(not TABLE.exists(), reason="needs ../shared/fluid/ops.tsv"),
    pytest.mark.parametrize(
        "operator", [each for each in FORWARD if not each.type.startswith("headrace_")], ids=lambda each: each.type
    ),
]


@pytest.fixture(scope="module")
def table():
    with TABLE.open() as lines:
        return {row[0]: row[1:] for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)}


def test_slots(operator, table):
    inputs, outputs, _, _ = table[operator.type]
    for ours, theirs in zip((operator.inputs, operator.outputs), parse_slots(f"{inputs}->{outputs.replace('~', '')}")):
        assert {(slot.name, slot.is_list) for slot in ours} <= {(slot.name, slot.is_list) for slot in theirs}
        assert {slot.name for slot in theirs if not slot.optional} <= {slot.name for slot in ours}


def test_attributes(operator, table):
    theirs = re.findall(r"(\w+):(\w+)(?:=([^;]*))?", table[operator.type][2])
    added = {"seed"} if "use_random" in operator.attribute_types else set()  # Fluid cannot seed its samples of boxes
    assert set(operator.attribute_types) - added <= {name for name, _, _ in theirs}
    for name, kind, text in theirs:
        default = typed_attribute(name, ast.literal_eval(text), AttrType[kind.upper()]) if text else None
        if name in operator.attribute_types:
            assert operator.attribute_types[name] == AttrType[kind.upper()], name
            assert operator.default_attributes().get(name) == default, name
        else:
            assert name in HINTS | operator.ignores or (default and not default.value), f"{name} would be refused"


def test_gradient_slots(operator, table):
    listed = table[operator.type][3]
    assert (operator.gradient_maker is None) == (listed == "no")
    inputs, outputs = ({slot.name: [slot.name] for slot in side} for side in (operator.inputs, operator.outputs))
    attrs = operator.default_attributes() | next(case.attrs for case in CASES if case.operator is operator)
    made = gradient_ops(OpDesc(operator.type, inputs, outputs, attrs), lambda name: name + GRAD)
    ours = [(op.type, filled(op.inputs), filled(op.outputs)) for op in made]

    def supported(words):
        pairs = {(word.split("=")[0], word.split("=")[-1]) for word in words.split()}
        return {(slot, name) for slot, name in pairs if name.removesuffix(GRAD) in inputs | outputs}

    if operator.type == "increment":  # Fluid undoes the step, where our backward pass keeps the overwritten value
        listed = "assign(X=Out@GRAD -> Out=X@GRAD)"
    if operator.type == "data_norm":  # only Fluid's GPU kernel writes the sums themselves
        listed = re.sub(r" Batch\w+(?= )", "", listed)
    for op_type, reads, writes in re.findall(r"(\w+)\((.*?)->(.*?)\)", listed):
        assert (op_type, supported(reads), supported(writes)) in ours


def filled(slots):
    return {(slot, name) for slot, names in slots.items() for name in names}
