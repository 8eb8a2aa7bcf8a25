"""Trains Lasagne's layers for a few steps, and saves the costs and weights: `with_lasagne.py MODEL OUTPUT.npz`.

It runs on Python 3.7 with Theano 1.0.5 too, which is how `recorded/MODEL.npz` was recorded.
"""

import sys

import numpy as np
import theano
import theano.tensor as T
from theano.tensor import signal

if not hasattr(signal, "downsample"):  # Theano renamed it after Lasagne 0.1
    from theano.tensor.signal import pool

    signal.downsample, pool.max_pool_2d = pool, pool.pool_2d

from lasagne import layers, nonlinearities, objectives, updates

np.random.seed(0)


def mlp():
    source = layers.InputLayer((None, 6))
    hidden = layers.DenseLayer(layers.DenseLayer(source, 5), 4, nonlinearity=nonlinearities.leaky_rectify)
    return hidden, {source: np.random.randn(4, 6)}, updates.nesterov_momentum


def convolutional():
    source = layers.InputLayer((None, 2, 8, 8))
    net = layers.MaxPool2DLayer(layers.Conv2DLayer(source, 3, 3, pad="same"), 2)
    net = layers.Pool2DLayer(layers.Conv2DLayer(net, 2, 2), 2, mode="average_exc_pad")
    return layers.DropoutLayer(net, 0.2), {source: np.random.randn(4, 2, 8, 8)}, updates.adam


def recurrent():
    source, mask = layers.InputLayer((None, 4, 2)), layers.InputLayer((None, 4))
    net = layers.RecurrentLayer(source, 3, mask_input=mask, grad_clipping=0.02, nonlinearity=nonlinearities.tanh)
    net = layers.LSTMLayer(net, 3, mask_input=mask, grad_clipping=0.02, learn_init=True)
    net = layers.GRULayer(net, 3, mask_input=mask, grad_clipping=0.02, backwards=True)
    present = (np.arange(4) < np.array([[4], [2], [3], [1]])).astype("float64")
    return layers.SliceLayer(net, 0, 1), {source: np.random.randn(4, 4, 2), mask: present}, updates.rmsprop


def main(model, path):
    features, feeds, optimiser = globals()[model]()
    net, y = layers.DenseLayer(features, 3, nonlinearity=nonlinearities.softmax), T.ivector()
    inputs, batch = [*(layer.input_var for layer in feeds), y], [*feeds.values(), [0, 1, 2, 1]]
    params = layers.get_all_params(net, trainable=True)

    def trainer(deterministic):
        cost = objectives.categorical_crossentropy(layers.get_output(net, deterministic=deterministic), y).mean()
        return theano.function(inputs, cost, updates=optimiser(cost, params, learning_rate=0.01))

    train = trainer(True)
    found = {"costs": [train(*batch) for _ in range(3)]}
    found.update((f"weights {at}", each) for at, each in enumerate(layers.get_all_param_values(net)))
    if model == "convolutional":
        train = trainer(False)
        found["with dropout"] = [train(*batch) for _ in range(60)]
    np.savez_compressed(path, **found)


main(*sys.argv[1:])
