"""What a comparison of programs cannot show of the network layers: their results in a test, and their refusals."""

import re

import numpy as np
import pytest
from fluid.layers.describe import describe

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.ops import gradient_ops

IMAGES = np.random.RandomState(0).uniform(-1, 3, (5, 2, 3, 4)).astype("float32")


@pytest.fixture
def images():
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard(), interpreting():
        yield fluid.data("images", [None, 2, 3, 4])


def run(program, *fetches):
    return fluid.Executor(fluid.CPUPlace()).run(program, {"images": IMAGES}, fetches)


def test_a_test_program_normalises_with_the_running_statistics(images):
    out = layers.batch_norm(images, momentum=0.75)
    test_program = fluid.default_main_program().clone(for_test=True)
    fluid.Executor(fluid.CPUPlace()).run(fluid.default_startup_program())
    run(fluid.default_main_program(), out)

    mean = 0.25 * IMAGES.mean((0, 2, 3), keepdims=True)
    variance = 0.75 + 0.25 * IMAGES.var((0, 2, 3), keepdims=True)
    for _ in range(2):
        np.testing.assert_allclose(run(test_program, out)[0], (IMAGES - mean) / np.sqrt(variance + 1e-5), atol=1e-6)


@pytest.mark.parametrize(("implementation", "scale"), [("downgrade_in_infer", 0.75), ("upscale_in_train", 1)])
def test_a_test_program_drops_nothing(images, implementation, scale):
    out = layers.dropout(images, 0.25, dropout_implementation=implementation)
    np.testing.assert_array_equal(run(fluid.default_main_program().clone(for_test=True), out)[0], IMAGES * scale)


def test_adaptive_pooling_tells_where_each_maximum_was(images):
    alone = layers.adaptive_pool2d(images, [3, 1])
    out, positions = layers.adaptive_pool2d(images, [3, 1], require_index=True)
    assert (alone.name, positions.name) == ("max_pool2d_with_index_0.tmp_0", "max_pool2d_with_index_1.tmp_1")
    maxima, found = run(fluid.default_main_program(), out, positions)
    np.testing.assert_array_equal(maxima[..., 0], IMAGES.max(3))
    np.testing.assert_array_equal(found[..., 0], IMAGES.argmax(3) + np.arange(0, 12, 4))


def test_batch_norm_in_place_has_no_gradient(images):
    out = layers.batch_norm(images, in_place=True)
    with pytest.raises(ProgramError, match="no gradient with in_place=True"):
        gradient_ops(out.op._desc, fluid.framework.grad_var_name)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        ("layers.fc(fluid.data('any', [-1, -1, -1]), 3)", "needs a fixed shape"),
        ("fluid.embedding(label, [9, 2], is_distributed=True, dtype='int64')", "holds float32 or float64"),
        ("layers.embedding(label, [9])", "size must be [rows, width]"),
        ("layers.embedding(label, [9, 2], padding_idx=-10)", "padding_idx -10 is outside"),
        ("layers.conv2d(x, 2, 3)", "needs NCHW images"),
        ("layers.conv2d(image, 2, 0)", "must be positive"),
        ("layers.conv2d(image, 2, 2.5)", "filter_size must be a whole number"),
        ("layers.conv2d(image, 3, 3, groups=3)", "4 channels do not divide into 3 groups"),
        ("layers.conv2d(image, 2, 3, padding='FULL')", "padding must be SAME, VALID"),
        ("layers.conv2d(image, 2, 3, padding=[[0, 0], [1, 1], [0, 0], [0, 0]])", "cannot pad the batch or the"),
        ("layers.conv2d(image, 2, 3, data_format='CHW')", "data_format must be NCHW or NHWC"),
        ("layers.conv2d_transpose(image, 2)", "needs filter_size, or output_size"),
        ("layers.conv2d_transpose(image, 2, 20, dilation=0)", "dilation must be positive"),
        ("layers.conv3d(image, 2, 3)", "needs NCDHW images"),
        ("layers.conv3d(volume, 2, [3, 3])", "filter_size must be a whole number, or a list of 3"),
        ("layers.conv3d_transpose(volume, 2, 9, data_format='NHWC')", "data_format must be NCDHW or NDHWC"),
        ("layers.pool3d(volume)", "pool3d needs pool_size"),
        ("layers.adaptive_pool3d(image, 2)", "5 axes"),
        ("layers.pad2d(image, [one, 0, 0, 0])", "paddings cannot be given as a Variable"),
        ("layers.pool2d(image)", "needs pool_size"),
        ("layers.pool2d(image, 2, pool_padding='VALID', ceil_mode=True)", "ceil_mode"),
        ("layers.adaptive_pool2d(image, 2, 'avg', True)", "require_index needs"),
        ("layers.batch_norm(image, bias_attr=False)", "cannot do without its scale or bias"),
        ("layers.label_smooth(x, epsilon=2)", "epsilon must be from 0 to 1"),
        ("layers.uniform_random([one, 2])", "needs one integer"),
        ("fluid.nets.img_conv_group(image, [2, 2], 2, conv_padding=[1])", "1 values in conv_padding"),
    ],
)
def test_refuses(call, text):
    with pytest.raises(ProgramError, match=re.escape(text)) as raised:
        describe(fluid, call)
    assert str(raised.value).startswith("<string>:1: ")


def test_uniform_random_honours_its_dtype(images):
    [numbers] = run(fluid.default_main_program(), layers.uniform_random([3], "float64"))
    assert numbers.dtype == np.float64
