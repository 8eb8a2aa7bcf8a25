"""Resizing in compiled programs whose sizes are known only as they run, and what the layers refuse."""

import re

import numpy as np
import pytest
from fluid.layers.describe import describe

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers


@pytest.fixture
def images():
    with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(fluid.Scope()):
        images = fluid.data("images", [None, 2, None, None])
        images.stop_gradient = False
        yield images


def run(fetches, **feeds):
    return fluid.Executor(fluid.CPUPlace()).run(feed=feeds, fetch_list=fetches)


def drawn(*shape):
    return np.random.RandomState(0).uniform(-1, 1, shape).astype("float32")


def stretching(old, new):
    """The matrix of linear interpolation that keeps the ends in place."""
    return np.array([np.interp(np.linspace(0, old - 1, new), np.arange(old), unit) for unit in np.eye(old)])


SIZES = {
    "an exact scale": (lambda: {"scale": 1.5}, {}, lambda h, w: (h * 3 // 2, w * 3 // 2)),
    "an inexact scale": (lambda: {"scale": 0.7}, {}, lambda h, w: (h * 7 // 10, w * 7 // 10)),
    "a fed scale": (lambda: {"scale": fluid.data("by", [1])}, {"by": np.float32([2])}, lambda h, w: (2 * h, 2 * w)),
    "a fed height": (
        lambda: {"out_shape": [fluid.data("to", [1], "int32"), 10]},
        {"to": np.int32([6])},
        lambda h, w: (6, 10),
    ),
    "an actual shape": (
        lambda: {"out_shape": [3, 3], "actual_shape": fluid.data("to", [2], "int32")},
        {"to": np.int32([1, 17])},
        lambda h, w: (1, 17),
    ),
}


@pytest.mark.parametrize(("arguments", "feeds", "new_shape"), SIZES.values(), ids=SIZES)
def test_images_of_any_size_and_their_gradients(images, arguments, feeds, new_shape):
    out = layers.resize_bilinear(images, **arguments())
    fluid.backward.append_backward(layers.reduce_sum(layers.square(out)))
    for batch, height, width in [(2, 10, 20), (1, 6, 10), (3, 37, 2), (0, 4, 4)]:
        x = drawn(batch, 2, height, width)
        rows, columns = map(stretching, (height, width), new_shape(height, width))
        expected = rows.T @ x @ columns
        found, found_gradient = run([out, "images@GRAD"], images=x, **feeds)
        np.testing.assert_allclose(found, expected, atol=1e-5)
        np.testing.assert_allclose(found_gradient, 2 * rows @ expected @ columns.T, atol=1e-4)


def test_resizing_to_the_shape_of_other_images(images):
    fine = fluid.data("fine", [None, 2, None, None])
    out = fine + layers.resize_nearest(images, layers.shape(fine)[2:], align_corners=False)
    for factor in (2, 4):
        x, y = drawn(2, 2, 3, 5), drawn(2, 2, 3 * factor, 5 * factor)
        np.testing.assert_array_equal(run([out], images=x, fine=y)[0], y + x.repeat(factor, 2).repeat(factor, 3))


def test_bicubic_passes_through_the_old_elements(images):
    x = drawn(1, 2, 3, 4)
    [out] = run([layers.image_resize(images, [5, 13], resample="BICUBIC")], images=x)
    np.testing.assert_array_equal(out[..., ::2, ::4], x)


def test_an_even_colour_stays_as_it_is(images):
    out = layers.resize_bilinear(layers.cast(images, "uint8"), [23, 31], align_corners=False, align_mode=0)
    assert (run([out], images=np.full((1, 2, 7, 9), 255, "float32"))[0] == 255).all()


@pytest.mark.parametrize("size", [(0, 3), (3, -1)])
def test_a_fed_size_must_be_positive(images, size):
    out = layers.resize_bilinear(images, fluid.data("size", [2], "int32"))
    with pytest.raises(ProgramError, match=r"test_interpolation.py:\d+: bilinear_interp"):
        run([out], images=drawn(1, 2, 3, 3), size=np.int32(size))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        ("layers.image_resize(image)", "needs out_shape or a positive scale"),
        ("layers.image_resize(image, scale=-1)", "got scale=-1"),
        ("layers.image_resize(image, scale=1e30)", "scale"),
        ("layers.image_resize(image, [0, 3])", "2 positive sizes"),
        ("layers.image_resize(image, [np.inf, 3])", "2 positive sizes"),
        ("layers.image_resize(image, 3)", "2 positive sizes"),
        ("layers.image_resize(image, scale=2, resample='AREA')", "resample must be one of"),
        ("layers.image_resize(image, scale=2, align_mode=2)", "align_mode must be 0 or 1"),
        ("layers.image_resize(volume, scale=2)", "4 axes"),
        ("layers.resize_trilinear(volume, scale=2, data_format='NCHW')", "NCDHW or NDHWC"),
        ("layers.image_resize_short(fluid.data('any', [-1, 3, -1, -1]), 8)", "images of known size"),
        ("layers.image_resize_short(image, 0)", "out_short_len must be a positive number"),
    ],
)
def test_refuses(call, text):
    with pytest.raises(ProgramError, match=re.escape(text)) as raised:
        describe(fluid, call)
    assert str(raised.value).startswith("<string>:1: ")
