"""Loops and branches are built, run and saved as the original does."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from fluid import nested_programs
from fluid.nested_programs import PROGRAMS, RECORDING, describe, predictions

from headrace import fluid
from headrace.execution import interpreting

RECORDED = json.loads(RECORDING.read_text())


@pytest.fixture(autouse=True)
def on_the_interpreter():
    with interpreting():
        yield


def assert_as_recorded(name, results):
    for (values, lengths), (expected, expected_lengths) in zip(results, RECORDED[name]["results"], strict=True):
        np.testing.assert_allclose(np.array(values), np.array(expected), rtol=1e-5, atol=1e-6, strict=True)
        assert lengths == expected_lengths


@pytest.mark.parametrize("build", PROGRAMS)
def test_builds_and_computes_what_the_original_does(build):
    described = describe(fluid, build)
    assert described["listing"] == RECORDED[build.__name__]["listing"]
    assert_as_recorded(build.__name__, described["results"])


def test_saved_models_predict_the_same(tmp_path):
    nested_programs.save(fluid, tmp_path)
    for name, results in predictions(fluid, tmp_path).items():
        assert_as_recorded(name, results)


@pytest.mark.skipif("FLUID_PYTHON" not in os.environ, reason="set FLUID_PYTHON to a Python that has Fluid 1.8.5")
@pytest.mark.parametrize("saved_here", [True, False])
def test_exchange_with_the_original(saved_here, tmp_path):
    command = [
        os.environ["FLUID_PYTHON"],
        "-m",
        nested_programs.__name__,
        "predict" if saved_here else "save",
        tmp_path,
    ]
    if saved_here:
        nested_programs.save(fluid, tmp_path)
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    predicted = json.loads((tmp_path / "predictions.json").read_text()) if saved_here else predictions(fluid, tmp_path)
    for name in RECORDED:
        assert_as_recorded(name, predicted[name])
