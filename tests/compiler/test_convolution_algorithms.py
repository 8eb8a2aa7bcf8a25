"""Winograd, depthwise and strided convolutions: that each is chosen, is right, and fuses with batch normalisation."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import BATCH, Function, backend

from headrace import graph as g
from headrace.backends.llvm.machine import host_targets
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.sizes import evaluate

SAME, VALID = ((1, 1), (1, 1)), ((0, 0), (0, 0))


def by_channel(vector, like):
    return g.along_axis(vector, 1, like.rank)


def other_axes(x):
    return [0, *range(2, x.rank)]


def centred(x):
    return x - by_channel(g.reduce_mean(x, other_axes(x)), x)


def layer(channels, filters, image, taps, padding=SAME, strides=None, dilations=None, groups=1, batch=BATCH):
    """A convolution amid normalisations, with all its gradients. A pointwise one comes first, to put channels last."""
    ones = (1,) * len(taps)

    def build(x, first, weights):
        x = g.absolute(centred(g.convolve(x, first, ones, (), ones)))
        y = centred(g.convolve(x, weights * 0.05, strides or ones, padding, dilations or ones, groups))
        return [y, g.reduce_sum(y * y, other_axes(y)), *g.vjp({y: g.sin(y * 0.1)}, [x, weights])]

    return Function(build, (batch, 2, *image), (channels, 2, *ones), (filters, channels // groups, *taps))


WINOGRAD = {
    "whole tiles": dict(channels=16, filters=32, image=(8, 12), taps=(3, 3)),
    "ragged": dict(channels=37, filters=85, image=(11, 14), taps=(3, 3)),
    "blocks of channels": dict(channels=131, filters=150, image=(16, 15), taps=(3, 3)),
    "five taps": dict(channels=20, filters=50, image=(12, 11), taps=(5, 5), padding=VALID),
    "mixed taps": dict(channels=33, filters=32, image=(12, 15), taps=(5, 3), padding=((2, 1), (0, 2))),
    "grouped": dict(channels=64, filters=80, image=(8, 11), taps=(3, 3), groups=2),
    "three axes": dict(channels=24, filters=32, image=(3, 8, 11), taps=(3, 3, 3), padding=[(1, 1)] * 3),
    "run-time image": dict(channels=32, filters=24, image=(BATCH + 1, BATCH + 2), taps=(3, 3), batch=2),
}
OTHERS = {
    "depthwise": dict(channels=21, filters=21, image=(9, 7), taps=(3, 3), groups=21),
    "strided depthwise": dict(channels=32, filters=32, image=(10, 9), taps=(3, 3), strides=(2, 2), groups=32),
    "sparse depthwise": dict(channels=9, filters=9, image=(11, 13), taps=(2, 3), strides=(3, 4), groups=9),
    "dilated depthwise": dict(channels=40, filters=40, image=(9, 300), taps=(3, 5), dilations=(2, 3), groups=40),
    "run-time depthwise": dict(
        channels=19, filters=19, image=(BATCH + 2, 9 * BATCH + 2), taps=(3, 3), groups=19, batch=2
    ),
    "phases": dict(channels=19, filters=24, image=(10, 9), taps=(3, 3), strides=(2, 2)),
    "uneven phases": dict(
        channels=16, filters=9, image=(12, 13), taps=(4, 2), strides=(2, 3), padding=((1, 1), (0, 1))
    ),
    "pointwise": dict(channels=530, filters=77, image=(9, 7), taps=(1, 1), padding=VALID),
    "strided pointwise": dict(channels=35, filters=130, image=(9, 8), taps=(1, 1), strides=(2, 2), padding=VALID),
    "dilated": dict(channels=40, filters=23, image=(9, 12), taps=(3, 3), dilations=(2, 2), padding=((2, 2), (2, 2))),
    "one axis": dict(channels=1100, filters=17, image=(30,), taps=(3,), padding=[(1, 1)]),
}


def names(function, **changes):
    target = replace(backend().target, **changes)
    return [kernel.name for wave in lower(function.computation, Lowering(target)).waves for kernel in wave]


@pytest.mark.parametrize("name", WINOGRAD)
def test_winograd(name):
    function = layer(**WINOGRAD[name])
    assert names(function).count("winograd") >= 2
    function.check(batches=(1, 5, 23))


@pytest.mark.parametrize("name", OTHERS)
def test_other_algorithms(name):
    layer(**OTHERS[name]).check(batches=(1, 5, 23))


@pytest.mark.parametrize("target", host_targets())
@pytest.mark.parametrize("threads", [1, 32])
def test_every_target_of_this_processor(target, threads):
    for sizes in (WINOGRAD["ragged"], OTHERS["strided depthwise"], OTHERS["pointwise"]):
        layer(**sizes).check((2, 40), target, threads)


def test_an_empty_batch_gives_a_zero_gradient():
    for sizes in (WINOGRAD["ragged"], OTHERS["depthwise"]):
        function = layer(**sizes)
        assert not np.any(function.compiled()(function.draw(0), 0)[-1])


def test_winograd_can_be_turned_off():
    assert "winograd" not in names(layer(**WINOGRAD["whole tiles"]), winograd=False)


def test_winograd_is_not_used_for_few_channels():
    assert "winograd" not in names(layer(channels=3, filters=8, image=(32, 32), taps=(3, 3)))


def test_a_normalised_and_padded_image_is_never_stored():
    def build(x, first, second):
        y = g.maximum(centred(g.convolve(x, first, (1, 1), (), (1, 1))), 0)
        return g.reduce_max(g.convolve(y, second, (2, 2), SAME, (1, 1)), [1])

    kernels = Function(build, (BATCH, 3, 20, 20), (32, 3, 1, 1), (32, 32, 3, 3)).kernels()
    large = [each.name for each in kernels if evaluate(each.work, {BATCH: 64}) > 64 * 100 * 32]
    assert large == ["contract", "contract", "reduce"]
