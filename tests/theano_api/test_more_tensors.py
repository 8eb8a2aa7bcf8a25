"""What has no recording: the tails of special functions, what Theano gets wrong or lacks, and refusals."""

import importlib

import numpy as np
import pytest
import theano
import theano.tensor as T
from scipy import special
from theano.tensor import extra_ops, nlinalg, slinalg

from headrace.errors import ProgramError
from headrace.theano.tensor.var import _MORE_METHODS

pytestmark = pytest.mark.usefixtures("compiled_if_thorough")

TINY, ODD = np.logspace(-300, -1, 300), [np.nan, np.inf, -np.inf, 0]
POSITIVE = [*TINY[150:], *np.linspace(0.01, 30, 999), 1e5, 1e20, np.nan, np.inf, 0]


def gamma(x):
    """At the negative poles SciPy now gives NaN, and once gave infinity."""
    return np.where(np.less(x, 0) & (np.floor(x) == x), np.nan, special.gamma(x))


SPECIAL = {
    "erfc": (special.erfc, [*np.linspace(-6, 26, 999), 1e200, *ODD]),
    "erfcx": (special.erfcx, [*np.linspace(-20, 40, 999), 1e200, *ODD]),
    "erfinv": (special.erfinv, [*TINY, *np.linspace(-1, 1, 999), *(1 - TINY[-15:]), 2, *ODD]),
    "erfcinv": (special.erfcinv, [*TINY, *np.linspace(0, 2, 999), 3, *ODD]),
    "gammaln": (special.gammaln, [*POSITIVE, *np.linspace(-30, -1, 99)]),
    "gamma": (gamma, [*POSITIVE, *np.linspace(-30, -1, 99)]),
    "psi": (special.psi, [*POSITIVE, *np.arange(-30.1, 0, 0.7)[:10]]),
    "tri_gamma": (lambda x: special.polygamma(1, x), [*POSITIVE, -0.3, -7.5]),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_keep_their_digits(name):
    (reference, points), x = SPECIAL[name], T.dvector()
    near_roots = 2e-14 if name in ("gammaln", "psi") else 0
    np.testing.assert_allclose(getattr(T, name)(x).eval({x: points}), reference(points), 2e-13, near_roots)


MATRIX = np.random.default_rng(0).normal(size=(3, 4))
DIFFERENTIABLE = {
    "cumprod of zeros": lambda x: (x - MATRIX * np.eye(3, 4)).cumprod(1),
    "repeat": lambda x: x.repeat(np.array([2, 0, 3]), 0),
    "permute": lambda x: T.permute_row_elements(x, [1, 2, 3, 0], inverse=True),
    "choose": lambda x: T.choose([2, 0, 1, 1], x),
    "diagonal": lambda x: x.diagonal(1),
    "singular values": lambda x: nlinalg.svd(x)[1],
    "expm": lambda x: slinalg.expm(x[:, :3]),
    "psi's slope": lambda x: T.grad(T.psi(x).sum(), x),
    "gammainc": lambda x: T.gammainc(2.5, abs(x)) + T.chi2sf(abs(x), 3),
    "rows": lambda x: T.inc_subtensor(T.set_subtensor(x[[1, 1, 0]], x * x)[[2, 2]], x[:2]),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_against_differences(name):
    x, direction = T.dmatrix(), np.random.default_rng(1).normal(size=(3, 4))
    y = DIFFERENTIABLE[name](x).flatten()
    cost = y.dot(T.cos(T.arange(y.size)))
    function = theano.function([x], [cost, T.grad(cost, x)])
    slope = (function(MATRIX + 1e-7 * direction)[0] - function(MATRIX - 1e-7 * direction)[0]) / 2e-7
    assert (function(MATRIX)[1] * direction).sum() == pytest.approx(slope, 1e-6)


def test_as_numpy_where_theano_differs():
    x = T.constant(MATRIX)
    pairs = [
        (T.isclose([np.inf, 1], [-np.inf, np.inf]), [False, False]),
        (T.stack(T.unravel_index([5, 7], (2, 3, 2), "F")), np.unravel_index([5, 7], (2, 3, 2), "F")),
        (x.compress([0, 1, 1], 0), MATRIX[1:]),
        (nlinalg.matrix_power(x[:, :3], 0), np.eye(3)),
        (nlinalg.matrix_power(x[:, :3], -2), np.linalg.matrix_power(MATRIX[:, :3], -2)),
        (slinalg.kron(x, x[0]), np.kron(MATRIX, MATRIX[0])),
        (T.topk(x, 2), np.sort(MATRIX)[:, :1:-1]),
        (x.norm(np.inf), abs(MATRIX).max()),
        (T.bincount(T.arange(0)), []),
        (T.roll(x[:0], 1, 0), MATRIX[:0]),
        (x[:, :0].cumprod(1), MATRIX[:, :0]),
        (extra_ops.searchsorted([1, 2, np.nan], [np.nan, 2, 3]), [2, 1, 2]),
    ]
    for found, (_, expected) in zip(theano.function([], [x for x, _ in pairs])(), pairs):
        np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda x: T.opt.Assert("not {positive}")(x, x.min() > 0), ProgramError, "not {positive}"),
        (lambda x: T.specify_shape(x, (2, 3)), ProgramError, "was said to have"),
        (lambda x: T.split(x, [1, 2], 2)[0], ProgramError, "do not add up"),
        (lambda x: T.choose([0, 2], x), IndexError, "the index 2"),
        (lambda x: nlinalg.det(x[:1]), ProgramError, "not square"),
        (lambda x: nlinalg.matrix_inverse(0 * x), np.linalg.LinAlgError, "Singular"),
        (lambda x: slinalg.cholesky(x), np.linalg.LinAlgError, "positive definite"),
        (lambda x: nlinalg.eig(x)[0], np.linalg.LinAlgError, "complex"),
        (lambda x: T.grad(nlinalg.qr(x)[0].sum(), x), ProgramError, "qr has no gradient"),
        (lambda x: T.cmatrix(), AttributeError, "complex numbers"),
        (lambda x: x.astype("float16"), TypeError, "float16"),
    ],
)
def test_refusals(build, kind, message):
    x = T.dmatrix()
    with pytest.raises(kind, match=message):
        build(x).eval({x: [[0, -1], [1, 0]]})


def test_every_method_builds():
    x = T.lmatrix()
    arguments = {"choose": [x], "fill": [1], "norm": [2], "repeat": [2]}
    for name in _MORE_METHODS - {"searchsorted", "get_scalar_constant_value"}:
        getattr(x, name)(*arguments.get(name, []))
    assert x[0].searchsorted(x).ndim == 2 and T.constant(3).get_scalar_constant_value() == 3


def test_the_paths_that_scripts_import_from():
    names = {}
    exec("from theano.tensor import *\nfrom theano.tensor.sort import argsort as by_path", names)
    assert {"tile", "fmatrix", "nlinalg", "extra_ops", "grad"} <= set(names) and names["by_path"] is T.argsort
    assert callable(T.sort) and callable(T.var) and callable(T.scalar) and T.basic.tile is T.tile
    assert importlib.import_module("theano.sandbox.linalg.ops").det is nlinalg.det
    assert theano.scalar.upcast("int32", "float32") == "float64" and theano.scalar.float32().dtype == "float32"
