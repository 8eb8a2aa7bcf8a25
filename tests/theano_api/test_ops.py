"""Users' Ops: what is compiled, and what is said of mistakes. Their values are in `cases/user_ops.py`."""

import pickle

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.ifelse import ifelse
from theano.tests import unittest_tools

from headrace import graph

pytestmark = pytest.mark.usefixtures("compiled_if_thorough")
x = T.dvector("x")


@theano.as_op(T.dvector, T.dvector, infer_shape=lambda node, shapes: shapes)
def root(x):
    if (x < 0).any():
        raise KeyError("negative")
    return np.sqrt(x)


class Scaled(theano.compile.ViewOp):
    def __init__(self, factor):
        self.factor = factor

    def grad(self, inputs, gradients):
        return [gradients[0] * self.factor]


def test_views_and_overrides_make_no_call_to_python(monkeypatch):
    monkeypatch.delattr(graph, "host_call")
    rounded = theano.OpFromGraph([x], [T.floor(x)], grad_overrides=lambda _, gradients: gradients)
    y = Scaled(2)(x) + Scaled(3)(x) + rounded(x)
    assert [each.tolist() for each in theano.function([x], [y, T.grad(y.sum(), x)])([1.5])] == [[4], [6]]


def test_an_override_leaves_the_gradients_of_shared_variables():
    w = theano.shared(2.0)
    y = theano.OpFromGraph([x], [x * w], grad_overrides=[None])(x).sum()
    assert T.grad(y, w).eval({x: [1, 2]}) == 3
    with pytest.raises(TypeError, match="undefined"):
        T.grad(y, x)


def test_an_exception_reaches_the_caller_and_updates_nothing():
    calls = theano.shared(0)
    f = theano.function([x], root(x), updates={calls: calls + 1})
    with pytest.raises(KeyError, match="negative"):
        f([-1])
    assert (f([4]), calls.get_value()) == ([2], 1)
    assert ifelse(x[0] < 0, x, root(x)).eval({x: [-1]}) == [-1]
    assert pickle.loads(pickle.dumps(f))([9]) == [3]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, "gave nothing"),
        (np.ones((1, 1)), r"gave float64\[1, 1\]"),
        (np.array(["a"]), "gave <U1"),
        ((1, 2), "2 results"),
    ],
)
def test_wrong_results(result, words):
    with pytest.raises(ValueError, match=rf"test_ops.py:\d+: .*{words}"):
        theano.as_op(T.dvector, T.dvector)(lambda _: result)(x).eval({x: [1]})


def test_what_an_op_lacks_is_named():
    class OnlyC(theano.Op):
        itypes = otypes = (T.dvector,)

        def c_code(self, node, name, inputs, outputs, sub):
            return ""

    with pytest.raises(ValueError, match="OnlyC has only c_code"):
        theano.function([x], OnlyC()(x))
    with pytest.raises(NotImplementedError, match=r"root} has no gradient"):
        T.grad(root(x).sum(), x)
    with pytest.raises(TypeError, match=r"input 0 of .* must be a"):
        root(T.matrix())


def test_verify_grad():
    T.verify_grad(lambda a, b: T.tanh(a * b), [np.ones(2, "float32"), np.float32(0.5)], rng=np.random.RandomState(0))
    with pytest.raises(theano.gradient.GradientError, match=r"input 0 at \(0,\)"):
        unittest_tools.verify_grad(Scaled(1.01), [np.ones(2)])
