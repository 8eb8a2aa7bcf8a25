import numpy as np
import pytest

from headrace import fluid
from headrace.fluid import layers

X = np.arange(60, dtype="float32").reshape(3, 4, 5)
INDICES = [
    *("::2", ":, 1::2", ":, 0:3:2, -1", "2:0:-1", "1::-1", ":0:-1", "..., ::-2", "0, ::-1", "::-1, 1, ::3"),
    *("-one", "fed", "-one, ::2", "fed, ::2", ":, one::2", ":, :: one + 1"),
]


@pytest.mark.parametrize("index", INDICES)
def test_an_index_and_its_gradient_are_numpys(executor, index):
    x, fed = fluid.data("x", [None, 4, 5]), fluid.data("fed", [1], "int32")
    x.stop_gradient = False
    taken = eval(f"x[{index}]", {"x": x, "fed": fed, "one": layers.fill_constant([1], "int32", 1)})
    fetches = [taken, *fluid.gradients(layers.reduce_sum(taken), x)]
    value, gradient = executor.run(feed={"x": X, "fed": [-1]}, fetch_list=fetches)
    expected = eval(f"x[{index}]", {"x": X, "fed": -1, "one": 1})
    assert value.tolist() == expected.tolist()
    assert gradient.tolist() == np.isin(X, expected).tolist()
