"""Sparse matrices, against their dense forms."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import theano
import theano.tensor as T
from theano import sparse

pytestmark = pytest.mark.usefixtures("compiled_if_thorough")

A = np.array([[0, 2.0, 0], [0, 0, 0], [1, 0, -3], [0, 4, 5]])
W = np.arange(6.0).reshape(3, 2)

FORMULAS = {
    "structured_dot": (lambda x: sparse.basic.structured_dot(x, W), lambda a: a @ W),
    "by a vector": (lambda x: sparse.dot(x, W[:, 0]), lambda a: a @ W[:, 0]),
    "on the right": (lambda x: sparse.dot(W.T, x.T), lambda a: W.T @ a.T),
    "both sparse": (lambda x: x.dot(x.T), lambda a: sp.csr_matrix(a @ a.T)),
    "plus dense": (lambda x: T.ones((x.shape[0], 3)) - x, lambda a: 1 - a),
    "plus sparse": (lambda x: -x + sparse.sqr(x), lambda a: sp.csr_matrix(a * a - a)),
    "scaled": (lambda x: 2 * x * (x.toarray() + 1), lambda a: sp.csr_matrix(2 * a * (a + 1))),
    "columns scaled": (lambda x: sparse.col_scale(x, W[:, 1]), lambda a: sp.csr_matrix(a * W[:, 1])),
    "sums": (lambda x: x.sum(0) + x.sum(1)[0] + x.sum(), lambda a: a.sum(0) + a[0].sum() + a.sum()),
    "slices": (lambda x: x[-2:, 1:], lambda a: sp.csr_matrix(a[-2:, 1:])),
    "from dense": (lambda x: sparse.csr_from_dense(x.toarray() * 3), lambda a: sp.csr_matrix(a * 3)),
    "structure": (lambda x: sparse.sp_ones_like(x).astype("int32"), lambda a: sp.csr_matrix(a != 0)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name):
    formula, reference = FORMULAS[name]
    f = theano.function([x := sparse.csr_dmatrix("x")], formula(x))
    for a in (A, A[:3], np.zeros((2, 3))):
        found, expected = f(sp.csr_matrix(a)), reference(a)
        assert sp.issparse(found) == sp.issparse(expected) and found.shape == expected.shape
        assert abs(found - expected).max() == 0


def test_training_on_batches_of_a_shared_matrix():
    data, x, at, w = theano.shared(sp.csr_matrix(A)), sparse.csr_dmatrix(), T.lscalar(), theano.shared(W)
    cost = T.sqr(sparse.structured_dot(x, w)).sum()
    theano.function([at], updates={w: w - T.grad(cost, w)}, givens={x: data[at * 2 : at * 2 + 2]})(1)
    np.testing.assert_allclose(w.get_value(), W - 2 * A[2:].T @ A[2:] @ W)


def test_a_shared_matrix_is_set_updated_and_pickled():
    data = sparse.shared(sp.csc_matrix(A))
    data.set_value(sp.csc_matrix(A[2:]))
    theano.function([], updates={data: data * 2})()
    found = pickle.loads(pickle.dumps(data)).get_value()
    assert found.format == "csc" and (found.toarray() == 2 * A[2:]).all()


def test_a_step_of_a_scan_uses_one_from_outside():
    x = sparse.csr_dmatrix()
    powers, _ = theano.scan(lambda v: sparse.dot(x, v), outputs_info=T.ones(3, "float64"), n_steps=2)
    np.testing.assert_allclose(powers[-1].eval({x: sp.csr_matrix(A[1:])}), A[1:] @ A[1:] @ np.ones(3))


def test_arguments():
    x, scale = sparse.csr_fmatrix("x"), T.fscalar("scale")
    f = theano.function([x, theano.In(scale, value=2)], {"y": sparse.sqr(x).sum() * scale})
    twice = sp.csr_matrix((np.ones(2, "float32"), [1, 1], [0, 2]), (1, 2))
    assert (f(twice), f(scale=1, x=twice), twice.nnz) == ({"y": 8}, {"y": 4}, 2)
    with pytest.raises(TypeError, match=r"argument 0 \(x\) is float64"):
        f(sp.csr_matrix(A))
    with pytest.raises(TypeError, match="is missing"):
        f()


def test_mistakes():
    x = sparse.csr_dmatrix("x")
    with pytest.raises(ValueError, match="do not agree"):
        sparse.dot(x, np.ones((4, 2))).eval({x: sp.csr_matrix(A)})
    with pytest.raises(TypeError):
        T.grad(x.sum(), x)
    with pytest.raises(NotImplementedError, match="only slices"):
        x[::2]
    with pytest.raises(AttributeError, match="does not provide it yet"):
        _ = sparse.sampling_dot
