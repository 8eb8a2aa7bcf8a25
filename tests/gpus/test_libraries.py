"""cuBLASLt and cuDNN, given every product however small."""

from dataclasses import replace

import numpy as np
import pytest
from compiler.test_random_graphs import random_function
from gpus.on_device import check, compiled
from gpus.test_products import EAGER, flipped, steps
from graphs import BATCH, Function

from headrace import graph as g
from headrace.backends.library_calls import LibraryCall
from headrace.execution.devices import opened
from headrace.graph.views import Slice
from headrace.runtime.accelerator import Call

pytestmark = pytest.mark.cuda


def with_gradients(build):
    def whole(*inputs):
        y = build(*inputs)
        return y, *g.vjp({y: g.tanh(y)}, list(inputs))

    return whole


def attention(q, k):
    q, k = (g.transpose(g.reshape(x, (BATCH, 9, 2, 16)), (0, 2, 1, 3)) for x in (q, k))
    return g.matmul(g.matmul(q, g.transpose(k, (0, 1, 3, 2))), k)


MATMULS = {
    "plain": (g.matmul, (BATCH, 33), (33, 19)),
    "float64": (g.matmul, ((BATCH, 33), "float64"), ((33, 19), "float64")),
    "transposed": (lambda a, b: g.matmul(flipped(a), flipped(b)), (32, BATCH), (24, 32)),
    "by itself": (lambda a: g.matmul(flipped(a), a), (BATCH, 20)),
    "batched": (g.matmul, (BATCH, 7, 18), (BATCH, 18, 21)),
    "unaligned": (lambda a, b: g.matmul(Slice((1, 3), (2, 1), (9, 17))(a), b), (20, 23), (17, 16)),
    "attention": (attention, (BATCH, 9, 32), (BATCH, 9, 32)),
}

CONVOLUTIONS = {
    "padded": ((BATCH, 16, 6, 7), (24, 16, 3, 3), (1, 1), [(1, 1)] * 2, (1, 1), 1),
    "strided, uneven": ((BATCH, 16, 9, 8), (16, 16, 3, 2), (2, 3), [(2, 0), (0, 1)], (1, 1), 1),
    "dilated": ((BATCH, 3, 9, 9), (20, 3, 3, 3), (1, 1), [(0, 0)] * 2, (2, 3), 1),
    "grouped": ((BATCH, 32, 5, 5), (48, 16, 3, 3), (1, 1), [(1, 1)] * 2, (1, 1), 2),
    "one tap across": ((BATCH, 16, 6, 7), (16, 16, 3, 1), (1, 2), [(1, 1), (0, 0)], (1, 1), 1),
    "one axis": ((BATCH, 16, 11), (16, 16, 4), (2,), [(1, 2)], (1,), 1),
    "three axes": ((BATCH, 4, 4, 5, 4), (16, 4, 2, 3, 2), (1, 1, 2), [(1, 0)] * 3, (1, 1, 1), 1),
}


def convolution(name):
    image, filters, *options = CONVOLUTIONS[name]
    return Function(with_gradients(lambda x, w: g.convolve(x, w, *options)), image, filters)


@pytest.mark.parametrize("name", MATMULS)
def test_matmuls_and_their_gradients(name):
    build, *shapes = MATMULS[name]
    function = Function(with_gradients(build), *shapes)
    assert "matmul" in steps(function)
    check(function, EAGER, batches=(5, 5, 0, 2, 37))


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_and_their_gradients(name):
    function = convolution(name)
    assert {"convolution", "filter_gradient"} <= set(steps(function))
    check(function, EAGER, batches=(5, 5, 0, 2))


def test_float64_is_convolved_by_our_own_kernels():
    shapes = ((BATCH, 16, 5, 5), "float64"), ((16, 16, 3, 3), "float64")
    function = Function(with_gradients(lambda x, w: g.convolve(x, w, (1, 1), [(1, 1)] * 2, (1, 1))), *shapes)
    assert not {"convolution", "filter_gradient"} & set(steps(function))
    check(function, EAGER)


@pytest.mark.parametrize("offsets", [(0, 0, 0), (4, 0, 0), (0, 8, 12)])
def test_cudnn_takes_any_addresses_and_its_trial_writes_no_result(offsets):
    driver, random = opened("cuda", 0)[0], np.random.default_rng(0)
    batch = 2 + sum(offsets)  # so that each case has a new plan
    image, filters = (random.normal(size=each).astype("float32") for each in [(batch, 3, 5), (7, 3, 5)])
    maps = np.zeros((batch, 7), "float32")
    places = [(driver.allocate(4096), each) for each in (0, *offsets)]
    for place, array in zip(places[1:], (image, filters, maps)):
        driver.upload(place, array)
    sizes = [maps.size, 15, batch, 1, 5, 7, 3, 3, 1, 1]
    call = LibraryCall("convolution", False, [(at, 0, "float32") for at in range(3)], sizes)
    run = driver.prepare([Call(call, 1, 1, places, [], 0)], list, is_whole=True)
    driver.download(places[-1], maps)
    assert not maps.any()
    run()
    driver.download(places[-1], maps)
    np.testing.assert_allclose(maps, np.einsum("nwc,kwc->nk", image, filters), atol=1e-5)


def test_a_width_that_varies():
    options = (1, 2), [(1, 1)] * 2, (1, 1)
    function = Function(with_gradients(lambda x, w: g.convolve(x, w, *options)), (2, 16, 5, BATCH), (16, 16, 3, 3))
    assert "convolution" in steps(function)
    check(function, EAGER, batches=(5, 6, 14))


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(seed):
    check(random_function(seed, "float64" if seed % 7 == 6 else "float32"), EAGER, (5, 5, 43))


@pytest.mark.parametrize(
    "function",
    [
        Function(g.matmul, (256, 256), (256, 128)),
        Function(lambda x, w: g.convolve(x, w, (1, 1), [(1, 1)] * 2, (1, 1)), (8, 64, 16, 16), (64, 64, 3, 3)),
    ],
    ids=["matmul", "convolution"],
)
def test_each_precision_rounds_as_much_as_it_should(function):
    [exact] = function.interpreted(arrays := function.draw(5))

    def error(**options):
        [found] = compiled(function, replace(EAGER, **options))(arrays)
        return np.abs(found - exact).max() / np.abs(exact).max()

    assert error() < 2e-5 < error(uses_tf32=True) < 1e-3 < error(stores_half=True) < 1e-2
