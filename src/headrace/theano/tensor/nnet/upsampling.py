"""Bilinear enlargement of images."""

from math import gcd
from typing import Any

from headrace.theano.problems import problem
from headrace.theano.settings import config
from headrace.theano.tensor import basic as T
from headrace.theano.tensor.nnet.geometry import whole_numbers
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def bilinear_kernel_1D(ratio: Any, normalize: bool = True) -> TensorVariable:
    tent = T.cast(ratio - abs(T.arange(1 - ratio, ratio)), config.floatX)
    return T.true_div(tent, T.cast(ratio, config.floatX)) if normalize else tent


def bilinear_kernel_2D(ratio: Any, normalize: bool = True) -> TensorVariable:
    down, across = ratio if isinstance(ratio, tuple) else (ratio, ratio)
    return T.outer(bilinear_kernel_1D(across, normalize), bilinear_kernel_1D(down, normalize)).T


def _stretched(x: TensorVariable, axis: int, up: int, down: int) -> TensorVariable:
    """By the factor `up / down`. The edges are repeated."""
    ticks = T.arange(0, x.shape[axis] * up, down) - (up - 1) // 2
    share = T.shape_padright(T.cast(ticks % up, x.dtype) / T.constant(up, dtype=x.dtype), x.ndim - 1 - axis)
    below, above = (T.take(x, ticks // up + offset, axis, mode="clip") for offset in (0, 1))
    return T.add(below * (1 - share), above * share)


def bilinear_upsampling(
    input: Any,
    ratio: Any = None,
    frac_ratio: Any = None,
    batch_size: Any = None,
    num_input_channels: Any = None,
    use_1D_kernel: bool = True,
) -> TensorVariable:
    """`frac_ratio` is a numerator and a denominator, or such a pair for each axis. What follows it has no effect."""
    x = as_tensor_variable(input)
    if (ratio is None) == (frac_ratio is None):
        raise problem(ValueError, "give either ratio or frac_ratio")
    if x.ndim != 4 or not x.type.is_float:
        raise problem(TypeError, f"bilinear_upsampling takes floats with 4 axes, got a {x.type}")
    fractions = (ratio, 1) if frac_ratio is None else frac_ratio
    for axis, fraction in zip((2, 3), fractions if isinstance(fractions[0], tuple) else [fractions] * 2):
        up, down = whole_numbers(fraction, 2, 1, "a ratio's numerator and denominator")
        x = _stretched(x, axis, up // gcd(up, down), down // gcd(up, down))
    return x
