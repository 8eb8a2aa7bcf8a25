"""Describes the programs that a call of a layer builds. Run under Fluid 1.8.5, it records them:

    /path/to/python-with-paddle tests/fluid/layers/describe.py [FAMILY...]

Each line of calls/FAMILY.txt is a Python expression over `fluid`, `layers`, `np` and the variables in INPUTS.
The descriptions go to calls/FAMILY.jsonl. This file must stay valid Python 3.7.
"""

import json
import sys
from pathlib import Path

import numpy as np

CALLS = Path(__file__).with_name("calls")
INPUTS = {  # shape, dtype and any LoD level
    "x": ([-1, 3, 4], "float32"),
    "y": ([-1, 3, 4], "float32"),
    "row": ([4], "float32"),
    "one": ([1], "float32"),
    "matrix": ([4, 5], "float32"),
    "image": ([-1, 4, 8, 6], "float32"),
    "volume": ([-1, 4, 5, 8, 6], "float32"),
    "regions": ([-1, 4], "float32", 1),
    "region_labels": ([-1, 1], "int32", 1),
    "image_info": ([-1, 3], "float32"),
    "scores": ([-1, 5], "float32"),
    "label": ([-1, 1], "int64"),
    "mask": ([-1, 3], "bool"),
    "lengths": ([-1], "int64"),
    "words": ([-1, 1], "int64", 1),
    "tags": ([-1, 1], "int64", 1),
    "sequence": ([-1, 12], "float32", 1),
    "other_sequence": ([-1, 12], "float32", 1),
    "nested": ([-1, 12], "float32", 2),
}


def calls_in(family):
    lines = (CALLS / f"{family}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def declare_inputs(fluid):
    """The names that a call may use."""
    inputs = {name: fluid.data(name, *declared) for name, declared in INPUTS.items()}
    for var in inputs.values():
        var.stop_gradient = False
    return {"fluid": fluid, "layers": fluid.layers, "np": np, **inputs}


def describe_op(op):
    inputs = {slot: op.input(slot) for slot in op.input_names if op.input(slot)}
    outputs = {slot: op.output(slot) for slot in op.output_names if op.output(slot)}
    return [op.type, inputs, outputs, {name: op.attr(name) for name in op.attr_names if not name.startswith("op_")}]


def describe_var(var):
    if var.type == type(var.type).RAW:  # which has no shape
        return []
    # Fluid multiplies unknown sizes as if they were the number -1.
    described = [[max(size, -1) for size in var.shape], int(var.dtype), var.persistable, var.stop_gradient]
    return [*described, var.lod_level] if var.lod_level else described


def describe(fluid, call):
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        names = declare_inputs(fluid)
        before = {var.name: describe_var(var) for var in main.list_vars()}
        result = eval(call, names)
    return {
        "call": call,
        "result": [var.name for var in result] if isinstance(result, (list, tuple)) else result.name,
        "ops": [describe_op(op) for op in main.global_block().ops],
        "startup": [describe_op(op) for op in startup.global_block().ops],
        "vars": {var.name: describe_var(var) for var in main.list_vars() if describe_var(var) != before.get(var.name)},
    }


if __name__ == "__main__":
    from paddle import fluid

    for family in sys.argv[1:] or [path.stem for path in CALLS.glob("*.txt")]:
        lines = [json.dumps(describe(fluid, call), sort_keys=True) + "\n" for call in calls_in(family)]
        (CALLS / f"{family}.jsonl").write_text("".join(lines))
