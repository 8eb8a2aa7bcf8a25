"""Tensor arrays behave alike whether their indices are constants or not."""

import numpy as np
import pytest
from ops.control.running import arrays, compiled, integer, interpreted, nodes, repeat, sequences, traces

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers
from headrace.graph.heap import Keep

X = np.random.RandomState(0).normal(size=(2, 3, 2)).astype("float32")


@pytest.fixture
def x():
    x = fluid.data("x", [None, 3, 2])
    x.stop_gradient = False
    return x


@pytest.fixture(params=["constant", "fed"])
def index(request):
    zero = fluid.data("zero", [1], "int64")
    return integer if request.param == "constant" else lambda value: zero + value


def run(fetches, **feed):
    return arrays(fetches, zero=np.array([0]), **feed)


@pytest.mark.parametrize("use_stack", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joining(x, index, axis, use_stack):
    array = layers.array_write(x * 3 if use_stack else layers.concat([x, x * 2], axis), index(1))
    layers.array_write(x, index(0), array)
    out, sizes = layers.tensor_array_to_tensor(array, axis, use_stack=use_stack)
    fluid.backward.append_backward(layers.reduce_sum(layers.square(out)))
    actual, actual_sizes, gradient = run([out, sizes, "x@GRAD"], x=X)
    np.testing.assert_array_equal(
        actual, np.stack([X, X * 3], axis) if use_stack else np.concatenate([X, X, X * 2], axis)
    )
    np.testing.assert_allclose(gradient, X * (20 if use_stack else 12), rtol=1e-6)
    assert use_stack or actual_sizes.tolist() == [X.shape[axis], 2 * X.shape[axis]]


def test_a_copy_is_not_changed_by_later_writes(x, index):
    array = layers.array_write(x, index(2))
    copy = layers.assign(array)
    layers.array_write(x * 2, index(2), array)
    layers.array_write(x, index(4), array)
    results = run(
        [f(each) for each in (copy, array) for f in (layers.array_length, lambda a: layers.array_read(a, index(2)))],
        x=X,
    )
    for actual, expected in zip(results, [[3], X, [5], X * 2]):
        np.testing.assert_array_equal(actual, expected)


def test_entries_keep_their_offsets(index):
    inputs = [fluid.data(f"x{depth}", [None, 2], lod_level=depth) for depth in (1, 2)]
    array = layers.create_array("float32")
    for position, each in enumerate([inputs[1], inputs[0]]):
        layers.array_write(each, index(position), array)
    feed = {"x1": sequences(X[0], [0, 3]), "x2": sequences(X[1], [1, 2], [2, 0, 1]), "zero": np.array([0])}
    deep, shallow = interpreted([layers.array_read(array, index(position)) for position in (0, 1)], **feed)
    assert (deep.lod(), shallow.lod()[-1]) == ([[0, 1, 3], [0, 2, 2, 3]], [0, 0, 3])
    np.testing.assert_array_equal([deep, shallow], X[::-1])


def test_constant_indices_copy_nothing(x, monkeypatch):
    i = integer(0)
    array = layers.array_write(x, i)
    layers.array_write(layers.array_read(array, i) * 2, layers.increment(i), array)
    fluid.backward.append_backward(layers.mean(layers.array_read(array, layers.array_length(array) - 1)))
    graphs = traces(monkeypatch)
    np.testing.assert_allclose(arrays(["x@GRAD"], x=X)[0], 2 / X.size)
    assert not nodes(graphs[0], Keep)


def test_an_entry_that_every_pass_reads_gets_all_their_gradients(x):
    array, total = layers.array_write(x, integer(0)), x * 0
    repeat(100, lambda i: layers.assign(total + layers.array_read(array, layers.elementwise_min(i, integer(0))), total))
    fluid.backward.append_backward(layers.reduce_sum(total))
    np.testing.assert_array_equal(compiled(["x@GRAD"], x=X)[0], np.full(X.shape, 100))


@pytest.mark.parametrize(
    ("written", "use", "message"),
    [
        (2, lambda array, index: layers.array_read(array, index(1)), "array_write_0.out.*nothing was written"),
        (2, lambda array, index: layers.array_read(array, index(3)), "nothing was written"),
        (2, lambda array, index: layers.tensor_array_to_tensor(array)[0], "nothing was written"),
        (-1, lambda array, index: layers.array_length(array), "negative"),
        (0, lambda array, index: array, "holds a tensor array, which cannot be fetched"),
    ],
)
def test_mistakes_are_explained(x, index, written, use, message):
    out = use(layers.array_write(x, index(written)), index)
    with pytest.raises(ProgramError, match=message):
        run([out], x=X)


def test_compiled_code_checks_the_index(x):
    i = fluid.data("i", [1], "int64")
    out = layers.array_read(layers.array_write(x, integer(1)), i)
    np.testing.assert_array_equal(compiled([out], x=X, i=np.array([1]))[0], X)
    for bad in (0, 2, -5, 2**62):
        with pytest.raises(ProgramError, match="nothing was written"):
            compiled([out], x=X, i=np.array([bad]))


def test_stacking_needs_one_shape(x, index):
    array = layers.array_write(layers.concat([x, x], 0), index(1), layers.array_write(x, index(0)))
    with pytest.raises(ProgramError, match=r"cannot join|differ along axis 0"):
        run([layers.tensor_array_to_tensor(array, 0, use_stack=True)[0]], x=X)
