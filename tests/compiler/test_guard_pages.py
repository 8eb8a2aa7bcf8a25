"""No kernel touches memory outside its buffers. Set HEADRACE_TEST_GRAPHS to try more graphs."""

import os
import random

import numpy as np
import pytest
from compiler.models import attention, layer, layer_norm, unpadded
from compiler.test_contractions import with_gradients
from compiler.test_integers import convolution, of_codes
from compiler.test_random_graphs import random_function
from graphs import BATCH, FLOAT_TARGETS, Function
from guard_pages import guard_pages

from headrace import graph as g
from headrace.backends.llvm.machine import host_targets
from headrace.compiler.assembly import Assembler
from headrace.kernels.expressions import Buffer, Element
from headrace.kernels.statements import Kernel, assign
from headrace.sizes import evaluate

ROUNDS = max(int(os.environ.get("HEADRACE_TEST_GRAPHS", "0")) // 25, 3)
FLOAT32 = np.dtype("float32")
SCRATCH = Buffer("lent", FLOAT32, 7)


@pytest.mark.parametrize(
    ("stray", "complaint"),
    [
        (lambda x, y: assign(Element(y, 0), Element(x, x.size)), "byte 60 of in0, which has 60"),
        (lambda x, y: assign(Element(y, 0), Element(x, -1)), "byte -4 of in0"),
        (lambda x, y: assign(Element(y, 0), Element(x, 1 << 20)), "byte 4194304 of in0"),
        (lambda x, y: assign(Element(y, y.size), Element(x, 0)), r"byte 60 of (?!in0)\w+, which has 60"),
        (lambda x, y: assign(Element(SCRATCH, 7), Element(x, 0)), "byte 28 of lent, which has 28"),
    ],
)
def test_a_kernel_that_strays_is_caught(monkeypatch, stray, complaint):
    def launch(assembler, kernels, *rest, plain=Assembler.launch):
        [kernel] = kernels
        [y], [x] = kernel.writes, [each for each in kernel.arguments if getattr(each, "name", "") == "in0"]
        plain(assembler, [Kernel("stray", [stray(x, y)], scratch=[SCRATCH]), kernel], *rest)

    monkeypatch.setattr(Assembler, "launch", launch)
    with pytest.raises(AssertionError, match=f"the kernel stray touched {complaint}"), guard_pages():
        Function(g.tanh, (BATCH, 3)).check()


def size(choose, most):
    """As likely to be small as large, and often beside a multiple of a vector."""
    some = round(most ** choose.random())
    return choose.choice([some, some, some // 16 * 16 + 1, max(some // 8 * 8 - 1, 1), max(some // 4 * 4, 1)])


def any_graph(choose):
    return random_function(choose.randrange(1 << 30), choose.choice(["float32"] * 4 + ["float64"]))


def any_matmul(choose):
    rows, terms, columns, heads = choose.sample([BATCH, size(choose, 9), size(choose, 200), size(choose, 1500)], 4)
    heads = (heads,) if choose.random() < 0.3 and (heads is BATCH or heads < 10) else ()
    orders = [choose.choice([1, -1]) for _ in range(2)]
    shapes = (*heads, *(rows, terms)[:: orders[0]]), (*heads, *(terms, columns)[:: orders[1]])

    def product(*factors):
        return g.matmul(*(x if order > 0 else g.move_axis(x, -1, -2) for x, order in zip(factors, orders))) / 32

    return Function(with_gradients(product), *shapes)


def any_layer(choose, channels, filters, taps, groups=1, steps=(1,)):
    strides, dilations = ([choose.choice(steps) for _ in taps] for _ in range(2))
    padding = [(choose.randrange(3), choose.randrange(3)) for _ in taps]
    least = [max((n - 1) * apart + 1 - sum(pair), 1) for n, apart, pair in zip(taps, dilations, padding)]
    if choose.random() < 0.25:
        return layer(channels, filters, [n + BATCH for n in least], taps, padding, strides, dilations, groups, batch=2)
    image = [n - 1 + choose.randint(1, 36 // len(taps)) for n in least]
    return layer(channels, filters, image, taps, padding, strides, dilations, groups)


def any_convolution(choose):
    groups, taps = choose.choice([1, 1, 2, 3]), [choose.randint(1, 4) for _ in range(choose.choice([1, 2, 2, 2]))]
    return any_layer(choose, groups * size(choose, 70), groups * size(choose, 70), taps, groups, steps=(1, 1, 2, 3))


def any_winograd(choose):
    taps = [choose.choice([3, 3, 5]) for _ in range(2)]
    return any_layer(choose, 19 + size(choose, 130), 23 + size(choose, 130), taps)


def any_transposed(choose):
    taps = [choose.choice([3, 3, 5]) for _ in range(2)]
    image = [n + choose.randint(4, 14) for n in taps]
    return unpadded(19 + size(choose, 130), 23 + size(choose, 130), image, taps)


def any_depthwise(choose):
    channels, taps = 3 + size(choose, 90), [choose.randint(1, 5) for _ in range(2)]
    return any_layer(choose, channels, channels, taps, channels, steps=(1, 1, 2, 3))


def any_of_codes(choose):
    terms, columns, taps = 4 * size(choose, 40), size(choose, 150), choose.randint(1, 3)
    if choose.random() < 0.3:
        return of_codes(g.matmul, (BATCH, terms), (terms, columns))
    image = [taps - 1 + size(choose, 12) for _ in range(2)]
    return convolution(terms, columns, taps, choose.randint(1, 2), choose.randrange(3), image=image)


def any_chain(choose):
    if choose.random() < 0.3:
        return layer_norm(1 + size(choose, 900))
    return attention(size(choose, 4), size(choose, 70), size(choose, 70), choose.choice([0, 0.2]))


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize(
    "draw",
    [any_graph, any_matmul, any_convolution, any_winograd, any_transposed, any_depthwise, any_of_codes, any_chain],
)
def test_kernels_keep_to_their_buffers(draw, seed):
    choose = random.Random(f"{draw.__name__} {seed}")
    targets = host_targets() if draw is any_of_codes else FLOAT_TARGETS
    target, threads = targets[seed % len(targets)], choose.randint(1, 3)
    function, batches = draw(choose), (0, 1, 2, 5, 5 + size(choose, 30))
    served = [n for n in batches if all(evaluate(each, {BATCH: n}) >= 0 for each in function.computation.guards)]
    with guard_pages():
        function.check(served, target, threads)
