import re
from pathlib import Path

import numpy as np
import pytest
from fluid.programs import fresh

from headrace import fluid

PAGE = Path(__file__).parents[2] / "docs" / "custom-operators.md"


@pytest.mark.parametrize("name", ["gate", "gate_numpy", "gate_c"])
def test_the_pages_code(name, compiler):
    *definitions, use = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    names = {}
    with fresh(fluid):
        exec("\n".join([*definitions, use.replace("gate_c", name)]), names)

    def gate(x):
        return x / (1 + np.exp(-1.5 * x))

    x = names["data"].astype("float64")
    for y, dx in (names["in_fluid"], names["in_theano"]):
        np.testing.assert_allclose(y, gate(x), atol=1e-6)
        np.testing.assert_allclose(dx, (gate(x + 1e-6) - gate(x - 1e-6)) / 2e-6, atol=1e-6)
