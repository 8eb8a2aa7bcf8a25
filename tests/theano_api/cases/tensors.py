import numpy as np
import theano.tensor as T
from _kit import floats, run

CUBE = floats(3, 4, 5)


def reductions():
    def build(x):
        axes = [None, 0, -1, (0, 2), []]
        return [f(x, axis) for f in (T.sum, T.mean, T.prod, T.var) for axis in axes] + [x.std(1), x.var(0, ddof=1)]

    return run(build, CUBE)


def extremes():
    def build(x):
        found = [
            f(x, axis, keepdims=keep)
            for f in (T.max, T.min, T.argmax, T.argmin)
            for axis, keep in [(None, 0), (1, 1), ([0, 2], 0)]
        ]
        return [*found, *T.max_and_argmax(x, 2), (x > 0).any(0), (x > -1).all()]

    return run(build, np.round(CUBE * 2))


def reductions_of_integers():
    return run(
        lambda x: [x.sum(), x.mean(0), x.sum(dtype="int8"), x.prod(1), x.astype("uint8").sum(), x.var()],
        np.full((2, 3), 100, "int8"),
    )


def shapes():
    def build(x, n):
        made = [
            x.shape,
            x.size,
            x.reshape((-1, 5)),
            x.reshape((x.shape[1], 1, -1)),
            x.reshape((n, -1)),
            x.reshape(x.shape[::-1], 3),
        ]
        made += [x.flatten(), x.flatten(2), x.T, x.dimshuffle(2, "x", 0, 1), x.transpose(1, 0, 2), x.swapaxes(0, 1)]
        return [
            *made,
            T.shape_padright(x, 2),
            T.shape_padaxis(x, 1).squeeze(),
            x.reshape((n - 7, 3, 2)),
            x.shape[0] * x.shape[-1],
        ]

    return run(build, CUBE, np.int32(6))


def joining():
    def build(a, b):
        joined = [T.concatenate([a, b]), T.concatenate([a, a * 2, np.ones((2, 1), "float32")], 1), T.stack([a, a], 2)]
        return [*joined, T.stack([a.sum(), 2, b[0, 0]]), T.as_tensor_variable([a[0, 0], 1]), T.join(-1, a, a)]

    return run(build, floats(2, 3), floats(4, 3))


def creation():
    def build(x, n):
        made = [
            T.zeros((n, 2)),
            T.ones((1, n), "int32"),
            T.alloc(x, n, 3),
            T.alloc(0.0, x.shape[0], 1),
            T.zeros(x.shape),
        ]
        made += [
            T.arange(n),
            T.arange(2, n * 3, 2),
            T.arange(n, 0, -3),
            T.arange(0, 1, 0.3),
            T.arange(n, 2),
            T.arange(n, dtype="float32"),
        ]
        return [*made, T.eye(n), T.eye(2, n, 1), T.tri(n, 3, -1)]

    return run(build, floats(3), np.int64(4))


def products():
    def build(v, m, c):
        made = [
            T.dot(v, v),
            T.dot(m, v),
            T.dot(m[:, 0], m),
            m.dot(m.T),
            T.dot(c, v),
            T.dot(c, m.T),
            T.dot(m.T, c),
            T.dot(2, m),
        ]
        made += [T.outer(v, m), T.tensordot(c, m), T.tensordot(c, m, [[1], [0]]), T.tensordot(v, v, 0)]
        batched = [
            T.batched_dot(c, c.swapaxes(1, 2)),
            T.batched_dot(c, c[:, 0]),
            T.batched_dot(m, m),
            T.batched_tensordot(c, c, 2),
        ]
        return made + batched

    return run(build, floats(5), floats(4, 5), CUBE)


def products_of_integers():
    return run(
        lambda a, x: [T.dot(a, a.T), T.dot(a, x)],
        np.arange(6, dtype="int32").reshape(2, 3),
        floats(3, dtype="float32"),
        gradients=False,
    )


def basic_indexing():
    def build(x):
        return [
            x[1],
            x[-1, 2],
            x[:, 1:3],
            x[::-1, ::2, -2:],
            x[..., 0],
            x[None, :, None, :, :],
            x[5:],
            x[:, 3:0:-2],
            x[-9:9],
            x[1, 2, 3],
        ]

    return run(build, CUBE)


def indexing_by_what_is_fed():
    def build(x, i, j):
        return [
            x[i],
            x[:, j],
            x[i:j],
            x[:, i * 2 : (i + 1) * 2],
            x[:, j::-1],
            x[..., j:i:-2],
            x[:, :, ::j],
            x[i, :, j],
            x[j:],
        ]

    return run(build, CUBE, np.int32(1), np.int64(-2)) + run(build, CUBE, np.int32(-3), np.int64(3))


def advanced_indexing():
    def build(x, i, m):
        made = [
            x[i],
            x[m],
            x[:, i],
            x[i, i],
            x[i, :, i],
            x[:, m, 1],
            x[0, :, i],
            x[i[:, None], i],
            x[[0, 2], 1:3, [-1, 0]],
        ]
        return [
            *made,
            x[1:, i, None],
            x.take(i, 2),
            x.take(m),
            T.take(x, i * 7, 0, "clip"),
            T.take(x, i * 7, 1, "wrap"),
        ]

    return run(build, CUBE, np.array([2, -1, 0, 2]), np.array([[0, 1], [1, 1]], "int32"))


def masks():
    return run(
        lambda x: [
            x[x > 0],
            x[x[:, 0, 0] > -0.5],
            x[(x > 0).nonzero()],
            T.flatnonzero(x > 0.5),
            T.nonzero(x > 0.8, True),
        ],
        CUBE,
    )


def changing_slices():
    def build(x, y, i):
        parts = [x[1], x[i, 1:3], x[::-2, 1], x[:, i:]]
        return [f(part, y) for f in (T.set_subtensor, T.inc_subtensor) for part in parts] + [
            T.set_subtensor(x[0, 0, 0], 7)
        ]

    return run(build, CUBE, floats(5), np.int32(2))


def changing_by_indices():
    def build(x, y, i):
        added = [T.inc_subtensor(part, y) for part in (x[i, 0], x[i, i])]
        return [
            *added,
            T.set_subtensor(x[i[:2], 1], y[:2]),
            T.inc_subtensor(x[i], 1),
            T.inc_subtensor(x[:, i], x[:, :3]),
            T.set_subtensor(x[(x > 0).nonzero()], 0),
        ]

    return run(build, CUBE, floats(3, 5), np.array([2, 0, 2]))


def the_last_of_repeated_indices_wins():
    def build(x, i):
        return [T.set_subtensor(x[i], T.arange(3)), T.set_subtensor(T.zeros((3, 3), "int32")[T.arange(3), i], 1)]

    return run(build, np.arange(4) + 10, np.array([2, 0, 2]))
