"""Layers that divide by the size of a neighbourhood, an item or a batch."""

import math

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.graph import require
from headrace.program.caffe.schema import enum_name


def normalized_batch(
    layer: LayerEmitter, x: Tensor, epsilon: float, statistics: tuple[Tensor, Tensor] | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with mean 0 and variance 1 in each channel, by `statistics` or else by its own; and those it used."""
    channels = x.shape[x.axis(1)]
    zeros, ones = layer.full([channels], 0), layer.full([channels], 1)
    if statistics is None and math.prod(x.shape) == channels:  # where Fluid's operator passes the data through
        return x * 0, x.reshape(layer.fixed(x)[1]), zeros
    inputs, is_global = (x, ones, zeros, *(statistics or (zeros, zeros))), statistics is not None
    top, mean, variance, *_ = layer.outputs(
        "batch_norm", *inputs, epsilon=epsilon, momentum=0.0, use_global_stats=is_global
    )
    return top, mean, variance


@layer_type("BatchNorm")
def batch_norm(layer: LayerEmitter, x: Tensor) -> Tensor:
    """Its blobs are decaying sums: of the means, of the variances, and of 1."""
    given, channels = layer.spec.batch_norm_param, x.shape[x.axis(1)]
    means, variances, count = (layer.weight([size], is_learned=False) for size in (channels, channels, 1))
    if given.use_global_stats if given.HasField("use_global_stats") else not layer.is_training:
        is_unset = count.test("equal", 0)
        share = ((1 - is_unset) / (count + is_unset)).with_gradient_of(None)
        return normalized_batch(layer, x, given.eps, (means * share, variances * share))[0]
    top, mean, variance = normalized_batch(layer, x, given.eps)
    samples = x.count(0, 1) * x.count(2)
    for total, term in (means, mean), (variances, variance * (samples / (samples - 1).at_least(1))), (count, 1.0):
        layer.update(total, total * given.moving_average_fraction + term)
    return top


@layer_type("LRN")
def lrn(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.lrn_param
    size = given.local_size
    require(size % 2 == 1, f"local_size must be odd, got {size}")
    if enum_name(given, "norm_region") == "ACROSS_CHANNELS":
        return x.then("lrn", n=size, k=given.k, alpha=given.alpha / size, beta=given.beta)
    window = {"ksize": [size] * 2, "paddings": [size // 2] * 2, "exclusive": False}
    energy = x.then("square").then("pool2d", pooling_type="avg", **window)
    return x * energy.affine(given.alpha, 1).then("pow", factor=-given.beta)


@layer_type("MVN")
def mean_and_variance(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.mvn_param
    items = x.then("flatten2", axis=1 if given.across_channels else min(2, x.rank))
    top = items - items.then("reduce_mean", dim=[1], keep_dim=True)
    if given.normalize_variance:
        top /= softened_root(top.then("square").then("reduce_mean", dim=[1], keep_dim=True), given.eps) + given.eps
    return top.reshape_to(*x.sizes())


def softened_root(x: Tensor, epsilon: float) -> Tensor:
    """The square root, with a gradient that divides by the root plus `epsilon`, and so is finite at 0."""
    root = x.then("sqrt")
    return root.with_gradient_of(x / root.affine(2, 2 * epsilon).with_gradient_of(None))
