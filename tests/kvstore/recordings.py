import json
from functools import cache
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"


@cache
def recorded(kind):
    return json.loads((RECORDED / f"{kind}.json").read_text())


def assert_as_recorded(found, expected, name=""):
    for ours, theirs in zip(found, expected, strict=True):
        assert np.shape(ours) == np.shape(theirs), name
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=name)
