"""The tensor-maths layers, where they refuse their arguments or differ from the original."""

import re

import numpy as np
import pytest
from fluid.layers.describe import declare_inputs

from headrace import fluid
from headrace.errors import ProgramError


@pytest.fixture
def names():
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        yield declare_inputs(fluid)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        ("layers.elementwise_add(x, matrix)", "x: float32[-1, 3, 4], matrix: float32[4, 5]"),
        ("layers.fill_constant([1], 'float32', [1, 2])", "must be a number, got [1, 2]"),
        ("layers.fill_constant([1], 'int64', float('nan'))", "cannot fill int64"),
        ("layers.fill_constant([4], 'int32', 1, out=row)", "row is float32, not int32"),
        ("layers.scale(x, row)", "needs one number, got float32[4]"),
        ("layers.split(x, 3)", "into 3 equal parts"),
        ("layers.split(x, 0)", "needs a positive num"),
        ("layers.prelu(x, 'row')", "mode must be all, channel or element"),
        ("layers.assign(np.zeros(2))", "cannot hold an array of float64"),
        ("layers.cast(x, 'float16')", "float16 is not supported"),
        ("layers.concat([])", "the input X is missing"),
    ],
)
def test_refuses_at_the_users_line(names, call, text):
    with pytest.raises(ProgramError, match=re.escape(text)) as raised:
        eval(compile(call, "model.py", "eval"), names)
    assert str(raised.value).startswith("model.py:1: ")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("layers.swish(layers.ones([1], 'float32'), beta=2.0)", [1 / (1 + np.exp(-2))]),
        ("layers.fill_constant([1], 'float32', float('-inf'))", [-np.inf]),
        ("layers.fill_constant(np.array([2]), 'float64', np.array([0.1]))", [0.1, 0.1]),
        ("layers.reduce_sum(layers.ones([2, 3], 'float32'), (0, 1), keep_dim=True)", [[6]]),
        ("layers.split(layers.ones([4], 'float32'), np.int64(2))[1]", [1, 1]),
    ],
)
def test_gives(names, call, expected):
    [result] = fluid.Executor(fluid.CPUPlace()).run(fetch_list=[eval(call, names)])
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, np.array(expected, result.dtype), rtol=1e-6)


def test_reshape_declares_a_size_that_follows_from_the_others(names):
    assert fluid.layers.reshape(names["x"], [0, -1]).shape == (-1, 12)
