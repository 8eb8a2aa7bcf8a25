"""Which sums of products go to a library, and what must be written out for it."""

from dataclasses import replace

import pytest
from gpus.on_device import kernels
from graphs import BATCH, Function

from headrace import graph as g
from headrace.backends.cuda.driver import card
from headrace.graph.views import Slice
from headrace.kernels.printing import describe
from headrace.kernels.statements import CallLibrary

EAGER = replace(card(4), library_flops=0)


def steps(function, gpu=EAGER):
    return [
        x.routine if isinstance(x := (k.original or k).body[0], CallLibrary) else k.name for k in kernels(function, gpu)
    ]


def flipped(x):
    return g.transpose(x, (1, 0))


@pytest.mark.parametrize(
    ("build", "shapes", "expected"),
    [
        (g.matmul, [(BATCH, 32), (32, 24)], ["matmul"]),
        (lambda a, b: g.matmul(flipped(a), flipped(b)), [(32, BATCH), (24, 32)], ["matmul"]),
        (g.matmul, [(3, BATCH, 32), (3, 32, 24)], ["matmul"]),
        (lambda a, b: g.tanh(g.matmul(a, b)), [(BATCH, 32), (32, 24)], ["matmul", "finish"]),
        (lambda a, b: g.matmul(Slice((0, 0), (1, 2), (BATCH, 16))(a), b), [(BATCH, 32), (16, 24)], ["stage", "matmul"]),
    ],
)
def test_a_plain_factor_is_used_where_it_lies(build, shapes, expected):
    assert [each for each in steps(Function(build, *shapes)) if each != "arrange"] == expected


def test_a_convolution_and_both_its_gradients_are_convolutions():
    def build(x, filters):
        y = g.convolve(x, filters, (1, 1), [(1, 1)] * 2, (1, 1))
        return g.vjp({y: y}, [x, filters])

    found = steps(Function(build, (BATCH, 16, 6, 6), (32, 16, 3, 3)))
    assert (found.count("convolution"), found.count("filter_gradient"), found.count("matmul")) == (2, 1, 0)


def test_a_small_product_stays_fused():
    assert steps(Function(lambda a, b: g.tanh(g.matmul(a, b)), (8, 32), (32, 24)), card(4)) == ["contract"]
    [large] = kernels(Function(g.matmul, (512, 512), (512, 512)), card(4))
    assert "matmul(in0[0], in1[0]" in describe(large)
