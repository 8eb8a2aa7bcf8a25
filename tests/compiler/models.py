"""Pieces of models with their gradients, for the tests of several passes and targets."""

from graphs import BATCH, Function

from headrace import graph as g
from headrace.ops.classification import softmax

SAME, VALID = ((1, 1), (1, 1)), ((0, 0), (0, 0))


def by_channel(vector, like):
    return g.along_axis(vector, 1, like.rank)


def other_axes(x):
    return [0, *range(2, x.rank)]


def centred(x):
    return x - by_channel(g.reduce_mean(x, other_axes(x)), x)


def layer(
    channels, filters, image, taps, padding=SAME, strides=None, dilations=None, groups=1, batch=BATCH, dtype="float32"
):
    """A convolution amid normalisations, with all its gradients. A pointwise one comes first, to put channels last."""
    ones = (1,) * len(taps)

    def build(x, first, weights):
        x = g.absolute(centred(g.convolve(x, first, ones, (), ones)))
        y = centred(g.convolve(x, weights * 0.05, strides or ones, padding, dilations or ones, groups))
        return [y, g.reduce_sum(y * y, other_axes(y)), *g.vjp({y: g.sin(y * 0.1)}, [x, weights])]

    shapes = (batch, 2, *image), (channels, 2, *ones), (filters, channels // groups, *taps)
    return Function(build, *[(shape, dtype) for shape in shapes])


def unpadded(channels, filters, image, taps, padding=VALID, groups=1, batch=BATCH):
    """A data gradient. A pointwise convolution comes first, to put channels last."""

    def build(x, first, weights):
        x = g.convolve(x, first, (1, 1), (), (1, 1))
        y = g.convolve(x, weights * 0.05, (1, 1), padding, (1, 1), groups)
        return g.vjp({y: g.sin(y * 0.1)}, [x])

    return Function(build, (batch, 2, *image), (channels, 2, 1, 1), (filters, channels // groups, *taps))


def attention(heads, length, width, dropout=0.0):
    """Heads are split from the last axis and joined again, as Fluid programs do it."""

    def build(*inputs):
        *operands, bias, cotangent = inputs
        split = (g.reshape(x, (BATCH, length, heads, width)) for x in operands)
        queries, keys, values = (g.transpose(x, (0, 2, 1, 3)) for x in split)
        weights = softmax(g.matmul(queries, g.transpose(keys, (0, 1, 3, 2))) * width**-0.5 + bias)
        if dropout:
            weights = g.where(g.random.uniform(g.random.make_key(7), weights.shape, g.FLOAT32) >= dropout, weights, 0)
        mixed = g.reshape(g.transpose(g.matmul(weights, values), (0, 2, 1, 3)), cotangent.shape)
        return [mixed, *g.vjp({mixed: cotangent}, operands)]

    rows = (BATCH, length, heads * width)
    return Function(build, rows, rows, rows, (BATCH, 1, 1, length), rows)


def layer_norm(width):
    def build(x, scale):
        centred = x - g.reduce_mean(x, [1], keep=True)
        y = centred / g.sqrt(g.reduce_mean(centred * centred, [1], keep=True) + 1e-5) * scale
        return [y, *g.vjp({y: g.tanh(y)}, [x])]

    return Function(build, (BATCH, width), (width,))
