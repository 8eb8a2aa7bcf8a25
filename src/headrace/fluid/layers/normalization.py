"""Layers that normalise their input."""

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.dense import flat_size
from headrace.fluid.layers.windows import channel_axis
from headrace.fluid.param_attr import ParamAttr, ParamSpec

__all__ = ["batch_norm", "l2_normalize", "layer_norm", "lrn"]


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
    helper = LayerHelper("batch_norm", input=input, act=act, name=name)
    dtype = helper.input_dtype()
    if param_attr is False or bias_attr is False:
        raise user_line().error("batch_norm cannot do without its scale or bias", "use ParamAttr(trainable=False)")
    shape = input.shape[1:2] if channel_axis(data_layout, 2, "data_layout") == 1 else input.shape[-1:]

    def running(name: str | None, start: float) -> Variable:
        attr = ParamAttr(name, Constant(start), trainable=False, do_model_average=do_model_average_for_mean_and_var)
        statistic: Variable = helper.create_parameter(attr, shape, dtype)
        statistic.stop_gradient = True
        return statistic

    scale = helper.create_parameter(param_attr, shape, dtype, default_initializer=Constant(1))
    bias = helper.create_parameter(bias_attr, shape, dtype, is_bias=True)
    mean, variance = running(moving_mean_name, 0), running(moving_variance_name, 1)
    saved_mean, saved_variance, y = helper.emit(
        "batch_norm",
        {"X": input, "Scale": scale, "Bias": bias, "Mean": mean, "Variance": variance},
        ["SavedMean", "SavedVariance", "Y"],
        into={"MeanOut": mean, "VarianceOut": variance, "Y": input if in_place else None},
        momentum=momentum,
        epsilon=epsilon,
        is_test=is_test,
        data_layout=data_layout,
        use_global_stats=use_global_stats,
    )
    saved_mean.stop_gradient = saved_variance.stop_gradient = True
    return helper.append_activation(y)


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
