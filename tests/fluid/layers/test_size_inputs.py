"""Sizes, positions and axes that are given as variables."""

import numpy as np
import pytest

from headrace import fluid
from headrace.fluid import layers

X = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.fixture
def build():
    """From an expression over the variables `x` and `n`, to a function of their values."""

    def build(call):
        x, n = fluid.data("x", [-1, 3, 4]), fluid.data("n", [1], "int32")
        out = eval(call, {"layers": layers, "x": x, "n": n, "two": layers.fill_constant([1], "int32", 2)})
        executor = fluid.Executor(fluid.CPUPlace())
        return lambda x, n=0: executor.run(feed={"x": x, "n": np.array([n], "int32")}, fetch_list=[out])[0]

    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        yield build


@pytest.mark.parametrize(
    ("call", "reference", "numbers"),
    [
        ("x[:, n]", lambda n: X[:, n], [0, 2, -1, -3]),
        ("x[1, n:]", lambda n: X[1, n:], [0, 2, -1, 9, -9]),
        ("x[:, :, 1:n]", lambda n: X[:, :, 1:n], [0, 3, -1]),
        ("layers.reshape(x, [n, 4])", lambda n: X.reshape(6, 4), [6, -1]),
        ("layers.reshape(x, [n, -1])", lambda n: X.reshape(n or 2, -1), [0, 3, 8]),
        ("layers.split(x, [n, -1], 2)[1]", lambda n: X[..., n:], [0, 1, 4]),
        ("layers.expand(x, [1, n, 1])", lambda n: np.tile(X, (1, n, 1)), [1, 3]),
        ("layers.topk(x, n)[0]", lambda n: X[..., ::-1][..., :n], [1, 4]),
        ("layers.zeros([n, 2], 'int64')", lambda n: np.zeros((n, 2)), [0, 3]),
        ("layers.range(7, n, -2, 'int32')", lambda n: np.arange(7, n, -2), [0, 1, 7, 9]),
    ],
)
def test_a_size_may_come_from_the_data(build, call, reference, numbers):
    run = build(call)
    for n in numbers:
        np.testing.assert_array_equal(run(X, n), reference(n).astype(run(X, n).dtype), strict=True)


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        ("layers.reshape(x, [layers.shape(x)[0] * 3, 4])", lambda x: x.reshape(-1, 4)),
        ("layers.fill_constant(layers.shape(x), 'float32', 1)", np.ones_like),
        ("layers.range(0, layers.shape(x)[0], 2, 'int64')", lambda x: np.arange(0, len(x), 2)),
        ("x[: layers.shape(x)[0] - 1]", lambda x: x[:-1]),
        ("layers.concat([x, x], two)", lambda x: np.concatenate([x, x], 2)),
        ("layers.split(x, 2, two)[1]", lambda x: x[..., 2:]),
        ("layers.unsqueeze(x, [two, 0])", lambda x: x[None, :, :, None]),
    ],
)
def test_a_size_may_follow_from_shapes_and_constants(build, call, reference):
    run = build(call)
    for batch in (2, 5, 0):
        x = np.resize(X, (batch, 3, 4))
        np.testing.assert_array_equal(run(x), reference(x), strict=True)


@pytest.mark.parametrize(
    ("call", "n", "text"),
    [
        ("x[n]", 2, "the index 2"),
        ("layers.reshape(x, [n, 4])", 5, "reshape2"),
        ("layers.zeros([n], 'int64')", -1, "fill_constant"),
        ("layers.topk(x, n)[0]", 5, "top_k"),
        ("layers.split(x, [n, -1], 2)[1]", 5, "split"),
        ("layers.concat([x, x], n)", 1, "an axis cannot depend on the data"),
    ],
)
def test_a_bad_size_is_reported(build, call, n, text):
    run = build(call)
    with pytest.raises(fluid.core.EnforceNotMet, match=text):
        run(X, n)
