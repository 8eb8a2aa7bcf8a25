"""Native code agrees with the interpreter: on one sample of each operator, or with HEADRACE_TEST_ALL=1 on all."""

import os
from dataclasses import replace

import numpy as np
import pytest
from ops.cases import CASES, assert_close, family, interpret, run

CASES_PER_PROGRAM = 12
EVERY_SAMPLE = os.environ.get("HEADRACE_TEST_ALL") == "1"


def batches():
    chosen = [case for case in CASES if EVERY_SAMPLE or case.sample is case.operator.samples[0]]
    for name in sorted({family(case.operator) for case in chosen}):
        cases = [replace(case, prefix=f"{case.label}/") for case in chosen if family(case.operator) == name]
        for start in range(0, len(cases), CASES_PER_PROGRAM):
            yield pytest.param(cases[start : start + CASES_PER_PROGRAM], id=f"{name}-{start // CASES_PER_PROGRAM}")


@pytest.mark.parametrize("cases", list(batches()))
def test_compiled_matches_interpreted(cases):
    ops = [op for case in cases for op in case.ops]
    feeds = {name: array for case in cases for name, array in (case.feeds | case.cotangents).items()}
    fetches = [name for case in cases for name in case.fetches]
    compiled = run(ops, feeds, fetches, symbolic=True)
    for name, expected in interpret(ops, feeds, fetches).items():
        assert_close(compiled[name], expected, name, 1e-10 if expected.dtype == np.float64 else 1e-5)
