"""Records what Fluid 1.8.5 gives for each sample, and which offsets it passes on, for each module of operators.

FLUID_PYTHON=/path/to/python-with-paddle python tests/ops/record.py [FAMILY...]
"""

import json
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ops.cases import CASES, RECORDED, family

RECORDABLE = [case for case in CASES if case.sample.reference is None]


def job(case):
    return {
        "label": case.label,
        "key": case.key,
        "type": case.op.type,
        "inputs": {slot: names for slot, names in case.op.inputs.items() if names},
        "outputs": {slot: names for slot, names in case.op.outputs.items() if names},
        "attrs": {name: attribute.value for name, attribute in case.attrs.items()},
        "feeds": {
            name: (array.dtype.name, array.shape, array.ravel().tolist())
            for name, array in (case.feeds | case.cotangents).items()
        },
        "results": {name: value.dtype.name for name, value in case.results.items()},
        "gradients": case.gradients,
        "marks": {name: (level.dtype.name, level.shape, level.tolist()) for name, level in case.marks.items()},
    }


def record(name):
    jobs = [job(case) for case in RECORDABLE if family(case.operator) == name]
    if not jobs:
        sys.exit(f"headrace.ops.{name} has no samples to record")
    command = [os.environ["FLUID_PYTHON"], Path(__file__).with_name("run_in_fluid.py"), RECORDED / f"{name}.npz"]
    return subprocess.run(command, input=json.dumps(jobs), text=True).returncode


if __name__ == "__main__":
    if "FLUID_PYTHON" not in os.environ:
        sys.exit(__doc__)
    sys.exit(any([record(name) for name in sys.argv[1:] or sorted({family(case.operator) for case in RECORDABLE})]))  # noqa: C419
