"""Whole programs have the original's operators, names and numbers."""

import json

import numpy as np
import pytest
from fluid.programs import PROGRAMS, RECORDED, describe

from headrace import fluid
from headrace.execution import interpreting


@pytest.mark.parametrize("build", PROGRAMS)
def test_program_is_the_originals(build):
    with interpreting():
        listings, values = describe(fluid, build)
    assert listings == json.loads((RECORDED / f"{build.__name__}.json").read_text())
    expected = dict(np.load(RECORDED / f"{build.__name__}.npz")) if values else {}
    assert values.keys() == expected.keys()
    for name, value in values.items():
        assert (value.dtype, value.shape) == (expected[name].dtype, expected[name].shape), name
        np.testing.assert_allclose(value, expected[name], rtol=1e-5, atol=1e-6, err_msg=name)
