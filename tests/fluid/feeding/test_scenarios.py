import json

import numpy as np
import pytest
from fluid.feeding.scenarios import RECORDED, SCENARIOS, results

from headrace import fluid


def assert_same(ours, theirs, where):
    if isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for position, pair in enumerate(zip(ours, theirs)):
            assert_same(*pair, [*where, position])
    elif isinstance(theirs, dict):
        assert ours["type"] == theirs["type"], where
        np.testing.assert_allclose(ours["values"], theirs["values"], rtol=1e-4, atol=1e-6, err_msg=str(where))
    else:
        assert ours == theirs, where


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_gives_what_the_original_gave(scenario):
    assert_same(results(fluid, scenario), json.loads(RECORDED.read_text())[scenario.__name__], [])
