"""The forks' layers that move or weigh whole channels."""

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.requirements import require_alike
from headrace.graph import require


@layer_type("Permute")
def permute(layer: LayerEmitter, x: Tensor) -> Tensor:
    """The axes that it does not name follow, in their old order."""
    named = [x.axis(axis) for axis in layer.spec.permute_param.order]
    require(len(set(named)) == len(named), f"names an axis twice in the order {named}")
    return x.transpose(named + [axis for axis in range(x.rank) if axis not in named])


@layer_type("ShuffleChannel")
def shuffle_channel(layer: LayerEmitter, x: Tensor) -> Tensor:
    group, channels = layer.spec.shuffle_channel_param.group, x.shape[x.axis(1)]
    require(group > 0 and channels % group == 0, f"group {group} must divide its {channels} channels")
    return x.then("shuffle_channel", group=group)


@layer_type("Axpy", bottoms=3)
def axpy(layer: LayerEmitter, factors: Tensor, x: Tensor, y: Tensor) -> Tensor:
    require_alike([x, y])
    fits = factors.rank >= 2 and factors.shape == (*x.shape[:2], *[1] * (factors.rank - 2))
    require(fits, f"needs a factor for each item and channel of {list(x.shape)}, got {list(factors.shape)}")
    return x.then("elementwise_mul", factors.reshape(0, 0), axis=0) + y
