"""The forks' layers that normalise and then apply a learned scale."""

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.normalization import normalized_batch
from headrace.graph import require
from headrace.program.caffe.schema import enum_name

_SEGNET_FIELDS = "scale_filler", "shift_filler", "bn_mode"
_PSPNET_FIELDS = "slope_filler", "bias_filler", "momentum", "eps", "frozen"
_SEGNET_EPSILON = 1e-9


@layer_type("Normalize")
def normalize(layer: LayerEmitter, x: Tensor) -> Tensor:
    given, channels = layer.spec.norm_param, x.shape[x.axis(1)]
    filler = given.scale_filler if given.HasField("scale_filler") else 1.0
    scale = layer.weight(() if given.channel_shared else (channels,), filler)
    _, unit = layer.outputs("norm", x.reshape(0, -1) if given.across_spatial else x, axis=1, epsilon=given.eps)
    unit = unit.reshape_to(*x.sizes()) if given.across_spatial else unit
    return unit.then("elementwise_mul", scale, axis=-1 if given.channel_shared else 1)


@layer_type("BN", tops=(1, 3))
def bn(layer: LayerEmitter, x: Tensor) -> list[Tensor]:
    """Two forks have a layer of this name. Its fields, or its number of `param` entries, tell which is meant."""
    segnets, pspnets = (list(filter(layer.spec.bn_param.HasField, each)) for each in (_SEGNET_FIELDS, _PSPNET_FIELDS))
    require(not (segnets and pspnets), f"mixes the fields {segnets} of SegNet's BN with {pspnets} of PSPNet's")
    shape = 1, x.shape[x.axis(1)], 1, 1
    has_statistics = bool(pspnets) or (not segnets and len(layer.spec.param) > 2)
    return [_pspnet_bn(layer, x, shape)] if has_statistics else _segnet_bn(layer, x, shape)


def _scaled(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return x.then("elementwise_mul", scale.reshape(-1), axis=1).then("elementwise_add", shift.reshape(-1), axis=1)


def _segnet_bn(layer: LayerEmitter, x: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    """It keeps no statistics: for inference, a script has folded them into the scale and shift."""
    given = layer.spec.bn_param
    scale, shift = layer.weight(shape, given.scale_filler), layer.weight(shape, given.shift_filler)
    if enum_name(given, "bn_mode") == "INFERENCE":
        return [_scaled(x, scale, shift)]
    top, *statistics = normalized_batch(layer, x, _SEGNET_EPSILON)
    return [_scaled(top, scale, shift), *(each.reshape(*shape).with_gradient_of(None) for each in statistics)]


def _pspnet_bn(layer: LayerEmitter, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    given = layer.spec.bn_param
    scale, shift = (layer.weight(shape, filler, not given.frozen) for filler in (given.slope_filler, given.bias_filler))
    averages = [layer.weight(shape, start, is_learned=False) for start in (0.0, float(given.frozen))]
    if given.frozen or not layer.is_training:
        mean, variance = (each.with_gradient_of(None).reshape(-1) for each in averages)
        return _scaled(normalized_batch(layer, x, given.eps, (mean, variance))[0], scale, shift)
    top, *statistics = normalized_batch(layer, x, given.eps)
    for average, latest in zip(averages, statistics):
        layer.update(average, average * given.momentum + latest.reshape(*shape) * (1 - given.momentum))
    return _scaled(top, scale, shift)
