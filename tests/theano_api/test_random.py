"""Random streams: their distributions and their states. The seeds are fixed, so no test fails by chance."""

import math
import pickle

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

from headrace.execution import interpreting

pytestmark = pytest.mark.usefixtures("compiled_if_thorough")
both = pytest.mark.parametrize("Streams", [RandomStreams, MRG_RandomStreams])
N = 20000
CHANCES = np.array([0.1, 0.0, 0.6, 0.3])


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def assert_uniform(values):
    """Kolmogorov and Smirnov's test, at the level 0.001."""
    assert np.abs(np.sort(values) - (np.arange(N) + 0.5) / N).max() < 1.95 / math.sqrt(N)


def assert_frequencies(counts, chances):
    total, chances = counts.sum(), np.asarray(chances)
    assert (np.abs(counts - total * chances) <= 4 * np.sqrt(total * chances * (1 - chances))).all()


@both
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_continuous_distributions(Streams, dtype):
    s = Streams(7)
    f = theano.function([], [s.uniform((N,), -1, 3, dtype=dtype), s.normal((N,), 2, 0.5, dtype=dtype)])
    (u, z), (later, _) = f(), f()
    assert_uniform((u + 1) / 4)
    assert_uniform(normal_cdf((z - 2) / 0.5))
    assert np.abs(np.corrcoef([u, z, later, np.roll(u, 1)]) - np.eye(4)).max() < 4 / math.sqrt(N)


def test_truncated_normal():
    z = MRG_RandomStreams(3).normal((N,), truncate=True).eval()
    assert_uniform((normal_cdf(z) - normal_cdf(-2)) / (1 - 2 * normal_cdf(-2)))
    assert MRG_RandomStreams(3).truncated_normal((N,), std=2).eval().std() == pytest.approx(2, rel=0.02)


@both
def test_bernoulli_and_multinomial(Streams):
    s, p = Streams(5), T.matrix()
    draws = [s.binomial(p.shape, p=p), s.multinomial(pvals=p), s.multinomial(n=3, pvals=p)]
    coins, one, three = theano.function([p], draws)(np.tile(CHANCES, (N, 1)))
    for hits, chance in zip(coins.sum(0), CHANCES):
        assert_frequencies(np.array([hits, N - hits]), [chance, 1 - chance])
    assert (one.sum(1) == 1).all() and (three.sum(1) == 3).all()
    assert_frequencies(one.sum(0), CHANCES)
    assert_frequencies(three.sum(0), CHANCES)


def test_discrete_distributions():
    s = RandomStreams(2)
    draws = [s.random_integers((N,), 0, 3), s.choice((N,), 4, p=CHANCES), s.binomial((N,), 2, 0.3)]
    draws += [s.poisson((N,), 0.5), s.permutation((N,), 3), s.shuffle_row_elements(np.tile([5, 6, 7], (N, 1)))]
    draws += [MRG_RandomStreams(1).choice(2, replace=False, p=np.tile(CHANCES, (N, 1)))]
    integers, chosen, binomial, poisson, orders, shuffled, pairs = theano.function([], draws)()
    assert_frequencies(np.bincount(integers), [0.25] * 4)
    assert_frequencies(np.bincount(chosen), CHANCES)
    assert_frequencies(np.bincount(binomial), [0.49, 0.42, 0.09])
    assert_frequencies(np.bincount(poisson.clip(0, 2)), [math.exp(-0.5), math.exp(-0.5) / 2, 1 - 1.5 * math.exp(-0.5)])
    for rows in orders, shuffled - 5:
        assert (np.sort(rows) == [0, 1, 2]).all()
        assert_frequencies(np.unique(rows, axis=0, return_counts=True)[1], [1 / 6] * 6)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert_frequencies(np.bincount(pairs[:, 0]), CHANCES)


@both
def test_states(Streams):
    s = Streams(234)
    u = s.uniform((3,))
    f, still = theano.function([], u), theano.function([], u, no_default_updates=True)
    first, second = f(), f()
    assert (first != second).all() and (still() == still()).all()
    assert not theano.function([], u + u - 2 * u)().any()
    s.seed(234)
    assert (f() == first).all()
    saved, twin = u.rng.get_value().get_state(), pickle.loads(pickle.dumps(f))
    assert (f() == second).all() and (twin() == second).all()
    state = u.rng.get_value(borrow=True)
    state.set_state(saved)
    u.rng.set_value(state, borrow=True)
    assert (theano.function([], u, updates=s.updates(), no_default_updates=True)() == second).all()

    other = Streams(9)
    v = other.uniform((3,))
    other.state_updates[0][0].set_value(s.state_updates[0][0].get_value())
    assert (v.eval() == f()).all()
    u.rng.get_value(borrow=True).seed(5)
    v.rng.get_value(borrow=True).seed(5)
    assert (v.eval() == f()).all()
    u.rng.set_value(np.random.RandomState(1))
    v.rng.set_value(np.random.RandomState(1))
    assert (v.eval() == f()).all()


@both
def test_each_step_of_a_scan_draws_anew_and_its_gradient_sees_the_same(Streams):
    s, w = Streams(1), theano.shared(np.ones(40))
    rows, updates = theano.scan(lambda w: w * s.binomial(w.shape, p=w / 2), non_sequences=w, n_steps=3, strict=True)
    f = theano.function([], [rows, T.grad(rows.sum(), w)], updates=updates)
    (masks, slope), (later, _) = f(), f()
    assert len(np.unique([*masks, *later], axis=0)) == 6
    assert (slope == masks.sum(0)).all()


def test_compiled_draws_are_those_of_the_interpreter():
    from headrace.execution.settings import interpret_everything

    s, p = RandomStreams(1), T.fmatrix()
    draws = [s.uniform(p.shape), s.normal(avg=p), s.binomial(p=p), s.multinomial(pvals=p), s.poisson(lam=p)]
    f, given = theano.function([p], draws, no_default_updates=True), np.full((9, 4), 0.25, "float32")
    with interpreting():
        expected = f(given)
        interpret_everything.set(False)
        for found, each in zip(f(given), expected):
            np.testing.assert_allclose(found, each, atol=1e-9)


@both
def test_a_normal_draw_passes_gradients_to_its_parameters(Streams):
    avg, std = T.vector(), T.scalar()
    z = Streams(1).normal(avg.shape, avg, std)
    value, by_avg, by_std = theano.function([avg, std], [z, *T.grad(z.sum(), [avg, std])])([1, 2], 3)
    assert by_avg.tolist() == [1, 1] and by_std == pytest.approx((value.sum() - 3) / 3)


@pytest.mark.parametrize(
    ("draw", "kind", "words"),
    [
        (lambda: RandomStreams().uniform((2,), low=T.matrix()), ValueError, "its parameters have 2"),
        (lambda: RandomStreams().uniform((-1,)), ValueError, "cannot have the size"),
        (lambda: RandomStreams().uniform(T.lvector()), ValueError, "give ndim"),
        (lambda: RandomStreams().binomial((2,), p=1.5), ValueError, "from 0 to 1"),
        (lambda: RandomStreams().choice((3,), 2, replace=False).eval(), ValueError, "cannot draw from choice"),
        (lambda: MRG_RandomStreams().uniform((0,)), ValueError, "must be positive"),
        (lambda: MRG_RandomStreams().binomial((2,), n=2), NotImplementedError, "n=1"),
        (lambda: MRG_RandomStreams().multinomial((2,), pvals=T.matrix()), ValueError, "no `size`"),
    ],
)
def test_refusals(draw, kind, words):
    with pytest.raises(kind, match=words):
        draw()
