"""Slim's passes give the original's operators, names and numbers."""

import numpy as np
import pytest
from fluid.slim_programs import CASES, RECORDING, results

from headrace import fluid
from headrace.execution import interpreting


def compare(case):
    theirs = np.load(RECORDING)
    ours = results(fluid, case)
    assert {f"{case}/{key}" for key in ours} == {key for key in theirs if key.startswith(f"{case}/")}
    for key, values in ours.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, theirs[f"{case}/{key}"], rtol=1e-4, atol=1e-6, err_msg=key)
        else:
            assert values.tolist() == theirs[f"{case}/{key}"].tolist(), key


@pytest.mark.parametrize("case", CASES)
def test_it_matches_the_original(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with interpreting():
        compare(case)
