"""Convolution, pooling and patches. Record with THEANO_FLAGS=cxx=,optimizer=None, or Theano needs a BLAS."""

from functools import partial

import numpy as np
from _kit import floats, run
from theano.tensor import nnet
from theano.tensor.nnet import abstract_conv, neighbours
from theano.tensor.signal import conv, pool

IMAGES, FILTERS = floats(2, 4, 5, 6), floats(2, 4, 3, 2)


def border_modes():
    modes = ["valid", "full", "half", 1, (2, 0), ((1, 0), (0, 2))]
    return run(lambda x, w: [nnet.conv2d(x, w, border_mode=mode) for mode in modes], IMAGES, FILTERS)


def strides_dilations_and_groups():
    options = {"subsample": (2, 1), "filter_dilation": (1, 2), "num_groups": 2, "border_mode": "half"}
    found = run(partial(nnet.conv2d, **options), IMAGES, floats(6, 2, 2, 3))
    single = IMAGES.astype("float32"), FILTERS.astype("float32")
    return found + run(partial(nnet.conv2d, subsample=(2, 3), filter_flip=False), *single)


def volumes():
    convolve = partial(nnet.conv3d, border_mode="half", subsample=(1, 2, 1))
    return run(convolve, floats(1, 2, 3, 4, 3), floats(2, 2, 2, 3, 1))


def transposed():
    def build(y, w):
        gradient = abstract_conv.AbstractConv2d_gradInputs(subsample=(2, 2), border_mode="half", filter_flip=False)
        return [
            nnet.conv2d_transpose(y, w, (None, 4, 6, 6), input_dilation=(2, 2)),
            nnet.conv2d_grad_wrt_inputs(y, w, (2, 4, y.shape[2] + 2, 4)),
            gradient(w, y, (3, 5)),
        ]

    return run(build, floats(2, 2, 2, 3), FILTERS)


def gradient_of_weights():
    gradient = partial(abstract_conv.conv2d_grad_wrt_weights, filter_shape=(2, 4, 3, 2), subsample=(2, 2))
    return run(gradient, IMAGES, floats(2, 2, 2, 3))


def separable_and_causal():
    found = run(partial(nnet.separable_conv2d, num_channels=4), IMAGES, floats(8, 1, 2, 2), floats(3, 8, 1, 1))
    causal = partial(abstract_conv.causal_conv1d, filter_shape=(2, 3, 2), filter_dilation=2)
    return found + run(causal, floats(2, 3, 5), floats(2, 3, 2))


def output_shapes():
    modes = ["valid", "full", "half", 2, ((1, 0), 3)]
    shapes = [abstract_conv.get_conv_output_shape((2, 3, 9, 8), (4, 3, 2, 3), mode, (2, 1), (3, 2)) for mode in modes]
    for extent in range(1, 9):
        for ignore in (False, True):
            shapes.append(pool.Pool.out_shape([extent] * 4, (1, 2, 3, 4), ignore, (3, 2, 2, 1), ndim=4))
    return [np.array(shapes)]


def upsampling():
    enlarge = abstract_conv.bilinear_upsampling
    found = run(lambda x: [enlarge(x, ratio) for ratio in (2, 3, 4)], floats(1, 2, 2, 3))
    found += run(partial(enlarge, frac_ratio=((7, 4), (5, 3)), use_1D_kernel=False), floats(1, 2, 3, 3))[:2]
    return found[:4] + found[5:] + [abstract_conv.bilinear_kernel_2D((2, 3)).eval()]


def old_convolutions():
    old = partial(nnet.conv.conv2d, image_shape=(2, 4, 5, 6), filter_shape=(2, 4, 3, 2), border_mode="full")
    found = run(old, IMAGES, FILTERS)
    for images, filters in [((4, 5), (2, 3)), ((2, 4, 5), (3, 2, 3)), ((2, 4, 5), (2, 3)), ((4, 5), (3, 2, 3))]:
        found += run(conv.conv2d, floats(*images), floats(*filters))
    return found


def _pooled(x, mode):
    options = [
        {"ws": (2, 2), "ignore_border": True},
        {"ds": (2, 4), "ignore_border": False},
        {"ds": (3, 1), "st": (2, 4), "ignore_border": False},
        {"ws": (7, 2), "ignore_border": False},
        {"ws": x.shape[-2:], "ignore_border": True},
    ]
    return [pool.pool_2d(x, mode=mode, **each) for each in options]


def pooling():
    modes = ["max", "sum", "average_inc_pad", "average_exc_pad"]
    return [each for mode in modes for each in run(partial(_pooled, mode=mode), floats(2, 5, 6))]


def padded_pooling():
    def build(x):
        modes = ["max", "sum", "average_inc_pad", "average_exc_pad"]
        return [pool.pool_2d(x, (3, 2), True, (2, 1), (1, 1), mode) for mode in modes]

    return run(build, floats(1, 2, 4, 5, high=0), gradients=False) + run(lambda x: build(x)[:3], floats(4, 5))


def ties_and_other_pooling():
    ties = np.round(floats(1, 1, 5, 6))
    found = run(partial(pool.pool_2d, ws=(2, 3), stride=(1, 2), ignore_border=True), ties)
    found += run(partial(pool.max_pool_2d_same_size, patch_size=(2, 2)), ties, gradients=False)
    found += run(partial(pool.pool_2d, ws=(2, 2), ignore_border=False), np.arange(-9, 0).reshape(3, 3))
    found += run(partial(pool.pool_2d, ws=(7, 2), ignore_border=True), floats(3, 4), gradients=False)
    return found + run(partial(pool.pool_3d, ws=(2, 2, 3), ignore_border=False), floats(2, 3, 4, 5))


def patches():
    modes = ["valid", "ignore_borders", "half", "full", "wrap_centered"]
    cut = neighbours.images2neibs
    found = run(lambda x: [cut(x, (3, 3), (2, 1), mode) for mode in modes], floats(1, 2, 5, 4), gradients=False)
    found += run(lambda x: cut(x, (2, 3)), floats(2, 1, 4, 6))
    return found + run(lambda x: neighbours.neibs2images(x, (2, 3), (2, 1, 4, 6)), floats(8, 6), gradients=False)[:1]
