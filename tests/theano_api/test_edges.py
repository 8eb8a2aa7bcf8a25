"""Edges of loops, gradients and formulas, most of which depend on Theano's optimizer."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.scan_module.scan_utils import equal_computations

from headrace.legacy.python2.operators import divide, divide_in_place

X = np.array([0.0, -1.0, 4.0])


@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize(
    ("formula", "slope"),
    [(T.log, 0.25), (T.sqrt, 0.25), (lambda x: x * T.log(x), np.log(4) + 1), (lambda x: x**-1, -1 / 16)],
)
def test_no_gradient_flows_through_the_other_side_of_a_switch(formula, slope, in_a_loop):
    x, scale = T.dvector(), T.dscalar()

    def guarded(x):
        return T.switch(x > 0, formula(x * scale), 0) + T.switch(x <= 0, 0, formula(x * scale))

    y = theano.map(guarded, x)[0] if in_a_loop else guarded(x)
    by_x, by_scale = theano.function([x, scale], T.grad(y.sum(), [x, scale]))(X, 1)
    np.testing.assert_allclose(by_x, [0, 0, 2 * slope])
    np.testing.assert_allclose(by_scale, 8 * slope)


def test_a_switch_keeps_stable_forms_and_second_derivatives():
    x = T.dvector()
    y = T.switch(x < 1, T.log(T.nnet.sigmoid(x * 1000)), T.log(x))
    values, curvature = theano.function([x], [y, T.grad(T.grad(y.sum(), x).sum(), x)])(X[1:])
    np.testing.assert_allclose(values, [-1000, np.log(4)])
    np.testing.assert_allclose(curvature, [0, -1 / 16], atol=1e-12)


def test_a_scan_over_an_empty_sequence():
    x, first = T.dmatrix(), T.dvector()
    sums, _ = theano.scan(lambda row, total: row + total, x, first)
    found, slope = theano.function([x, first], [sums, T.grad(sums.sum(), first)])(np.zeros((0, 3)), X)
    assert found.shape == (0, 3) and not slope.any()


def test_a_clone_that_is_not_strict_casts():
    old, new = T.dvector(), T.fvector()
    assert theano.clone(old * 2, {old: new}, strict=False).eval({new: [1, 2]}).tolist() == [2, 4]


def test_a_new_axis_replaces_the_broadcastable_ones_that_an_index_leaves_out():
    mask = T.alloc(1.0, 3, 1)
    assert mask[:, None].eval().shape == (3, 1) and mask[:, None].broadcastable == (False, True)
    assert (mask[:, None, ...].ndim, mask[None].ndim, T.dmatrix()[:, None].ndim) == (3, 3, 3)


def test_formulas_that_would_overflow_as_written():
    x, big = T.dmatrix(), np.array([[0.0, 1000.0], [1.0, 1.0]])
    e = T.exp(x)
    totals = e.sum(1, keepdims=True), e.sum(-1)[:, None], T.exp(x).sum(1).dimshuffle(0, "x")
    *shares, same, terms = theano.function(
        [x], [*(e / total for total in totals), T.log(e), T.log(x) * T.switch(x > 0, x, 0)]
    )(big)
    np.testing.assert_allclose(shares, [[[0, 1], [0.5, 0.5]]] * 3)
    np.testing.assert_allclose(same, big)
    np.testing.assert_allclose(terms, [[0, 1000 * np.log(1000)], [0, 0]])
    small = np.exp(big / 1000)
    np.testing.assert_allclose((e / e.sum(1)).eval({x: big / 1000}), small / small.sum(1))


def test_equal_computations():
    x, y = T.dvectors(2)
    assert theano.gof.graph.is_same_graph(x + 1, y + 1, {y: x})
    assert equal_computations([x * 2], [x * 2]) and equal_computations([x * 2], [y * 2], [x], [y])
    assert not equal_computations([x * 2], [y * 2]) and not equal_computations([x * 2], [x * 3])


@pytest.mark.parametrize(
    ("formula", "dtype", "expected"),
    [
        (lambda i: divide(i, 2), "int32", [-2, 2]),
        (lambda i: divide(7, i), "int32", [-3, 1]),
        (lambda i: divide(np.array([7, 7]), i), "int64", [-3, 1]),
        (lambda i: divide(i > 0, 2), "int8", [0, 0]),
        (lambda i: divide((i > 0).sum(), i.shape[0]), "int64", 0),
        (lambda i: divide_in_place(i, 2), "int32", [-2, 2]),
        (lambda i: divide(i, 2.0), "float64", [-1.5, 2.5]),
    ],
)
def test_python2_divides_integers_as_integers(formula, dtype, expected):
    """As Theano 1.0.5 does on Python 2.7."""
    result = formula(i := T.ivector())
    assert (result.dtype, result.eval({i: [-3, 5]}).tolist()) == (dtype, expected)
