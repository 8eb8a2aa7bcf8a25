"""The interpreter gives the same results when it takes large arrays a block at a time."""

import math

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


@pytest.mark.parametrize("shape", [(70_001,), (301, 7, 41), (1, 90_000)])
def test_a_large_count_in_any_shape(shape):
    def build():
        counted = g.reshape(g.iota([math.prod(shape)], 0), shape)
        return counted * 2, counted

    doubled, counted = Function(build).interpreted([])
    np.testing.assert_array_equal(counted, np.arange(math.prod(shape)).reshape(shape), strict=True)
    np.testing.assert_array_equal(doubled, 2 * counted)
