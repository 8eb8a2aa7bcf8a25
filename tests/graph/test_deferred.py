"""The interpreter gives the same results when it takes large arrays a block at a time."""

import numpy as np
import pytest
from graphs import Function

from headrace import graph as g


@pytest.mark.parametrize("shape", [(200_001,), (301, 457), (2, 70_000)])
def test_large_elementwise_work(shape):
    def build(x, row):
        shared = g.tanh(x * row)
        total = g.reduce_max(shared, [0])
        return g.cast(shared > 0, g.INT64), shared * shared + total, g.log(x)

    function = Function(build, shape, shape[-1:])
    x, row = function.draw(1)
    shared = np.tanh(x * row)
    with np.errstate(invalid="ignore"):
        expected = (shared > 0).astype("int64"), shared * shared + shared.max(0), np.log(x)
    for result, reference in zip(function.interpreted([x, row]), expected, strict=True):
        np.testing.assert_array_equal(result, reference, strict=True)
