"""Small groups of layers that are often used together."""

from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layers.activations import sigmoid
from headrace.fluid.layers.arithmetic import elementwise_mul, matmul, scale
from headrace.fluid.layers.classification import softmax
from headrace.fluid.layers.convolution import conv2d
from headrace.fluid.layers.dense import fc
from headrace.fluid.layers.normalization import batch_norm
from headrace.fluid.layers.pooling import pool2d
from headrace.fluid.layers.sampling import dropout
from headrace.fluid.layers.sequences import sequence_conv, sequence_pool
from headrace.fluid.layers.shapes import reshape, split, transpose
from headrace.fluid.layers.windows import PaddingSpec, Sides
from headrace.fluid.missing import missing_names
from headrace.fluid.param_attr import ParamSpec

__all__ = ["glu", "img_conv_group", "scaled_dot_product_attention", "sequence_conv_pool", "simple_img_conv_pool"]


def simple_img_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: Sides,
    pool_size: Sides,
    pool_stride: Sides,
    pool_padding: PaddingSpec = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Sides = 1,
    conv_padding: PaddingSpec = 0,
    conv_dilation: Sides = 1,
    conv_groups: int = 1,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Variable:
    """conv2d, then pool2d."""
    geometry = conv_stride, conv_padding, conv_dilation, conv_groups
    x = conv2d(input, num_filters, filter_size, *geometry, param_attr, bias_attr, use_cudnn, act)
    return pool2d(x, pool_size, pool_type, pool_stride, pool_padding, global_pooling, use_cudnn)


def _for_each_convolution(count: int, argument: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, list | tuple) else [given] * count
    if len(values) != count:
        raise user_line().error(f"img_conv_group has {count} convolutions, but {len(values)} values in {argument}")
    return values


def img_conv_group(
    input: Variable,
    conv_num_filter: Sequence[int],
    pool_size: Sides,
    conv_padding: int | Sequence[PaddingSpec] = 1,
    conv_filter_size: int | Sequence[Sides] = 3,
    conv_act: str | None = None,
    param_attr: ParamSpec = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0.0,
    pool_stride: Sides = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Variable:
    """A block of VGG: convolutions, each perhaps with batch norm and dropout, then pooling.

    A setting of the convolutions is either one value for all of them or a list with one for each.
    """
    if not isinstance(conv_num_filter, list | tuple):
        raise TypeError(f"img_conv_group takes a list as conv_num_filter, got {type(conv_num_filter).__name__}")
    settings = {
        "conv_filter_size": conv_filter_size,
        "conv_padding": conv_padding,
        "param_attr": param_attr,
        "conv_with_batchnorm": conv_with_batchnorm,
        "conv_batchnorm_drop_rate": conv_batchnorm_drop_rate,
    }
    columns = [_for_each_convolution(len(conv_num_filter), *setting) for setting in settings.items()]
    x = input
    for filters, size, padding, attr, normalised, drop_rate in zip(conv_num_filter, *columns):
        act = None if normalised else conv_act
        x = conv2d(x, filters, size, padding=padding, param_attr=attr, use_cudnn=use_cudnn, act=act)
        if normalised:
            x = batch_norm(x, act=conv_act)
            x = dropout(x, drop_rate) if abs(drop_rate) > 1e-5 else x
    return pool2d(x, pool_size, pool_type, pool_stride, use_cudnn=use_cudnn)


def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: ParamSpec = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: ParamSpec = None,
) -> Variable:
    """sequence_conv, then sequence_pool."""
    x = sequence_conv(input, num_filters, filter_size, bias_attr=bias_attr, param_attr=param_attr, act=act)
    return sequence_pool(x, pool_type)


def glu(input: Variable, dim: int = -1) -> Variable:
    """A gated linear unit: the first half along `dim`, times the sigmoid of the second."""
    values, gates = split(input, 2, dim)
    return elementwise_mul(values, sigmoid(gates))


def scaled_dot_product_attention(
    queries: Variable, keys: Variable, values: Variable, num_heads: int = 1, dropout_rate: float = 0.0
) -> Variable:
    """Attention over [batch, time, width]. With several heads, each input first goes through an `fc` of its width.

    Unlike Fluid, it lets the time vary as well as the batch, and so appends fewer reshapes.
    """
    given = queries, keys, values
    if any(len(x.shape) != 3 or num_heads <= 0 or x.shape[2] <= 0 or x.shape[2] % num_heads for x in given):
        wanted, found = (
            f"[batch, time, width] with widths that {num_heads} heads divide",
            [list(x.shape) for x in given],
        )
        raise user_line().error(f"scaled_dot_product_attention needs {wanted}, got {found}")

    def by_head(x: Variable) -> Variable:
        return transpose(reshape(fc(x, x.shape[2], 2), [0, 0, num_heads, x.shape[2] // num_heads]), [0, 2, 1, 3])

    asked, offered, held = given if num_heads == 1 else map(by_head, given)
    weights = softmax(matmul(scale(asked, offered.shape[-1] ** -0.5), offered, transpose_y=True))
    mixed = matmul(dropout(weights, dropout_rate) if dropout_rate else weights, held)
    return mixed if num_heads == 1 else reshape(transpose(mixed, [0, 2, 1, 3]), [0, 0, values.shape[2]])


__getattr__ = missing_names("paddle.fluid.nets")
