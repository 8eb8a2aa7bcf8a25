"""The types and shapes of random draws."""

import numpy as np
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams


def _layouts(build):
    x, row = T.fmatrix(), T.frow()
    draws = build(x, row)
    values = theano.function([x, row], draws, on_unused_input="ignore")(
        np.full((2, 4), 0.25, "float32"), np.full((1, 4), 0.25, "float32")
    )
    return [np.zeros_like(each) for each in values] + [np.array(each.broadcastable, bool) for each in draws]


def streams():
    s = RandomStreams(1)
    return _layouts(
        lambda x, row: [
            s.uniform(),
            s.uniform((1, 3), dtype="float32"),
            s.uniform(low=row),
            s.uniform((3, -1), high=row),
            s.normal(x.shape),
            s.normal(avg=x, std=row),
            s.normal((x.shape[0], 1)),
            s.binomial((1, 2)),
            s.binomial(p=row, n=3, dtype="float32"),
            s.multinomial(),
            s.multinomial(pvals=x),
            s.multinomial((3, 2), n=5, pvals=x),
            s.random_integers((1, 2), 3, 9),
            s.choice((3,), 5),
            s.choice((), x[0], dtype="float32"),
            s.poisson((2, 1), 3.0),
            s.permutation(n=x.shape[1]),
            s.permutation((1, 2), 3),
            s.shuffle_row_elements(x),
            s.shuffle_row_elements(x[0]),
        ]
    )


def mrg_streams():
    s = MRG_RandomStreams(1)
    return _layouts(
        lambda x, row: [
            s.uniform((1, 3), nstreams=2),
            s.uniform(x.shape, high=row, dtype="float32", nstreams=2),
            s.normal((1, 4), avg=x, nstreams=2),
            s.normal(3, nstreams=2),
            s.truncated_normal((2, 1), nstreams=2),
            s.binomial(x.shape, p=x, dtype="float32", nstreams=2),
            s.binomial((1, 4), nstreams=2),
            s.multinomial(pvals=x, nstreams=2),
            s.multinomial(n=3, pvals=row, dtype="float32", nstreams=2),
            s.choice(2, replace=False, p=x, nstreams=2),
            s.multinomial_wo_replacement(n=3, pvals=x, nstreams=2),
        ]
    )
