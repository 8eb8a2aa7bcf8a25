"""The models that most Theano scripts descend from. Each gives its costs, its last gradients and its weights.

Record with THEANO_FLAGS=cxx=,optimizer=None, or Theano needs a BLAS.
"""

import numpy as np
import theano
import theano.tensor as T
from _kit import floats
from theano.tensor.nnet import conv2d, sigmoid, softmax
from theano.tensor.signal.pool import pool_2d

BATCH = 3


def _weights(*shapes):
    return [theano.shared(floats(*shape, seed=seed) / 2, borrow=True) for seed, shape in enumerate(shapes)]


def _trained(cost, params, inputs, batches, givens=None, **options):
    slopes = T.grad(cost, params, **options)
    updates = [(param, param - 0.1 * slope) for param, slope in zip(params, slopes)]
    step = theano.function(inputs, [cost, *slopes], updates=updates, givens=givens)
    results = [step(*batch) for batch in batches]
    return [np.array([each[0] for each in results]), *results[-1][1:], *(param.get_value() for param in params)]


def _classified(logits_of, features, params, decay=0):
    """The last batch is short."""
    index, x, y = T.lscalar(), T.matrix("x"), T.ivector("y")
    images, labels = theano.shared(floats(8, features)), T.cast(theano.shared(np.arange(8.0) % 3), "int32")
    rows = slice(index * BATCH, (index + 1) * BATCH)
    givens, probabilities = {x: images[rows], y: labels[rows]}, softmax(logits_of(x))
    cost = -T.mean(T.log(probabilities)[T.arange(y.shape[0]), y]) + decay
    errors = theano.function([index], T.mean(T.neq(T.argmax(probabilities, axis=1), y)), givens=givens)
    return [*_trained(cost, params, [index], [[0], [1], [2], [0]], givens), errors(1)]


def logistic_regression():
    w, b = params = _weights((5, 3), (3,))
    return _classified(lambda x: T.dot(x, w) + b, 5, params)


def multilayer_perceptron():
    w, b, v, c = params = _weights((5, 4), (4,), (4, 3), (3,))
    decay = 0.01 * (abs(w).sum() + abs(v).sum()) + 0.001 * ((w**2).sum() + (v**2).sum())
    return _classified(lambda x: T.dot(T.tanh(T.dot(x, w) + b), v) + c, 5, params, decay)


def lenet():
    params = _weights((2, 1, 3, 3), (2,), (3, 2, 2, 2), (3,), (12, 3))

    def logits_of(x):
        x = x.reshape((-1, 1, 12, 12))
        for filters, bias in (params[:2], params[2:4]):
            x = T.tanh(pool_2d(conv2d(x, filters), (2, 2), ignore_border=True) + bias.dimshuffle("x", 0, "x", "x"))
        return T.dot(x.flatten(2), params[4])

    return _classified(logits_of, 144, params)


def denoising_autoencoder():
    w, b, c = params = _weights((6, 4), (4,), (6,))
    x, noise = T.matrices("x", "noise")
    z = sigmoid(T.dot(sigmoid(T.dot(x * (noise > 0.3), w) + b), w.T) + c)
    cost = T.mean(-T.sum(x * T.log(z) + (1 - x) * T.log(1 - z), axis=1))
    batches = [[floats(BATCH, 6, low=0, seed=seed), floats(BATCH, 6, low=0, seed=9 - seed)] for seed in range(3)]
    return _trained(cost, params, [x, noise], batches)


def restricted_boltzmann_machine():
    w, b, c = params = _weights((6, 4), (4,), (6,))
    x, for_hidden, for_visible = T.matrix(), T.tensor3(), T.tensor3()

    def gibbs(hidden_noise, visible_noise, visible):
        hidden = T.cast(hidden_noise < sigmoid(T.dot(visible, w) + b), "float64")
        mean = sigmoid(T.dot(hidden, w.T) + c)
        return mean, T.cast(visible_noise < mean, "float64")

    def free_energy(visible):
        return T.mean(-T.dot(visible, c) - T.sum(T.log(1 + T.exp(T.dot(visible, w) + b)), axis=1))

    (_, samples), _ = theano.scan(gibbs, [for_hidden, for_visible], [None, x])
    end = samples[-1]
    batches = [
        [np.round(floats(BATCH, 6, low=0, seed=seed)), *(floats(4, BATCH, n, low=0, seed=seed) for n in (4, 6))]
        for seed in range(3)
    ]
    cost = free_energy(x) - free_energy(end)
    return _trained(cost, params, [x, for_hidden, for_visible], batches, consider_constant=[end])


def _adadelta(inputs, cost, params):
    """In two functions: one keeps the gradients, and the other applies them."""
    kept, squares, moves = ([theano.shared(param.get_value() * 0) for param in params] for _ in range(3))
    slopes = T.grad(cost, params)
    measured = [*zip(kept, slopes), *((old, 0.95 * old + 0.05 * new**2) for old, new in zip(squares, slopes))]
    steps = [-T.sqrt(move + 1e-6) / T.sqrt(square + 1e-6) * slope for slope, square, move in zip(kept, squares, moves)]
    applied = [(old, 0.95 * old + 0.05 * new**2) for old, new in zip(moves, steps)]
    applied += [(param, param + step) for param, step in zip(params, steps)]
    return theano.function(inputs, cost, updates=measured), theano.function([], [], updates=applied), kept


def masked_lstm():
    table, w, u, b, v = params = _weights((7, 2), (2, 8), (2, 8), (8,), (2, 2))
    words, mask, y = T.lmatrix(), T.matrix(), T.lvector()

    def step(present, projected, h, c):
        gates, present = T.dot(h, u) + projected, present[:, None]
        i, f, o, new = (gates[:, at * 2 : (at + 1) * 2] for at in range(4))
        c = present * (sigmoid(f) * c + sigmoid(i) * T.tanh(new)) + (1.0 - present) * c
        return present * sigmoid(o) * T.tanh(c) + (1.0 - present) * h, c

    steps, count = words.shape[0], words.shape[1]
    embedded, start = table[words.flatten()].reshape([steps, count, 2]), T.alloc(np.float64(0), count, 2)
    (h, _), _ = theano.scan(step, [mask, T.dot(embedded, w) + b], [start, start], n_steps=steps)
    probabilities = softmax(T.dot((h * mask[:, :, None]).sum(axis=0) / mask.sum(axis=0)[:, None], v))
    measure, move, slopes = _adadelta([words, mask, y], -T.log(probabilities[T.arange(count), y] + 1e-8).mean(), params)
    costs = []
    for length in (5, 4, 6):
        present = (np.arange(length)[:, None] < [length, 2, 3]).astype("float64")
        costs.append(measure(np.arange(length * BATCH).reshape(length, BATCH) % 7, present, [0, 1, 1]))
        move()
    return [np.array(costs), *(each.get_value() for each in slopes + params)]
