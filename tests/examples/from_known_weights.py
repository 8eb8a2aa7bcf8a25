"""Runs the beginner's script from fixed weights, and writes its numbers to a file. To record the original's:

MPLBACKEND=agg $FLUID_PYTHON tests/examples/from_known_weights.py tests/examples/linear_regression.json
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
import paddle.fluid as fluid

plain_run = fluid.Executor.run


def run_with_known_weights(executor, program=None, **options):
    results = plain_run(executor, program, **options)
    if program is fluid.default_startup_program():
        fluid.global_scope().find_var("fc_0.w_0").get_tensor().set(np.float32([[-0.75]]), fluid.CPUPlace())
    return results


if __name__ == "__main__":
    fluid.Executor.run = run_with_known_weights
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
    script = importlib.import_module("linear_regression")
    # The prediction ran the training program, so it moved the weights too.
    weights = [np.array(fluid.global_scope().find_var(name).get_tensor()).item() for name in ("fc_0.w_0", "fc_0.b_0")]
    numbers = {"losses": script.losses, "predictions": script.y_test.ravel().tolist(), "weights": weights}
    Path(sys.argv[1]).write_text(json.dumps(numbers) + "\n")
