"""Layers that work on each element alone."""

import math

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.graph import require


def _leaky(layer: LayerEmitter, x: Tensor, slope: float) -> Tensor:
    if not 0 <= slope <= 1:
        return x.then("prelu", layer.full([1], slope))
    return x.then("leaky_relu", alpha=slope) if slope else x.then("relu")


@layer_type("ReLU")
def relu(layer: LayerEmitter, x: Tensor) -> Tensor:
    slope = layer.spec.relu_param.negative_slope
    top = _leaky(layer, x, slope)
    # Caffe reads the bottom, which in place is the top too.
    return layer.as_caffe_differentiates(top) if layer.is_in_place and 0 <= slope <= 1 else top


@layer_type("ReLU6")
def relu6(layer: LayerEmitter, x: Tensor) -> Tensor:
    slope = layer.spec.relu6_param.negative_slope or layer.spec.relu_param.negative_slope
    return _leaky(layer, x, slope).at_most(6) if slope else x.then("relu6")


@layer_type("PReLU")
def prelu(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.prelu_param
    shape = () if given.channel_shared else (x.shape[x.axis(1)],)
    slopes = layer.weight(shape, given.filler if given.HasField("filler") else 0.25)
    return x.then("prelu", slopes, mode="all" if given.channel_shared else "channel")


@layer_type("ELU")
def elu(layer: LayerEmitter, x: Tensor) -> Tensor:
    return x.then("elu", alpha=layer.spec.elu_param.alpha)


@layer_type("Sigmoid")
def sigmoid(layer: LayerEmitter, x: Tensor) -> Tensor:
    return layer.as_caffe_differentiates(x.then("sigmoid"))


@layer_type("TanH")
def tanh(layer: LayerEmitter, x: Tensor) -> Tensor:
    return layer.as_caffe_differentiates(x.then("tanh"))


@layer_type("Softmax")
def softmax(layer: LayerEmitter, x: Tensor) -> Tensor:
    return layer.as_caffe_differentiates(x.then("softmax", axis=x.axis(layer.spec.softmax_param.axis)))


@layer_type("Swish")
def swish(layer: LayerEmitter, x: Tensor) -> Tensor:
    return x * x.affine(layer.spec.swish_param.beta).then("sigmoid")


@layer_type("Clip")
def clip(layer: LayerEmitter, x: Tensor) -> Tensor:
    return layer.full([1], layer.spec.clip_param.max).at_most(layer.full([1], layer.spec.clip_param.min).at_least(x))


@layer_type("AbsVal")
def absolute(layer: LayerEmitter, x: Tensor) -> Tensor:
    return x.then("abs")


@layer_type("BNLL")
def softplus(layer: LayerEmitter, x: Tensor) -> Tensor:
    return x.then("softplus")


@layer_type("Threshold")
def threshold(layer: LayerEmitter, x: Tensor) -> Tensor:
    return x.test("greater_than", layer.spec.threshold_param.threshold)


@layer_type("Power")
def power(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.power_param
    base = x.affine(given.scale, given.shift)
    if given.power == 0:
        return x.then("fill_any_like", value=1.0)
    return base if given.power == 1 else base.then("pow", factor=given.power)


def _log_of_base(base: float) -> float:
    require(base == -1 or base > 0, f"base must be positive, or -1 for e; got {base:g}")
    return 1 if base == -1 else math.log(base)


@layer_type("Exp")
def exp(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.exp_param
    rate = _log_of_base(given.base)
    return layer.as_caffe_differentiates(x.affine(rate * given.scale, rate * given.shift).then("exp"))


@layer_type("Log")
def log(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.log_param
    require(given.base != 1, "base cannot be 1")
    return x.affine(given.scale, given.shift).then("log") * (1 / _log_of_base(given.base))


@layer_type("Dropout")
def dropout(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.dropout_param
    require(0 <= given.dropout_ratio < 1, f"dropout_ratio must be at least 0 and below 1, got {given.dropout_ratio:g}")
    if not (layer.is_training or given.sample_weights_test):
        return x if given.scale_train else x.affine(1 - given.dropout_ratio)
    scaling = "upscale_in_train" if given.scale_train else "downgrade_in_infer"
    top, mask = layer.outputs("dropout", x, dropout_prob=given.dropout_ratio, dropout_implementation=scaling)
    layer.save(mask)
    return top
