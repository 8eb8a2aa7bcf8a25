"""One Theano script, for headrace and for PyTensor. It trains one model and prints its timings as JSON."""

import argparse
import json
import time

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=["mlp", "wide", "lenet", "lstm"])
parser.add_argument("dtype", choices=["float64", "float32"])
parser.add_argument("--pytensor", metavar="MODE", help="run on PyTensor, in this mode")
parser.add_argument("--seconds", type=float, default=1)
parser.add_argument("--cpu-time", action="store_true")
args = parser.parse_args()

if args.pytensor:
    import pytensor as theano
    import pytensor.tensor as T
    from pytensor.tensor.special import softmax

    sigmoid, theano.config.mode = T.sigmoid, args.pytensor

    def conv2d(x, filters, filter_shape):
        """PyTensor 3 has no convolution of many channels. This is one BLAS product, as Theano's CorrMM was."""
        side = filter_shape[-1]
        rows, columns = x.shape[2] - side + 1, x.shape[3] - side + 1
        x = x.dimshuffle(1, 0, 2, 3)
        strips = T.stack([x[..., at : at + columns] for at in range(side)], 0)
        patches = T.stack([strips[..., at : at + rows, :] for at in range(side)], 0)
        matrix = filters[:, :, ::-1, ::-1].dimshuffle(0, 2, 3, 1).flatten(2)
        out = T.dot(matrix, patches.reshape((matrix.shape[1], -1)))
        return out.reshape((filter_shape[0], x.shape[1], rows, columns)).dimshuffle(1, 0, 2, 3)

    def pool_2d(x, ws, ignore_border):
        """Nor has it pooling."""
        rows = T.maximum(x[:, :, ::2], x[:, :, 1::2])
        return T.maximum(rows[:, :, :, ::2], rows[:, :, :, 1::2])
else:
    import theano
    import theano.tensor as T
    from theano.tensor.nnet import conv2d, sigmoid, softmax
    from theano.tensor.signal.pool import pool_2d

theano.config.floatX = args.dtype
random, params = np.random.RandomState(0), []
BATCHES, CHECKED_STEPS = 8, 4


def weights(*shape, scale=0.05):
    params.append(theano.shared(random.uniform(-scale, scale, shape).astype(args.dtype)))
    return params[-1]


def dense(x, inputs, outputs):
    return T.dot(x, weights(inputs, outputs)) + weights(outputs)


def mlp(x, batch):
    """The sizes of the classic tutorial."""
    return dense(T.tanh(dense(x, 784, 500)), 500, 10)


def wide(x, batch):
    """Nearly all of this is matrix products."""
    return dense(T.tanh(dense(T.tanh(dense(x, 784, 500)), 500, 500)), 500, 10)


def lenet(x, batch):
    x = x.reshape((batch, 1, 28, 28))
    for shape in (20, 1, 5, 5), (50, 20, 5, 5):
        pooled = pool_2d(conv2d(x, weights(*shape), filter_shape=shape), (2, 2), ignore_border=True)
        x = T.tanh(pooled + weights(shape[0]).dimshuffle("x", 0, "x", "x"))
    return dense(T.tanh(dense(x.flatten(2), 800, 500)), 500, 10)


def lstm(words, batch, width=128):
    def step(projected, mask, h, c):
        gates = T.dot(h, recurrent) + projected
        i, f, o, new = (gates[:, at * width : (at + 1) * width] for at in range(4))
        cell = sigmoid(f) * c + sigmoid(i) * T.tanh(new)
        mask = mask[:, None]
        return mask * sigmoid(o) * T.tanh(cell) + (1 - mask) * h, mask * cell + (1 - mask) * c

    words = words.T
    mask, recurrent = T.cast(words > 0, args.dtype), weights(width, 4 * width)
    embedded = weights(2000, width)[words.flatten()].reshape((words.shape[0], words.shape[1], width))
    start = T.zeros((words.shape[1], width), args.dtype)
    (h, _), _ = theano.scan(step, [dense(embedded, width, 4 * width), mask], [start, start])
    return dense((h * mask[:, :, None]).sum(0) / mask.sum(0)[:, None], width, 10)


def main():
    model, batch = {"mlp": (mlp, 20), "wide": (wide, 128), "lenet": (lenet, 64), "lstm": (lstm, 16)}[args.model]
    count = batch * BATCHES
    if model is lstm:
        data = random.randint(1, 2000, (count, 50)) * (np.arange(50) < random.randint(25, 51, (count, 1)))
    else:
        data = random.uniform(size=(count, 784)).astype(args.dtype)
    index, x, y = T.lscalar(), T.matrix(dtype=data.dtype.name), T.lvector()
    logits = model(x, batch)
    probabilities = softmax(logits, axis=-1) if args.pytensor else softmax(logits)
    cost = -T.mean(T.log(probabilities)[T.arange(y.shape[0]), y])
    rate = np.array(0.1, args.dtype)
    updates = [(each, each - rate * slope) for each, slope in zip(params, theano.grad(cost, params))]
    rows = slice(index * batch, (index + 1) * batch)
    givens = {x: theano.shared(data)[rows], y: theano.shared(random.randint(0, 10, count))[rows]}

    clock = time.process_time if args.cpu_time else time.perf_counter
    began = time.perf_counter()
    train = theano.function([index], cost, updates=updates, givens=givens)
    costs = [float(train(0))]
    first = time.perf_counter() - began
    costs += [float(train(at % 2)) for at in range(1, CHECKED_STEPS)]
    times, end = [], clock() + args.seconds
    while len(times) < 3 or clock() < end:
        began = clock()
        train(len(times) % BATCHES)
        times.append(clock() - began)
    print(json.dumps({"first": first, "step": float(np.median(times)), "costs": costs}))


main()
