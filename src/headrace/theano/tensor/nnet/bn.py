"""Batch normalisation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.theano.problems import problem
from headrace.theano.settings import config
from headrace.theano.tensor import basic as T
from headrace.theano.tensor.shapes import axis_of
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

_LEAST_EPSILON = 1e-5


def batch_normalization(inputs: Any, gamma: Any, beta: Any, mean: Any, std: Any, mode: str = "low_mem") -> Any:
    """The two modes are the same."""
    if mode not in ("low_mem", "high_mem"):
        raise problem(ValueError, f"mode must be 'low_mem' or 'high_mem', got {mode!r}")
    return T.sub(inputs, mean) * T.true_div(gamma, std) + beta


def _normalised_axes(rank: int, axes: Any) -> list[int]:
    if isinstance(axes, str) and axes in ("per-activation", "spatial"):
        return [0] if axes == "per-activation" else [0, *range(2, rank)]
    if not isinstance(axes, list | tuple | np.ndarray) or not len(axes):
        raise problem(ValueError, f"axes must be 'per-activation', 'spatial' or a list of axes, got {axes!r}")
    return sorted({axis_of(rank, axis) for axis in axes})


def _aligned(x: TensorVariable, axes: Sequence[int], *given: Any) -> list[TensorVariable]:
    """Parameters have all the axes of `x`, or only those that are not normalised."""
    parameters, kept = list(map(as_tensor_variable, given)), [axis for axis in range(x.ndim) if axis not in axes]
    ranks = [each.ndim for each in parameters]
    if set(ranks) == {x.ndim}:
        return [T.addbroadcast(each, *axes) for each in parameters]
    if set(ranks) != {len(kept)}:
        raise problem(ValueError, f"the parameters must all have {len(kept)} axes or all {x.ndim}, got {ranks}")
    return [T.dimshuffle(each, [kept.index(at) if at in kept else "x" for at in range(x.ndim)]) for each in parameters]


def _inverse_deviation(variance: TensorVariable, epsilon: float) -> TensorVariable:
    if epsilon < _LEAST_EPSILON:
        raise problem(ValueError, f"epsilon must be at least {_LEAST_EPSILON}, got {epsilon}")
    return T.inv(T.sqrt(variance + T.cast(np.array(epsilon, config.floatX), variance.dtype)))


def batch_normalization_train(
    inputs: Any,
    gamma: Any,
    beta: Any,
    axes: Any = "per-activation",
    epsilon: float = 1e-4,
    running_average_factor: Any = 0.1,
    running_mean: Any = None,
    running_var: Any = None,
) -> tuple[TensorVariable, ...]:
    """The result, the mean and the inverse deviation; then the new running mean and variance, if those are given."""
    if (running_mean is None) != (running_var is None):
        raise problem(ValueError, "give both running_mean and running_var, or neither")
    x = as_tensor_variable(inputs)
    axes = _normalised_axes(x.ndim, axes)
    scale, shift, *running = _aligned(x, axes, gamma, beta, *[running_mean, running_var] * (running_mean is not None))
    mean = T.mean(x, axes, keepdims=True)
    variance = T.mean(T.sqr(x - mean), axes, keepdims=True)
    statistics = [mean, inverse := _inverse_deviation(variance, epsilon)]
    if running:
        count = T.cast(T.mul(*(x.shape[axis] for axis in axes)), mean.dtype)
        share = T.cast(running_average_factor, mean.dtype)
        for old, new in zip(running, (mean, variance * (count / (count - 1)))):
            statistics.append(T.patternbroadcast(old * (1 - share) + new * share, old.broadcastable))
    if as_tensor_variable(gamma).ndim != x.ndim:
        statistics = [T.dimshuffle(each, [at for at in range(x.ndim) if at not in axes]) for each in statistics]
    return (x - mean) * (scale * inverse) + shift, *statistics


def batch_normalization_test(
    inputs: Any, gamma: Any, beta: Any, mean: Any, var: Any, axes: Any = "per-activation", epsilon: float = 1e-4
) -> Any:
    x = as_tensor_variable(inputs)
    scale, shift, centre, variance = _aligned(x, _normalised_axes(x.ndim, axes), gamma, beta, mean, var)
    return (x - centre) * (scale * _inverse_deviation(variance, epsilon)) + shift
