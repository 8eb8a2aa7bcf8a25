import numpy as np
import theano
import theano.tensor as T
from _kit import floats, run

CORNERS = np.array([-2.5, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5])


def everywhere():
    names = "neg abs_ sqr exp exp2 expm1 sin cos tan arctan sinh cosh tanh arcsinh erf deg2rad rad2deg"
    return run(lambda x: [getattr(T, name)(x) for name in names.split()], floats(11, low=-3, high=3))


def within_a_range():
    names = "inv sqrt log log2 log10 log1p arcsin arccos arctanh"
    x = floats(3, 4, low=0.05, high=0.95)
    return run(lambda x: [getattr(T, name)(x) for name in names.split()] + [T.arccosh(x + 1)], x)


def near_zero():
    return run(
        lambda x: [f(x) / x for f in (T.expm1, T.log1p, T.sinh, T.arcsinh, T.arctanh)],
        np.array([1e-12, -1e-9]),
        gradients=False,
    )


def corners():
    def build(x):
        rounded = [T.floor(x), T.ceil(x), T.trunc(x), T.round(x, "half_to_even"), T.round(x, "half_away_from_zero")]
        return [
            *rounded,
            T.sgn(x),
            abs(x),
            T.maximum(x, 0),
            T.minimum(0.5, x),
            T.maximum(1, x),
            x.clip(-1, 1),
            T.iround(x),
        ]

    return run(build, CORNERS)


def two_operands():
    def build(a, b):
        return [
            a + b,
            a - b,
            a * b,
            a / b,
            a // b,
            a % b,
            abs(a) ** b,
            T.arctan2(a, b),
            T.switch(a > b, a, 2 * b),
            T.add(a, b, a),
        ]

    return run(build, floats(3, 5, low=-3, high=3), floats(5, low=-2, high=2))


def powers():
    return run(lambda x: [x**2, x**3, x**-2, x**0, x**0.5, x**-0.75, 2**x, x**20], floats(6, low=0.5, high=2))


def integers():
    def build(a, b):
        return [
            a + b,
            a // b,
            a % b,
            a / b,
            a**2,
            b ** abs(a),
            -a,
            abs(a),
            a & b,
            a | b,
            a ^ b,
            ~a,
            T.sgn(a),
            T.exp(a),
            T.floor(a),
        ]

    return run(build, np.array([-7, 7, -6, 0, 5], "int32"), np.array([2, -2, -3, 4, 5], "int8"))


def comparisons():
    def build(a, b):
        tests = [a < b, a <= b, a > b, a >= b, T.eq(a, b), T.neq(a, b), T.isnan(a), T.isinf(b)]
        return [*tests, (a < b) | T.isnan(a), ~(a < b), (a < b) * 2.5, 1 - (a < b), (a < b) * (b > 0), (a < b).sum()]

    return run(build, np.array([0, 1, np.nan, 2.0]), np.array([0, 2, 1, -np.inf]), gradients=False)


def dtypes_of_results():
    names = ["bool", "int8", "uint8", "int16", "int32", "int64", "float32", "float64"]
    found = []
    for x in (T.vector(dtype=name) for name in names):
        made = [x + 1, x + 300, x * 0.5, x * 0.1, x / 2, T.sqrt(x), x.sum(), x.mean(), x.max(), x.prod(), x**2]
        made += [x + np.float64(2), x + np.int64(2), x * np.ones(2), x + x.shape[0], T.switch(x, 1, 0.5), T.dot(x, x)]
        found += [each.dtype for each in made + [x + T.vector(dtype=other) for other in names]]
    return [np.array(found)]


def dtypes_with_float32():
    theano.config.floatX = "float32"
    try:
        x, i = T.matrix(), T.ivector()
        made = [
            x,
            x * 0.1,
            x * np.float64(0.1),
            i / 2,
            i * 0.1,
            x.mean(),
            i.mean(),
            T.zeros((2,)),
            T.eye(2),
            T.arange(0.5, 2),
        ]
        return [
            np.array([each.dtype for each in made]),
            *run(lambda x: T.tanh(x * 0.1).mean(0), floats(3, 2, dtype="float32")),
        ]
    finally:
        theano.config.floatX = "float64"


def numpy_on_the_left():
    return run(
        lambda x: [np.arange(3.0) * x, np.float32(2) - x, np.exp(x), np.sqrt(x + 2), np.arange(3.0) < x], floats(3)
    )


def broadcasting_patterns():
    def build(m, v):
        row, column = v.dimshuffle("x", 0), v.dimshuffle(0, "x")
        return [m + row, column * row, T.ones_like(row), T.fill(m, v), T.zeros_like(m, "int8"), m * np.ones((1, 3))]

    return run(build, floats(2, 3), floats(3))


def formulas_that_would_overflow():
    def build(x):
        p, s = T.nnet.softmax(x), T.nnet.sigmoid(x)
        logs = [
            T.log(p),
            T.log(p[T.arange(2), [0, 1]]),
            T.log(s),
            T.log(1 - s),
            T.log(1 + T.exp(x)),
            T.log(T.exp(x).sum(1)),
        ]
        return logs[:1] + logs[2:5] + [1 / (1 + T.exp(-x)), T.nnet.softplus(x)]

    return run(build, np.array([[-800.0, 0.5, 800], [1, 2, 3]]))
