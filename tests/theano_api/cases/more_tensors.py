import numpy as np
import theano.tensor as T
from _kit import floats, run
from theano.tensor import extra_ops, opt
from theano.tensor.xlogx import xlogx, xlogy0

MATRIX, CUBE = floats(3, 4), floats(2, 3, 4)


def tiles():
    def build(x, n, counts):
        made = [T.tile(x, 2), T.tile(x, (n, 1)), T.tile(x, (2, 1, n)), T.tile(x, counts, 3), T.tile(x[0], n, ndim=2)]
        return [*made, T.tile(x[:1], (1, 2)), T.tile(x, (0, 2))]

    return run(build, MATRIX, 2, [2, 1])


def repeats():
    def build(x, n):
        return [
            T.repeat(x[0], 2),
            x.repeat(n, 0),
            x.repeat(3, axis=-1),
            T.repeat(x[:, None, :], n, axis=1),
            x.repeat(0, 1),
        ]

    return run(build, MATRIX, 2) + run(lambda x: x.repeat(np.array([2, 0, 3]), 0), MATRIX, gradients=False)


def rolls_and_splits():
    def build(x, n):
        rolls = [T.roll(x, 1), T.roll(x, n, 1), T.roll(x, -7, axis=-2)]
        return rolls + T.split(x, [1, n, 1], 3, axis=1) + T.split(x, [0, 3], 2)

    return run(build, MATRIX, 2)


def stacks():
    def build(x, a):
        return [T.stacklists([[a, 2 * a], [a, a]]), T.horizontal_stack(x, x), T.vertical_stack(x, -x, x)]

    return run(build, MATRIX, 0.5)


def diagonals():
    def build(x):
        made = [T.diag(x), T.diag(x[0]), T.diag(x[0], 1), T.diag(x[0], -2), x.trace()]
        made += [T.tril(x), T.triu(x), T.tril(x, -1), T.triu(x, 2)]
        return [*made, T.fill_diagonal(x, x[0, 1]), T.fill_diagonal_offset(x, x[2, 0], 2)]

    return run(build, MATRIX) + run(
        lambda x: [x.diagonal(1, 2, 0), x.diagonal(9), x[0].diagonal(-1)], CUBE, gradients=False
    )


def measures():
    def build(x, y):
        made = [x.norm(2), x.norm(1, axis=0), x.norm(3, 1, keepdims=True), x.ptp(), T.ptp(x, 1)]
        made += [T.smallest(x, y), T.largest(x, y), T.largest(x, y, -x), T.smallest(x, y, -x)]
        return [*made, T.cov(x), T.cov(x, y, bias=True), T.cov(x, ddof=0)]

    return run(build, MATRIX, floats(3, 4, seed=1)) + run(lambda x: x.norm(2), MATRIX.astype("float32"))


def closeness():
    a, b = [1, 1, np.nan, np.inf, 0], [1 + 1e-6, 1.1, np.nan, np.inf, 1e-9]
    return run(lambda a, b: [T.isclose(a, b), T.isclose(a, b, 0.2, equal_nan=True), T.allclose(a, b)], a, b)


def choices():
    def build(x, i):
        made = [T.choose(i, x), T.choose(i + 2, x, mode="wrap"), T.choose(i - 1, x, mode="clip"), i.choose(x[:, 0])]
        return [*made, T.choose(i % 2, [x[0], x[1]]), extra_ops.compress(i, x, 1), extra_ops.compress(i, x)]

    return run(build, MATRIX, [2, 0, 1, 1], gradients=False)


def sorting():
    def build(x):
        return [T.sort(x), x.sort(0), T.sort(x, None), T.argsort(x), x.argsort(1), T.argsort(x, None)]

    return run(build, CUBE)


def top_few():
    def build(x, k):
        values = [T.topk(x, kth, axis, sorted=False).sort(axis) for kth, axis in [(2, -1), (k, 1), (-2, 2)]]
        return [*values, T.argtopk(x, -k, sorted=False, idx_dtype="int32").sort()]

    return run(build, CUBE, 2)


def grids():
    return run(lambda n: T.mgrid[0:n, 1:6:2] + T.ogrid[:n, 0:1:0.25], 3, gradients=False)


def permutations():
    def build(x, p):
        made = [T.permute_row_elements(x, p[0]), T.permute_row_elements(x, p, 1), T.permute_row_elements(x[0], p)]
        return [*made, T.inverse_permutation(p), T.inverse_permutation(p[1])]

    return run(build, MATRIX, [[1, 2, 3, 0], [3, 1, 0, 2], [0, 1, 2, 3]], gradients=False)


def running_totals():
    def build(x):
        made = [x.cumsum(), T.cumsum(x, 0), x.cumsum(-1), x.cumprod(), T.cumprod(x, 1)]
        return [*made, T.grad(x.cumprod(2).sum(), x), extra_ops.diff(x[0, 0]), extra_ops.diff(x[1, 0], 2)]

    return run(build, CUBE) + run(lambda x: [x.cumsum(), x.cumprod(0), extra_ops.diff(x, 1, 0)], [[1, -2], [3, 4]])


def counting():
    def build(i, w):
        made = [T.bincount(i), T.bincount(i, w), T.bincount(i, minlength=7, assert_nonneg=True), T.bartlett(i[0])]
        return [*made, extra_ops.to_one_hot(i, 5), extra_ops.to_one_hot(i, i[0] + 1, "int8"), T.ceil_intdiv(i, 3)]

    return run(build, np.array([4, 0, 1, 4], "int32"), floats(4))


def searching():
    def build(x, v):
        order = x.argsort()
        made = [x[order].searchsorted(v), extra_ops.searchsorted(x, v, "right", order)]
        return [*made, extra_ops.Unique()(v), *extra_ops.Unique(True, True, True)(x), extra_ops.Unique(axis=0)(v)]

    return run(build, [3.0, 1, 3, 2, 1], [[3, 0], [1, 9], [3, 0]], gradients=False)


def flat_indices():
    def build(i):
        made = [*T.unravel_index(i, (3, 4)), *T.unravel_index(i, (2, 3, 2))]
        modes = [T.ravel_multi_index((i, i - 2), (3, 4), mode) for mode in ("wrap", "clip")]
        return [*made, *modes, T.ravel_multi_index(made[:2], (3, 4), order="F")]

    return run(build, [0, 5, 11])


def small_operations():
    def build(x, n):
        made = [opt.Assert("{}")(x, n > 0), opt.MakeVector("float64")(x[0, 0], x[1, 1]), opt.make_vector(n, 3)]
        made += [T.specify_shape(x, (3, n)), T.DimShuffle([False, False], [1, "x", 0])(x), x.fill(2.5)]
        return [*made, T.Rebroadcast((0, True))(x[:1]), extra_ops.cpu_contiguous(x), xlogx(abs(x)), xlogy0(x, abs(x))]

    return run(build, MATRIX, 4)


def error_functions():
    def build(x):
        return [T.erfc(4 * x), T.erfcx(4 * x), T.erfinv(x), T.erfcinv(x + 1)]

    return run(build, MATRIX) + run(build, MATRIX.astype("float32"))


def gamma_functions():
    found = run(lambda x: [T.gamma(x), T.gammaln(x), T.psi(x)], floats(12, low=-3, high=6))
    return found + run(lambda x: [T.tri_gamma(x), T.gammaln(x)], [1, 2, 30], gradients=False)


def bessel_functions():
    def of_two(k, x):
        return [f(k, x) for f in (T.gammainc, T.gammaincc, T.gammal, T.gammau, T.chi2sf)]

    found = run(lambda x: [T.j0(x), T.j1(x), T.i0(x), T.i1(x), T.jv(2, x), T.iv(3, x)], 3 * MATRIX)
    return found + run(of_two, [0.5, 3], [2.0, 1], gradients=False)
