"""Matmul and convolution, forward and backward, at sizes that leave ragged tiles, panels and chunks."""

import pytest
from graphs import BATCH, FLOAT_TARGETS, Function

from headrace import graph as g


def with_gradients(forward):
    def build(*inputs):
        out = forward(*inputs)
        return [out, *g.vjp({out: g.sin(out * 0.1)}, inputs)]

    return build


MATMULS = {
    "ragged": ((BATCH, 37), (37, 29)),
    "one column": ((BATCH, 19), (19, 1)),
    "outer product": ((BATCH, 1), (1, 21)),
    "many chunks": ((BATCH, 1301), (1301, 70)),
    "a large fixed batch": ((300, 600), (600, 64)),
    "many panels": ((7, 45), (45, 1203)),
    "run-time columns": ((13, 9), (9, BATCH)),
    "run-time depth": ((130, BATCH), (BATCH, 75)),
    "batched": ((BATCH, 2, 5, 7), (BATCH, 2, 7, 11)),
    "broadcast batch": ((3, 1, 5, 7), (BATCH, 7, 11)),
    "float64": (((BATCH, 23), "float64"), ((23, 13), "float64")),
}


@pytest.mark.parametrize("name", MATMULS)
def test_matmul(name):
    Function(with_gradients(g.matmul), *MATMULS[name]).check(batches=(0, 1, 7, 67, 601))


def test_integer_matmul():
    Function(g.matmul, ((BATCH, 11), "int64"), ((11, 13), "int64")).check()


def convolution(strides=(1, 1), padding=((0, 0), (0, 0)), dilations=(1, 1), groups=1):
    return with_gradients(lambda x, w: g.convolve(g.tanh(x), w, strides, padding, dilations, groups))


SAME = ((1, 1), (1, 1))
CONVOLUTIONS = {
    "valid": (convolution(), (BATCH, 3, 11, 9), (13, 3, 5, 4)),
    "one channel": (convolution(), (BATCH, 1, 12, 12), (20, 1, 5, 5)),
    "one filter": (convolution(padding=SAME), (BATCH, 5, 7, 6), (1, 5, 3, 3)),
    "same": (convolution(padding=SAME), (BATCH, 17, 7, 6), (19, 17, 3, 3)),
    "deep": (convolution(padding=SAME), (BATCH, 131, 3, 4), (150, 131, 3, 3)),
    "deep and folded": (convolution(), (BATCH, 5, 21, 22), (1100, 5, 2, 2)),
    "pointwise": (convolution(), (BATCH, 9, 5, 7), (21, 9, 1, 1)),
    "strided pointwise": (convolution(strides=(2, 2)), (BATCH, 9, 6, 7), (21, 9, 1, 1)),
    "strided": (convolution((2, 3), ((1, 0), (2, 1))), (BATCH, 6, 10, 11), (10, 6, 3, 4)),
    "dilated": (convolution((1, 2), SAME, (2, 3)), (BATCH, 4, 9, 12), (6, 4, 3, 2)),
    "wide padding": (convolution(padding=((3, 3), (2, 4))), (BATCH, 4, 5, 5), (6, 4, 2, 2)),
    "grouped": (convolution(padding=SAME, groups=3), (BATCH, 12, 6, 5), (15, 4, 3, 3)),
    "grouped and strided": (convolution((2, 2), groups=2), (BATCH, 6, 7, 8), (10, 3, 3, 3)),
    "depthwise": (convolution(padding=SAME, groups=11), (BATCH, 11, 6, 7), (11, 1, 3, 3)),
    "wide depthwise": (convolution((2, 1), SAME, groups=11), (BATCH, 11, 9, 8), (22, 1, 5, 5)),
    "whole image": (convolution(), (BATCH, 3, 4, 5), (7, 3, 4, 5)),
    "run-time image": (convolution((2, 1), SAME), (2, 3, BATCH + 3, BATCH + 2), (10, 3, 3, 3)),
    "three axes": (convolution((1, 2, 1), [(1, 1)] * 3, (1, 1, 1)), (BATCH, 3, 4, 5, 6), (9, 3, 2, 3, 3)),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name):
    Function(*CONVOLUTIONS[name]).check(batches=(0, 1, 3, 14))


@pytest.mark.parametrize("target", FLOAT_TARGETS)
@pytest.mark.parametrize("threads", [1, 32])
def test_every_target_of_this_processor(target, threads):
    Function(with_gradients(g.matmul), *MATMULS["many chunks"]).check((1, 131), target, threads)
    Function(*CONVOLUTIONS["strided"]).check((2, 90), target, threads)
