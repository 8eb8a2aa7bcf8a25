"""Each call in calls/ builds the operators and variables that it builds in the original."""

import json
from functools import cache

import pytest
from fluid.layers.describe import CALLS, calls_in, describe

from headrace import fluid
from headrace.ops import OPERATORS
from headrace.ops.attributes import HINTS

MISDECLARED = {"beam_search": {"selected_ids", "selected_scores"}, "ctc_align": {"Output"}, "edit_distance": {"Out"}}
"""Outputs that Fluid declares with another shape, dtype or LoD level than it gives them."""
MISDECLARED |= {name: {"Out", "Index"} for name in OPERATORS if "_nms" in name}  # and with a row for each box
MISDECLARED |= {"mine_hard_examples": {"NegIndices"}, "yolov3_loss": {"ObjectnessMask"}}
MISDECLARED |= {"detection_map": {"AccumPosCount", "AccumTruePos", "AccumFalsePos"}}
MISDECLARED |= {op_type: {"Out"} for op_type in ("expand_as", "isinf", "isnan")}
MISDECLARED |= {"filter_by_instag": {"Out", "LossWeight", "IndexMap"}, "var_conv_2d": {"Out", "Col"}}
MISDECLARED |= {"affine_grid": {"Output"}, "cudnn_lstm": {"Out"}, "sequence_topk_avg_pooling": {"pos"}}
MISDECLARED |= {"random_crop": {"SeedOut"}, "shuffle_batch": {"SeedOut"}}
MISDECLARED |= {"generate_proposals": {"RpnRoisLod"}, "collect_fpn_proposals": {"FpnRois"}}
MISDECLARED |= {"retinanet_detection_output": {"Out"}, "sampling_id": {"Out"}}
MISDECLARED |= {"beam_search_decode": {"SentenceIds", "SentenceScores"}}

UNDECLARED_LEVEL = {
    "generate_proposals",
    "generate_proposal_labels",
    "rpn_target_assign",
    "retinanet_target_assign",
    "sequence_slice",
}
"""Operators that give sequences, though Fluid declares their outputs without a LoD level."""


@cache
def recorded(family):
    path = CALLS / f"{family}.jsonl"
    descriptions = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {description["call"]: description for description in descriptions}


def drop_idle_attributes(description):
    """Those that the operator accepts without reading."""
    for op_type, _, _, attrs in description["ops"] + description["startup"]:
        operator = OPERATORS[op_type]
        for name in set(attrs) - set(operator.attribute_types):
            if name in HINTS or not attrs[name]:
                del attrs[name]
        if "use_random" in attrs:  # Fluid cannot seed its samples of boxes
            attrs.pop("seed", None)


def drop_undeclared_levels(description):
    for op_type, _, outputs, _ in description["ops"]:
        for name in (name for names in outputs.values() for name in names) if op_type in UNDECLARED_LEVEL else ():
            del description["vars"][name][4:]


def drop_opaque_variables(description):
    for op_type, _, outputs, _ in description["ops"]:
        for name in (
            name
            for slot in OPERATORS[op_type].opaque | MISDECLARED.get(op_type, set())
            for name in outputs.get(slot, [])
        ):
            description["vars"].pop(name, None)


@pytest.mark.parametrize(
    ("family", "call"), [(path.stem, call) for path in sorted(CALLS.glob("*.txt")) for call in calls_in(path.stem)]
)
def test_builds_what_the_original_builds(family, call):
    assert call in recorded(family), "record it: see describe.py"
    actual, expected = describe(fluid, call), recorded(family)[call]
    for description in (actual, expected):
        drop_idle_attributes(description)
        drop_undeclared_levels(description)
        drop_opaque_variables(description)
    for ours, theirs in zip(actual["ops"] + actual["startup"], expected["ops"] + expected["startup"]):
        for name in OPERATORS[ours[0]].ignores - ours[3].keys():
            theirs[3].pop(name, None)  # Fluid fills these in when it loads a program
    assert actual == expected
