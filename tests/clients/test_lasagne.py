"""Lasagne 0.1, unchanged, trains as it did on Theano."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from legacy.launching import HEADRACE_RUN, launch

SCRIPT = Path(__file__).with_name("with_lasagne.py")

pytestmark = [pytest.mark.clients, pytest.mark.skipif(not find_spec("lasagne"), reason="needs Lasagne")]


@pytest.mark.parametrize("model", ["mlp", "convolutional", "recurrent"])
def test_costs_and_weights_are_the_originals(model, tmp_path):
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, SCRIPT, model, "found.npz")
    assert status == 0, errors
    with np.load(tmp_path / "found.npz") as found, np.load(SCRIPT.parent / "recorded" / f"{model}.npz") as expected:
        assert list(found) == list(expected)
        for name in expected:
            if name == "with dropout":  # whose masks need not be Theano's
                assert found[name][-10:].mean() < 0.8 * found[name][:10].mean()
            else:
                np.testing.assert_allclose(found[name], expected[name], rtol=1e-7, atol=1e-10, err_msg=name)
