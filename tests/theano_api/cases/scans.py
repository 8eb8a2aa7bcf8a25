from collections import OrderedDict

import numpy as np
import theano
import theano.ifelse
import theano.tensor as T
from _kit import floats, run

SERIES, STATE, WEIGHTS = floats(7, 3), floats(3), floats(3, 3)


def _cell(x, h, w):
    return T.tanh(x + T.dot(h, w))


def _recurrent(**options):
    return run(lambda x, h, w: theano.scan(_cell, x, h, [w], **options)[0], SERIES, STATE, WEIGHTS)


def plain():
    return _recurrent() + _recurrent(strict=True)


def backwards():
    return _recurrent(go_backwards=True) + _recurrent(go_backwards=True, n_steps=4)


def one_step():
    return _recurrent(n_steps=1)


def truncated():
    return _recurrent(truncate_gradient=3) + _recurrent(truncate_gradient=20) + _recurrent(truncate_gradient=7)


def steps_that_are_fed():
    def build(a, n):
        powers, _ = theano.scan(lambda p, a: p * a, outputs_info=T.ones_like(a), non_sequences=a, n_steps=n)
        return [powers, powers[-1], powers[-2]]

    return run(build, STATE, np.int32(5))


def only_the_last():
    return run(lambda x, h, w: theano.scan(_cell, x, h, w)[0][-1], SERIES, STATE, WEIGHTS)


def sequences_of_unequal_length():
    return run(
        lambda c, x: theano.scan(lambda c, n, x: c * x**n, [c, T.arange(1000)], None, x)[0], STATE, np.float64(1.5)
    )


def taps_of_sequences():
    def build(x):
        forms = [([-2, 0], False), ([1, 3], False), ([-1, 2], True), ([-3, -1], False)]
        return [
            theano.scan(lambda a, b: a - 2 * b * a, {"input": x, "taps": taps}, go_backwards=way)[0]
            for taps, way in forms
        ]

    return run(build, SERIES)


def taps_of_outputs():
    def build(x, first, h):
        def step(x, oldest, newest, other):
            return [T.tanh(x + oldest * newest), x.sum(), other + newest]

        both, _ = theano.scan(step, x, [{"initial": first, "taps": [-3, -1]}, None, h])
        late, _ = theano.scan(lambda y: y * y + 0.1, None, {"initial": first[:2], "taps": [-2]}, n_steps=5)
        return [*both, late, both[0][-1]]

    return run(build, SERIES, floats(3, 3), STATE)


def until():
    def build(x, limit, series):
        doubling, _ = theano.scan(lambda y: (y * 2, theano.scan_module.until(y * 2 > limit)), None, x, n_steps=1024)
        sums, _ = theano.scan(
            lambda a, s: (s + a**2, theano.scan_module.until(s.sum() > limit / 20)), series, T.zeros_like(series[0])
        )
        return [doubling, doubling[-1], theano.gradient.disconnected_grad(sums)]  # whose gradient fails in Theano

    return [each for limit in (45.0, 0.1, 500.0) for each in run(build, np.float64(1.5), np.float64(limit), SERIES)]


def updates_of_shared_variables():
    count, total = theano.shared(0), theano.shared(STATE)
    x = T.matrix()
    outputs, updates = theano.scan(
        lambda row: (total * row, OrderedDict([(count, count + 1), (total, total + row)])), x
    )
    f = theano.function([x], [outputs, updates[total] * 2, count], updates=updates)
    _, alone = theano.scan(lambda: {count: count * 2}, n_steps=3)
    found = [*f(SERIES), *f(SERIES[:2]), total.get_value()]
    theano.function([], [], updates=alone)()
    return [*found, count.get_value()]


def shared_variables_and_closures():
    w = theano.shared(WEIGHTS)

    def build(x, h):
        twice = w * 2
        states, _ = theano.scan(lambda x, h: _cell(x, h, twice) + T.dot(x, w), x, h)
        return [states, T.grad((states**2).sum(), w)]

    return run(build, SERIES, STATE, gradients=False)


def nested():
    def build(x, h, w):
        def outer(row, h):
            inner, _ = theano.scan(lambda value, h: _cell(value * row, h, w), row, h)
            return inner[-1], inner.mean(0)

        return theano.scan(outer, x, [h, None])[0]

    return run(build, SERIES, STATE, WEIGHTS)


def indexing_inside():
    def build(x, places):
        def step(at, place, marks):
            return T.set_subtensor(marks[place], x[at, place]), x[: at + 1].sum(0)

        return theano.scan(step, [T.arange(places.shape[0]), places], [T.zeros_like(x[0]), None])[0]

    return run(build, SERIES, np.array([2, 0, 1, 2]))


def integers():
    def build(x):
        counts, _ = theano.scan(
            lambda n, total: total + n, T.arange(5, dtype="int32"), np.int64(0) + T.zeros((), "int64")
        )
        return [counts, theano.scan(lambda row, n: n + (row > 0), x, T.zeros((3,), "int32"))[0]]

    return run(build, np.round(SERIES * 8), gradients=False)


def a_branch_inside():
    def build(x, h):
        return theano.scan(lambda row, h: theano.ifelse.ifelse(row[0] > 0, h * row, T.sin(h)), x, h)[0]

    return run(build, SERIES, STATE)


def clipped_gradients_inside():
    def step(x, h, w):
        return T.tanh(theano.gradient.grad_clip(x + T.dot(h, w), -0.7, 0.7))

    return run(lambda x, h, w: theano.scan(step, x, h, w)[0], SERIES, STATE, WEIGHTS)


def a_gradient_inside():
    def build(x, w):
        def descend(w):
            return w - 0.1 * T.grad((T.dot(x, w) ** 2).mean(), w)

        return theano.scan(descend, None, w, n_steps=3)[0]

    return run(build, SERIES, STATE)


def jacobians():
    def build(x, h, w):
        states, _ = theano.scan(_cell, x, h, w)
        return [theano.gradient.jacobian(states[-1], h), T.Rop(states, w, w * 2)]

    return run(build, SERIES[:4], STATE, WEIGHTS, gradients=False)


def special_cases():
    def build(x, h, w):
        folds = [f(_cell, x, h, w)[0] for f in (theano.reduce, theano.foldl, theano.foldr)]
        return [*folds, theano.map(T.dot, x, w)[0], *theano.map(lambda a: [a.sum(), a * 2], [x], go_backwards=True)[0]]

    return run(build, SERIES, STATE, WEIGHTS)


def windows_at_a_fed_position():
    def build(x, w):
        windows, _ = theano.scan(lambda t: T.dot(x[t : t + 3], w), T.arange(x.shape[0] - 2))
        counts, _ = theano.scan(T.arange, T.alloc(x.shape[1], 2))
        return [windows, counts]

    return run(build, SERIES, WEIGHTS)


def strict_is_about_shared_variables():
    def build(x, h, w):
        calls = theano.shared(1.0)
        return theano.scan(lambda x, h: (_cell(x, h, w) * calls, {calls: calls / 2}), x, h, strict=True)[0]

    return run(build, SERIES, STATE, WEIGHTS)


def an_unread_non_sequence_is_a_used_input():
    x, unread = T.dmatrices(2)
    doubled, _ = theano.scan(lambda row, unread: row * 2, x, non_sequences=unread)
    return [theano.function([x, unread], doubled)(SERIES, WEIGHTS)]
