"""Random convolutional networks give the same gradients compiled as interpreted.

Their layers are smooth, since rounding may flip a ReLU or a maximum, and then gradients differ by more than rounding.
"""

import os
import random

import numpy as np
import pytest

from headrace import fluid
from headrace.execution.settings import interpreting

layers = fluid.layers
WIDTHS = [1, 3, 8, 12, 16, 20, 32, 48, 67, 96]


def convolution(x, draw):
    channels, image = x.shape[1], x.shape[2:]
    groups = draw.choice([1, 1, 1, channels, *(count for count in (2, 4) if channels % count == 0)])
    filters = draw.choice(WIDTHS) if groups == 1 else groups * draw.choice([1, 1, 2] if groups == channels else [4, 16])
    taps = draw.choice([(1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (5, 5), (1, 3), (2, 2), (4, 3)])
    stride, dilation = draw.choice([(1, 1), (1, 1), (1, 1), (2, 1), (2, 1), (3, 1), (1, 2)])
    padding = [tap // 2 * dilation if size < 9 or draw.random() < 0.8 else 0 for tap, size in zip(taps, image)]
    shared = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if min(image) > 4 and max(image) < 14 and draw.random() < 0.25:
        return layers.conv2d_transpose(x, filters, filter_size=list(taps), **shared)
    return layers.conv2d(x, filters, list(taps), bias_attr=draw.choice([None, False]), **shared)


def activation(x, draw):
    return draw.choice([layers.tanh, layers.square, lambda x: x])(layers.batch_norm(x))


def pooling(x, draw):
    size, stride, padding = draw.choice([(2, 2, 0), (3, 2, 1), (3, 1, 1), (2, 1, 1)])
    return layers.pool2d(x, size, "avg", stride, padding) if min(x.shape[2:]) > 3 else x


def branches(x, draw):
    other = activation(layers.conv2d(x, x.shape[1], 3, padding=1, bias_attr=False), draw)
    return x + other if draw.random() < 0.6 else layers.concat([x, other], 1)


def gate(x, draw):
    means = layers.pool2d(x, pool_type="avg", global_pooling=True)
    return layers.elementwise_mul(x, layers.fc(means, x.shape[1], act="sigmoid"), axis=0)


def network(x, draw):
    x = layers.conv2d(x, draw.choice(WIDTHS), 3, padding=1)
    for _ in range(3):
        x = activation(convolution(x, draw), draw)
        x = draw.choice([pooling, branches, gate, lambda x, _: x])(x, draw)
    return layers.mean(layers.sin(layers.fc(x, 3)))


@pytest.mark.parametrize("seed", range(max(int(os.environ.get("HEADRACE_TEST_GRAPHS", "0")) // 20, 4)))
def test_gradients(seed):
    draw, main, startup = random.Random(seed), fluid.Program(), fluid.Program()
    startup.random_seed = 1
    shape = (3, draw.randint(9, 34), draw.randint(9, 34))
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        loss = network(fluid.data("x", [None, *shape]), draw)
        fetches = [gradient for _, gradient in fluid.backward.append_backward(loss)]
    executor, scope = fluid.Executor(), fluid.Scope()
    executor.run(startup, scope=scope)
    for batch in (3, 10):
        feed = {"x": np.random.default_rng(seed).normal(size=(batch, *shape)).astype("float32")}
        results = executor.run(main, feed, fetches, scope=scope)
        with interpreting():
            references = executor.run(main, feed, fetches, scope=scope)
        largest = max(np.abs(each).max() for each in references)
        for fetch, result, reference in zip(fetches, results, references):
            np.testing.assert_allclose(result, reference, rtol=0, atol=1e-3 * largest, err_msg=fetch.name)
