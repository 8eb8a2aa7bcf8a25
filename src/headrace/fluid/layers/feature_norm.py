"""Layers that normalise or rescale the channels of each example, and one that normalises weights."""

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant, Normal
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.dense import flat_size
from headrace.fluid.layers.normalization import channel_shape
from headrace.fluid.param_attr import ParamSpec

__all__ = ["affine_channel", "group_norm", "instance_norm", "spectral_norm"]


def affine_channel(
    x: Variable,
    scale: Variable | None = None,
    bias: Variable | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    act: str | None = None,
) -> Variable:
    """Multiply each channel by its `scale` and add its `bias`, both of which are needed: a frozen batch norm."""
    helper = LayerHelper("affine_channel", name=name, act=act)
    inputs = {"X": x, "Scale": scale, "Bias": bias}
    return helper.append_activation(helper.emit("affine_channel", inputs, data_layout=data_layout))


def group_norm(
    input: Variable,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Standardise each example over each group of channels. It has a scale or a bias only if given its attribute.

    Unlike Fluid, it gives the true gradient also where there is no scale, and where a scale is 0.
    """
    helper = LayerHelper("group_norm", input=input, act=act, name=name)
    dtype, shape = helper.input_dtype(), channel_shape(input, data_layout)
    scale = helper.create_parameter(param_attr or False, shape, dtype, default_initializer=Constant(1))
    bias = helper.create_parameter(bias_attr or False, shape, dtype, is_bias=True)
    outputs = {slot: helper.create_variable(stop_gradient=slot != "Y") for slot in ("Mean", "Variance", "Y")}
    inputs = {"X": input, "Scale": scale, "Bias": bias}
    y = helper.emit("group_norm", inputs, "Y", into=outputs, epsilon=epsilon, groups=groups, data_layout=data_layout)
    return helper.append_activation(y)


def instance_norm(
    input: Variable,
    epsilon: float = 1e-05,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    name: str | None = None,
) -> Variable:
    """Standardise each channel of each example, then scale and shift it."""
    helper = LayerHelper("instance_norm", input=input, name=name)
    dtype, shape = helper.input_dtype(), channel_shape(input, "NCHW")
    if param_attr is False or bias_attr is False:
        raise user_line().error("instance_norm cannot do without its scale or bias", "use ParamAttr(trainable=False)")
    scale = helper.create_parameter(param_attr, shape, dtype, default_initializer=Constant(1))
    inputs = {"X": input, "Scale": scale, "Bias": helper.create_parameter(bias_attr, shape, dtype, is_bias=True)}
    mean, variance, y = helper.emit("instance_norm", inputs, ["SavedMean", "SavedVariance", "Y"], epsilon=epsilon)
    mean.stop_gradient = variance.stop_gradient = True
    return y


def spectral_norm(
    weight: Variable, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: str | None = None
) -> Variable:
    """Divide by the largest singular value of `weight`, as a matrix with a row for each position on `dim`.

    That is estimated by `power_iters` steps, which begin from the same random vectors on every run.

    Unlike Fluid, it gives the true gradient. Fluid's leaves out the effect of each weight on all the others.
    """
    helper = LayerHelper("spectral_norm", weight=weight, name=name)
    dtype, others = helper.input_dtype("weight"), list(weight.shape)
    if not -len(others) <= dim < len(others):
        raise user_line().error(f"spectral_norm: {weight.name} has no axis {dim}")
    sizes = others.pop(dim), flat_size(others)
    u, v = (helper.create_parameter(None, [size], dtype, default_initializer=Normal(0, 1)) for size in sizes)
    u.stop_gradient = v.stop_gradient = True
    inputs, out = {"Weight": weight, "U": u, "V": v}, helper.create_variable()
    return helper.emit("spectral_norm", inputs, into={"Out": out}, dim=dim, power_iters=power_iters, eps=eps)
