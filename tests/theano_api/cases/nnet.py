"""Activations, losses and batch normalisation."""

import numpy as np
import theano.tensor as T
from _kit import floats, run
from theano.tensor import nnet
from theano.tensor.nnet import bn
from theano.tensor.nnet.nnet import selu, softsign

CORNERS = np.array([-7, -4, -2.5, -0.3, 0, 0.7, 2.5, 3.5, 9])
LABELS = np.array([2, 0, 3], "int32")


def _activations(x):
    leaky = [nnet.relu(x, 0.1), nnet.relu(x, x[0])]
    return [nnet.relu(x), *leaky, nnet.elu(x), nnet.elu(x, 0.5), selu(x), softsign(x), nnet.hard_sigmoid(x)]


def activations():
    return run(_activations, CORNERS) + run(_activations, CORNERS.astype("float32"), gradients=False)


def ultra_fast_sigmoid():
    return run(nnet.ultra_fast_sigmoid, CORNERS, gradients=False)


def binary_losses():
    def build(x, t):
        return [nnet.binary_crossentropy(nnet.sigmoid(x), t), nnet.sigmoid_binary_crossentropy(x, t)]

    return run(build, np.array([-900, -2, 0, 3, 900.0]), np.array([1, 0.3, 0.2, 1, 0]))


def categorical_losses():
    soft = run(nnet.categorical_crossentropy, floats(2, 3, 4, low=0.1), floats(2, 3, 4, low=0, seed=1))
    return soft + run(nnet.categorical_crossentropy, floats(3, 4, low=0.1), LABELS)


def large_logits():
    return run(lambda x, y: nnet.categorical_crossentropy(nnet.softmax(x), y), floats(3, 4) * 300, LABELS)


def fused_losses():
    arrays = floats(3, 4), floats(4), LABELS
    found = run(lambda x, b, y: nnet.crossentropy_softmax_1hot_with_bias(x, b, y)[0], *arrays)
    found += run(nnet.crossentropy_softmax_argmax_1hot_with_bias, *arrays, gradients=False)
    return found + run(nnet.crossentropy_softmax_max_and_argmax_1hot, arrays[0], LABELS, gradients=False)


def hierarchical_softmax():
    arrays = floats(3, 4), floats(4, 2), floats(2), floats(2, 4, 3), floats(2, 3)
    whole = run(lambda x, *weights: nnet.h_softmax(x, 3, 5, 2, 3, *weights), *arrays)
    return whole + run(lambda x, *more: nnet.h_softmax(x, 3, 5, 2, 3, *more), *arrays, LABELS)


def confusion_matrix():
    return run(nnet.confusion_matrix, np.array([5, 0, 5, 2, 2]), np.array([5, 2, 5, 7, 2]))


def batch_normalization():
    vectors = [floats(3, low=0.5, seed=seed) for seed in range(4)]

    def train(x, gamma, beta):
        return bn.batch_normalization_train(x, gamma, beta, "spatial", 1e-3, 0.25, *map(T.constant, vectors[2:]))

    found = run(train, floats(2, 3, 4), *vectors[:2], gradients=False)
    found += run(lambda *given: train(*given)[0], floats(2, 3, 4), *vectors[:2])
    found += run(lambda *given: bn.batch_normalization_train(*given)[0], floats(4, 3), floats(1, 3), floats(1, 3))[:2]
    found += run(lambda *given: bn.batch_normalization_test(*given, axes=(0, 2)), floats(2, 3, 4), *vectors)
    return found + run(lambda *given: bn.batch_normalization(*given, mode="high_mem"), floats(2, 3), *vectors)
