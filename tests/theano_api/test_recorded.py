"""Values, dtypes and gradients against those that Theano 1.0.5 gave."""

import numpy as np
import pytest
from theano_api import recording

CASES = {(family, name): case for family in recording.FAMILIES for name, case in recording.cases_of(family).items()}
TOLERANCES = {"float64": {"rtol": 1e-9, "atol": 1e-11}, "float32": {"rtol": 2e-5, "atol": 2e-6}}
ALWAYS_COMPILED = ("scans", "tutorials")


@pytest.mark.parametrize(("family", "name"), CASES)
def test_case(family, name, request):
    if family not in ALWAYS_COMPILED:
        request.getfixturevalue("compiled_if_thorough")
    found, expected = list(map(np.asarray, CASES[family, name]())), recording.recorded(family)[name]
    assert len(found) == len(expected)
    for at, (ours, theirs) in enumerate(zip(found, expected)):
        assert (at, ours.dtype, ours.shape) == (at, theirs.dtype, theirs.shape)
        if tolerance := TOLERANCES.get(ours.dtype.name):
            np.testing.assert_allclose(ours, theirs, **tolerance, err_msg=f"result {at}")
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=f"result {at}")
