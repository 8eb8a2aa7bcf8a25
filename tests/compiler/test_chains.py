"""Softmax, layer normalisation and attention each go through memory once."""

import pytest
from compiler.models import attention, layer_norm
from graphs import BATCH, Function

from headrace import graph as g
from headrace.kernels.expressions import Buffer
from headrace.ops.classification import softmax


def names(function):
    return [kernel.name for kernel in function.kernels()]


@pytest.mark.parametrize("dropout", [0, 0.2])
@pytest.mark.parametrize(("heads", "length", "width"), [(4, 32, 16), (3, 21, 10), (1, 70, 33)])
def test_attention(heads, length, width, dropout):
    function = attention(heads, length, width, dropout)
    function.check(batches=(0, 1, 7))
    assert "reduce" not in names(function)


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_attention_stores_no_scores_unless_it_is_trained(dropout):
    function = attention(heads=4, length=40, width=16, dropout=dropout).only_outputs(0)
    buffers = [x for kernel in function.kernels() for x in kernel.arguments if isinstance(x, Buffer)]
    assert "chain" in names(function) and BATCH * 4 * 40 * 40 not in [each.size for each in buffers]


@pytest.mark.parametrize("width", [2, 37, 256])
def test_layer_normalisation_and_its_gradient(width):
    function = layer_norm(width)
    assert len(names(function)) == 1
    if width > 2:  # two values normalise to almost exactly 1 and -1, so their gradient is all rounding
        function.check(batches=(0, 1, 50))


def test_softmax_with_cross_entropy_and_its_gradient():
    def build(logits, labels):
        loss = -g.reduce_sum(g.log(softmax(logits)) * labels, [1])
        return [loss, *g.vjp({loss: g.full(loss.shape, 1, loss.dtype)}, [logits])]

    function = Function(build, (BATCH, 101), (BATCH, 101))
    assert names(function) == ["chain"]
    function.check(batches=(1, 33))


def test_rows_that_read_other_rows_are_not_chained():
    function = Function(lambda x: softmax(g.flip(softmax(x), [0]) + x), (BATCH, 50))
    function.check(batches=(1, 200))
    assert len(names(function)) > 1


def test_a_constant_count_of_no_rows():
    Function(lambda x, w: g.matmul(softmax(x), w), (0, 50), (50, 3)).check()
