"""What the tests here compare with. Run under Fluid 1.8.5, it records what each module's `observe` returns:

    /path/to/python-with-paddle tests/fluid/data/recording.py [scores] [corpora] [slots]

This file and those modules must stay valid Python 3.7.
"""

import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent


def plain(value):
    """`value` as JSON that keeps apart bytes and text, lists and tuples, and the dtypes of arrays."""
    if isinstance(value, np.ndarray):
        return {"dtype": str(value.dtype), "shape": list(value.shape), "values": value.ravel().tolist()}
    if isinstance(value, dict):
        return {repr(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return {"tuple": plain(list(value))}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return repr(value) if isinstance(value, bytes) else value


def recorded(topic):
    return dict(map(json.loads, (FOLDER / f"{topic}.jsonl").read_text().splitlines()))


def record(topic):
    import paddle.fluid

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cases = importlib.import_module(topic).observe(paddle, Path(folder))
        lines = [json.dumps([name, plain(value)]) + "\n" for name, value in cases]
        os.chdir(FOLDER)
    (FOLDER / f"{topic}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["scores", "corpora", "slots"]:
        record(name)
