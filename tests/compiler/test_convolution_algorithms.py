"""Winograd, depthwise and strided convolutions: that each is chosen, is right, and fuses with batch normalisation."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from compiler.models import SAME, VALID, centred, layer, unpadded
from graphs import BATCH, FLOAT_TARGETS, Function, backend

from headrace import graph as g
from headrace.compiler.host import host_target
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.sizes import evaluate

WINOGRAD = {
    "whole tiles": partial(layer, 16, 32, image=(8, 12), taps=(3, 3)),
    "ragged": partial(layer, 37, 85, image=(11, 14), taps=(3, 3)),
    "blocks of channels": partial(layer, 131, 150, image=(16, 15), taps=(3, 3)),
    "five taps": partial(layer, 20, 50, image=(12, 11), taps=(5, 5), padding=VALID),
    "mixed taps": partial(layer, 33, 32, image=(12, 15), taps=(5, 3), padding=((2, 1), (0, 2))),
    "grouped": partial(layer, 64, 80, image=(8, 11), taps=(3, 3), groups=2),
    "three axes": partial(layer, 24, 32, image=(3, 8, 11), taps=(3, 3, 3), padding=[(1, 1)] * 3),
    "few tiles": partial(layer, 32, 128, image=(7, 8), taps=(5, 5), padding=((2, 2), (2, 2)), batch=1),
    "run-time image": partial(layer, 32, 24, image=(BATCH + 1, BATCH + 2), taps=(3, 3), batch=2),
}
UNPADDED = {
    "whole tiles": partial(unpadded, 20, 50, image=(12, 12), taps=(5, 5)),
    "ragged": partial(unpadded, 85, 37, image=(17, 13), taps=(3, 3)),
    "half padded": partial(unpadded, 32, 40, image=(9, 14), taps=(5, 3), padding=((1, 0), (0, 1))),
    "grouped": partial(unpadded, 64, 80, image=(10, 14), taps=(3, 3), groups=2),
    "run-time image": partial(unpadded, 32, 24, image=(BATCH + 2, BATCH + 5), taps=(3, 3), batch=3),
}
OTHERS = {
    "depthwise": partial(layer, 21, 21, image=(9, 7), taps=(3, 3), groups=21),
    "strided depthwise": partial(layer, 32, 32, image=(10, 9), taps=(3, 3), strides=(2, 2), groups=32),
    "wide strided depthwise": partial(layer, 117, 117, image=(17, 19), taps=(3, 3), strides=(2, 2), groups=117),
    "sparse depthwise": partial(layer, 9, 9, image=(11, 13), taps=(2, 3), strides=(3, 4), groups=9),
    "dilated depthwise": partial(layer, 40, 40, image=(9, 300), taps=(3, 5), dilations=(2, 3), groups=40),
    "run-time depthwise": partial(layer, 19, 19, image=(BATCH + 2, 9 * BATCH + 2), taps=(3, 3), groups=19, batch=2),
    "phases": partial(layer, 19, 24, image=(10, 9), taps=(3, 3), strides=(2, 2)),
    "uneven phases": partial(layer, 16, 9, image=(12, 13), taps=(4, 2), strides=(2, 3), padding=((1, 1), (0, 1))),
    "pointwise": partial(layer, 530, 77, image=(9, 7), taps=(1, 1), padding=VALID),
    "strided pointwise": partial(layer, 35, 130, image=(9, 8), taps=(1, 1), strides=(2, 2), padding=VALID),
    "dilated": partial(layer, 40, 23, image=(9, 12), taps=(3, 3), dilations=(2, 2), padding=((2, 2), (2, 2))),
    "one axis": partial(layer, 1100, 17, image=(30,), taps=(3,), padding=[(1, 1)]),
}


def names(function, **changes):
    target = replace(backend().target, **changes)
    return [kernel.name for wave in lower(function.computation, Lowering(target)).waves for kernel in wave]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", WINOGRAD)
def test_winograd(name, dtype):
    function = WINOGRAD[name](dtype=dtype)
    assert names(function).count("winograd") >= 2
    function.check(batches=(1, 5, 23))


@pytest.mark.parametrize(("name", "threads"), list(zip(UNPADDED, [1, 2, 3, 32, 2])))
def test_an_unpadded_data_gradient_is_winograd_transposed(name, threads):
    function = UNPADDED[name]()
    assert names(function).count("winograd") == 2 and "fold" not in names(function)
    function.check((1, 5, 23), backend().target.name, threads)


@pytest.mark.parametrize("batch", [1, 2])
def test_the_data_gradient_of_a_single_channel(batch):
    unpadded(1, 32, image=(20, 20), taps=(5, 5), batch=batch).check()


@pytest.mark.parametrize("name", OTHERS)
def test_other_algorithms(name):
    OTHERS[name]().check(batches=(1, 5, 23))


@pytest.mark.parametrize("target", FLOAT_TARGETS)
@pytest.mark.parametrize("threads", [1, 32])
def test_every_target_of_this_processor(target, threads):
    for build in (WINOGRAD["ragged"], OTHERS["strided depthwise"], OTHERS["pointwise"]):
        build().check((2, 40), target, threads)


def test_an_empty_batch_gives_a_zero_gradient():
    for build in (WINOGRAD["ragged"], UNPADDED["ragged"], OTHERS["depthwise"]):
        function = build()
        assert not np.any(function.compiled()(function.draw(0), 0)[-1])


def test_winograd_can_be_turned_off():
    assert "winograd" not in names(WINOGRAD["whole tiles"](), winograd=False)


def test_winograd_is_not_used_for_few_channels():
    assert "winograd" not in names(layer(channels=3, filters=8, image=(32, 32), taps=(3, 3)))


def test_a_normalised_and_padded_image_is_never_stored():
    def build(x, first, second):
        y = g.maximum(centred(g.convolve(x, first, (1, 1), (), (1, 1))), 0)
        return g.reduce_max(g.convolve(y, second, (2, 2), SAME, (1, 1)), [1])

    kernels = Function(build, (BATCH, 3, 20, 20), (32, 3, 1, 1), (32, 32, 3, 3)).kernels()
    large = [each.name for each in kernels if evaluate(each.work, {BATCH: 64}) > 64 * 100 * 32]
    assert large == ["contract", "contract", "reduce"]


@pytest.mark.parametrize(("setting", "is_used"), [("", True), ("1", True), ("0", False)])
def test_the_switch_for_winograd(monkeypatch, setting, is_used):
    monkeypatch.setenv("HEADRACE_WINOGRAD", setting)
    assert host_target(FLOAT_TARGETS).winograd is is_used


def test_pooling_reads_what_the_convolution_wrote():
    def build(x, filters):
        y = g.maximum(centred(g.convolve(x, filters, (1, 1), (), (1, 1))), 0)
        return g.reduce_sum(g.reduce_max(g.unfold(y, g.Window((3, 3), (2, 2), (1, 1)), SAME), [4, 5]), [1])

    function = Function(build, (BATCH, 3, 21, 20), (32, 3, 1, 1))
    function.check()
    images = {x for kernel in function.kernels() for x in kernel.arguments if getattr(x, "size", 0) == BATCH * 13440}
    assert len(images) == 1
