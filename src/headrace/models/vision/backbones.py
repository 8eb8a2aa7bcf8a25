"""Convolutional networks. Their parameters have the names that timm and torchvision give them."""

from collections.abc import Sequence

import numpy as np

from headrace import fluid
from headrace.fluid import ParamAttr, Variable, layers

SMALL_SIDE = 64
"""Images up to this size are not shrunk by the first layers."""

_RESNET_BLOCKS = {18: [2, 2, 2, 2], 34: [3, 4, 6, 3], 50: [3, 4, 6, 3], 101: [3, 4, 23, 3], 152: [3, 8, 36, 3]}
_RESNET_BLOCKS |= {6 * count + 2: [count] * 3 for count in (1, 2, 3, 5, 9)}  # those for CIFAR, in three stages

_MOBILENET_STAGES = (1, 2, 2, 6, 2)


def normalized(pixels: Variable, mean: Sequence[float] = (0.5,), deviation: Sequence[float] = (0.25,)) -> Variable:
    """From bytes in [images, height, width, channels], as decoders give them, to floats with the channels first."""
    centre, spread = (layers.assign(255 * np.array(each, "float32")) for each in (mean, deviation))
    return layers.transpose((layers.cast(pixels, "float32") - centre) / spread, [0, 3, 1, 2])


def conv_bn(
    x: Variable,
    name: str,
    filters: int,
    side: int = 3,
    stride: int | tuple[int, int] = 1,
    act: str | None = "relu",
    groups: int = 1,
    first_scale: float = 1.0,
) -> Variable:
    """`name` has a {} for "conv" and "bn", or ends in a dot for "0" and "1"."""
    conv, norm = (name + "0", name + "1") if name.endswith(".") else (name.format("conv"), name.format("bn"))
    x = layers.conv2d(x, filters, side, stride, side // 2, groups=groups, param_attr=f"{conv}.weight", bias_attr=False)
    return layers.batch_norm(
        x,
        act,
        param_attr=ParamAttr(f"{norm}.weight", fluid.initializer.Constant(first_scale)),
        bias_attr=f"{norm}.bias",
        moving_mean_name=f"{norm}.running_mean",
        moving_variance_name=f"{norm}.running_var",
    )


def residual_block(x: Variable, name: str, width: int, stride: int = 1, is_bottleneck: bool = False) -> Variable:
    """It starts as the identity, which lets a short training take a high rate."""
    with fluid.name_scope(name):
        if is_bottleneck:
            inner = conv_bn(conv_bn(x, name + ".{}1", width, 1), name + ".{}2", width, 3, stride)
            change = conv_bn(inner, name + ".{}3", 4 * width, 1, act=None, first_scale=0)
        else:
            change = conv_bn(conv_bn(x, name + ".{}1", width, 3, stride), name + ".{}2", width, act=None, first_scale=0)
        if stride > 1 or x.shape[1] != change.shape[1]:
            x = conv_bn(x, f"{name}.downsample.", change.shape[1], 1, stride, act=None)
        return layers.relu(x + change)


def resnet(x: Variable, depth: int, width: int, is_small: bool) -> Variable:
    x = conv_bn(x, "{}1", width) if is_small else layers.pool2d(conv_bn(x, "{}1", width, 7, 2), 3, "max", 2, 1)
    blocks = _RESNET_BLOCKS[depth]
    for stage, count in enumerate(blocks):
        for block in range(count):
            stride = 2 if stage and not block else 1
            x = residual_block(x, f"layer{stage + 1}.{block}", width << stage, stride, depth >= 50 and len(blocks) == 4)
    return x


def mobilenet(x: Variable, width: int, is_small: bool) -> Variable:
    """Version 1. For small images it lacks its first stride and its last two stages."""
    x = conv_bn(x, "{}1", width, 3, 1 if is_small else 2)
    for stage, count in enumerate(_MOBILENET_STAGES[: 3 if is_small else None]):
        for block in range(count):
            with fluid.name_scope(name := f"layer{stage + 1}.{block}"):
                x = conv_bn(x, name + ".{}1", x.shape[1], 3, 2 if stage and not block else 1, groups=x.shape[1])
                x = conv_bn(x, name + ".{}2", width << stage + 1, 1)
    return x
