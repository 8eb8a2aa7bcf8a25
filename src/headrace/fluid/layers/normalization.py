"""Layers that normalise their input."""

from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.dense import flat_size
from headrace.fluid.layers.windows import channel_axis
from headrace.fluid.param_attr import ParamAttr, ParamSpec

__all__ = ["batch_norm", "inplace_abn", "l2_normalize", "layer_norm", "lrn"]


def channel_shape(x: Variable, data_layout: str) -> tuple[int, ...]:
    """That of a parameter with one number for each channel."""
    return x.shape[1:2] if channel_axis(data_layout, 2, "data_layout") == 1 else x.shape[-1:]


def _with_running_statistics(
    helper: LayerHelper, names: tuple[str | None, str | None], averaged: bool, in_place: bool, **attrs: Any
) -> Variable:
    """Append batch_norm or its like, with its parameters. `names` are those of the running mean and variance."""
    x, dtype, layer = helper.input(), helper.input_dtype(), helper.layer_type
    if helper.param_attr is False or helper.bias_attr is False:
        raise user_line().error(f"{layer} cannot do without its scale or bias", "use ParamAttr(trainable=False)")
    shape = channel_shape(x, attrs["data_layout"])

    def running(name: str | None, start: float) -> Variable:
        attr = ParamAttr(name, Constant(start), trainable=False, do_model_average=averaged)
        statistic: Variable = helper.create_parameter(attr, shape, dtype)
        statistic.stop_gradient = True
        return statistic

    scale = helper.create_parameter(helper.param_attr, shape, dtype, default_initializer=Constant(1))
    bias = helper.create_parameter(helper.bias_attr, shape, dtype, is_bias=True)
    mean, variance = running(names[0], 0), running(names[1], 1)
    saved_mean, saved_variance, y = helper.emit(
        layer,
        {"X": x, "Scale": scale, "Bias": bias, "Mean": mean, "Variance": variance},
        ["SavedMean", "SavedVariance", "Y"],
        into={"MeanOut": mean, "VarianceOut": variance, "Y": x if in_place else None},
        **attrs,
    )
    saved_mean.stop_gradient = saved_variance.stop_gradient = True
    return y


def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Variable:
    """Standardise each channel over the batch, then scale and shift it.

    Running averages of the statistics take their place with `is_test` or `use_global_stats`.

    Unlike Fluid, with `is_test` it has the gradient of what it computes, where Fluid has none.
    """
    helper = LayerHelper("batch_norm", input=input, param_attr=param_attr, bias_attr=bias_attr, act=act, name=name)
    y = _with_running_statistics(
        helper,
        (moving_mean_name, moving_variance_name),
        do_model_average_for_mean_and_var,
        in_place,
        momentum=momentum,
        epsilon=epsilon,
        is_test=is_test,
        data_layout=data_layout,
        use_global_stats=use_global_stats,
    )
    return helper.append_activation(y)


def inplace_abn(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
    act_alpha: float = 1.0,
) -> Variable:
    """`batch_norm`, then "leaky_relu" or "elu" with `act_alpha` if asked. The result overwrites `input`."""
    return _with_running_statistics(
        LayerHelper("inplace_abn", input=input, param_attr=param_attr, bias_attr=bias_attr, name=name),
        (moving_mean_name, moving_variance_name),
        do_model_average_for_mean_and_var,
        in_place=True,
        momentum=momentum,
        epsilon=epsilon,
        is_test=is_test,
        data_layout=data_layout,
        use_global_stats=use_global_stats,
        activation=act,
        alpha=act_alpha,
    )


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """Standardise over the axes from `begin_norm_axis` on, then apply a learned `scale` and `shift` if asked."""
    helper = LayerHelper("layer_norm", input=input, act=act, name=name)
    dtype, shape = helper.input_dtype(), [flat_size(input.shape[begin_norm_axis:])]
    gain = helper.create_parameter(param_attr if scale else False, shape, dtype, default_initializer=Constant(1))
    bias = helper.create_parameter(bias_attr if shift else False, shape, dtype, is_bias=True)
    mean, variance, y = helper.emit(
        "layer_norm",
        {"X": input, "Scale": gain, "Bias": bias},
        ["Mean", "Variance", "Y"],
        epsilon=epsilon,
        begin_norm_axis=begin_norm_axis,
    )
    mean.stop_gradient = variance.stop_gradient = True
    return helper.append_activation(y)


def lrn(
    input: Variable,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Divide by `(k + alpha * s) ** beta`, where `s` sums the squares of the `n` nearest channels."""
    base, out = LayerHelper("lrn", name=name).emit(
        "lrn", {"X": input}, ["MidOut", "Out"], n=n, k=k, alpha=alpha, beta=beta, data_format=data_format
    )
    base.stop_gradient = True
    return out


def l2_normalize(x: Variable, axis: int | None, epsilon: float = 1e-12, name: str | None = None) -> Variable:
    """Scale to length 1 along `axis`. None means 1, and a vector is normalised whatever `axis` is."""
    helper = LayerHelper("l2_normalize", x=x, name=name)
    axis = 0 if len(helper.input("x").shape) == 1 else 1 if axis is None else axis
    return helper.emit("norm", {"X": x}, ["Out", "Norm"], axis=axis, epsilon=epsilon)[0]
