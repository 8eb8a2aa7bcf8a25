"""Inputs that are declared wrongly, and sizes that cannot be meant."""

import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers

SCORES = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], "float32")
CLASSES = np.array([[2], [1]], "int64")


@pytest.mark.parametrize(
    ("loss", "shape", "dtype", "fed"),
    [
        (layers.cross_entropy, [1], "float32", CLASSES),
        (layers.softmax_with_cross_entropy, [1], "float32", CLASSES),
        (lambda x, label: layers.cross_entropy(x, layers.reshape(label, [-1, 1])), [2], "float32", CLASSES),
        (layers.accuracy, [3], "float32", CLASSES),
        (layers.square_error_cost, [3], "float64", SCORES[::-1]),
        (layers.sigmoid_cross_entropy_with_logits, [1], "int64", SCORES),
        (layers.smooth_l1, [1], "float32", SCORES[::-1]),
    ],
)
def test_the_feed_of_a_misdeclared_label_decides(executor, loss, shape, dtype, fed):
    scores = fluid.data("scores", [None, 3])
    wrong = loss(scores, layers.data("wrong", shape, dtype=dtype))
    right = loss(scores, fluid.data("right", [None, fed.shape[1]], fed.dtype))
    assert (wrong.shape, wrong.dtype) == (right.shape, right.dtype)
    actual, expected = executor.run(feed={"scores": SCORES, "wrong": fed, "right": fed}, fetch_list=[wrong, right])
    np.testing.assert_array_equal(actual, expected)


def test_a_wrong_label_is_refused_as_soon_as_it_is_certain(executor):
    scores, message = fluid.data("scores", [None, 3]), r"test_declarations.py:\d+: .*label: float32.*must be an integer"
    with pytest.raises(ProgramError, match=message):
        layers.cross_entropy(scores, fluid.data("checked_label", [None, 1]))
    loss = layers.cross_entropy(scores, layers.data("label", [1]))
    with pytest.raises(ProgramError, match=message):
        executor.run(feed={"scores": SCORES, "label": CLASSES.astype("float32")}, fetch_list=[loss])


def test_errors_give_sizes_as_declared_or_as_fed(executor):
    x = layers.data("x", [3])
    with pytest.raises(ProgramError, match=r"the shapes \[-1, 3\] and \[-1, 4\] do not match"):
        x + layers.data("y", [4])
    product = layers.matmul(x, layers.ones([3, 2], "float32"))
    with pytest.raises(ProgramError, match=r"cannot multiply float32\[5, 4\]"):
        executor.run(feed={"x": np.ones((5, 4), "float32")}, fetch_list=[product])


@pytest.mark.parametrize(
    "call",
    [
        "layers.data('huge', [10**30])",
        "layers.fc(x, 10**10)",
        "layers.fill_constant([1] * 100, 'float32', 0)",
        "layers.expand(x, [2**30] * 4)",
        "layers.pool2d(x, 10**5, pool_padding=10**5 // 2)",
        "layers.lrn(x, n=2**31 - 1)",
        "layers.split(x, 2**30, 0)",
    ],
)
def test_absurd_sizes_are_refused_at_their_line(call):
    with pytest.raises(ProgramError, match=r"<string>:1: .*(too large|more than 65536 parts)"):
        eval(call, {"layers": layers, "x": layers.data("x", [3, 8, 8])})


def test_large_real_layers_are_not_absurd():
    square = fluid.data("square", [2**15, 2**15])
    assert layers.matmul(square, square).shape == square.shape
    assert layers.conv2d(fluid.data("images", [1024, 256, 224, 224]), 256, 3).shape == (1024, 256, 222, 222)
