"""Functions that append operators to the default program and return their outputs."""

from headrace.fluid.layers import control_flow, nn, ops
from headrace.fluid.layers.activations import *  # noqa: F403
from headrace.fluid.layers.arithmetic import *  # noqa: F403
from headrace.fluid.layers.classification import (
    accuracy,
    cross_entropy,
    label_smooth,
    log_softmax,
    sigmoid_cross_entropy_with_logits,
    softmax,
    softmax_with_cross_entropy,
)
from headrace.fluid.layers.convolution import conv2d, conv2d_transpose, pad2d
from headrace.fluid.layers.dense import embedding, fc
from headrace.fluid.layers.io import data
from headrace.fluid.layers.logic import *  # noqa: F403
from headrace.fluid.layers.losses import (
    cos_sim,
    huber_loss,
    kldiv_loss,
    log_loss,
    mse_loss,
    smooth_l1,
    square_error_cost,
)
from headrace.fluid.layers.normalization import batch_norm, l2_normalize, layer_norm, lrn
from headrace.fluid.layers.pooling import adaptive_pool2d, pool2d
from headrace.fluid.layers.reductions import *  # noqa: F403
from headrace.fluid.layers.sampling import (
    dropout,
    gaussian_random,
    gaussian_random_batch_size_like,
    uniform_random,
    uniform_random_batch_size_like,
)
from headrace.fluid.layers.shapes import *  # noqa: F403
from headrace.fluid.layers.tensor import *  # noqa: F403
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.layers")
