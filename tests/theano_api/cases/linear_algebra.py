import numpy as np
import theano.tensor as T
from _kit import floats, run
from theano.sandbox.linalg import matrix_inverse
from theano.tensor import fft, nlinalg, slinalg

SQUARE, TALL = floats(3, 3) + 2 * np.eye(3), floats(4, 3)
POSITIVE = TALL.T.dot(TALL) + np.eye(3)


def inverses():
    def build(x, y):
        made = [matrix_inverse(x), nlinalg.det(x), nlinalg.pinv(y), nlinalg.pinv(y.T), T.grad(nlinalg.det(x), x)]
        return [*made, nlinalg.matrix_power(x, 5), nlinalg.matrix_dot(y, x, y.T)]

    return run(build, SQUARE, TALL) + run(matrix_inverse, SQUARE.astype("float32"))


def symmetric_eigenvalues():
    def build(x):
        return [abs(each) for side in "LU" for each in nlinalg.eigh(x, side)]

    return run(build, SQUARE)


def generalized_eigenvalues():
    return run(lambda a, b: [slinalg.eigvalsh(a, b), slinalg.eigvalsh(a, b, False)], SQUARE, POSITIVE)


def factors():
    def build(x, y):
        made = [*nlinalg.eig(x), *nlinalg.svd(y, 0), nlinalg.svd(y.T, compute_uv=0), *nlinalg.svd(y)]
        return [abs(each) for each in [*made, *nlinalg.qr(y), *nlinalg.qr(y, "complete"), nlinalg.qr(y.T, "r")]]

    return run(build, POSITIVE, TALL, gradients=False)


def cholesky():
    found = run(lambda x: [slinalg.cholesky(x), slinalg.Cholesky(lower=False)(x)], POSITIVE + np.tril(SQUARE) / 9)
    return found + run(slinalg.Cholesky(on_error="nan"), -POSITIVE, gradients=False)


def solutions():
    def build(a, b):
        solvers = slinalg.solve, slinalg.solve_lower_triangular, slinalg.solve_upper_triangular
        return [solve(a, each) for solve in solvers for each in (b, b[:, 0])]

    return run(build, SQUARE, TALL.T)


def products_and_exponentials():
    return run(lambda x, y: [slinalg.kron(x, y), slinalg.expm(x)], POSITIVE / 3, TALL)


def norms():
    def build(x):
        vectors = [nlinalg.norm(x[0], order) for order in (None, "inf", "-inf", 0, 1, 3)]
        return vectors + [nlinalg.norm(x, order) for order in (None, "fro", "inf", "-inf", 1, -1)]

    return run(build, TALL)


def of_tensors():
    def build(a, b):
        return [nlinalg.tensorinv(a), nlinalg.tensorsolve(a, b), nlinalg.tensorsolve(a, b, (0,))]

    return run(build, floats(2, 2, 2, 2), floats(2, 2), gradients=False)


def fourier_transforms():
    def build(x, y):
        made = [fft.rfft(x), fft.rfft(x[:, 0, 1:], "ortho"), fft.irfft(y), fft.irfft(y, "ortho", is_odd=True)]
        return [*made, fft.irfft(fft.rfft(x), "no_norm")]

    return run(build, floats(2, 3, 4), floats(2, 3, 2))
