"""Probability distributions, whose methods append operators.

Their parameters are variables, or numbers, lists and arrays, which become float32. They broadcast together, and
describe one distribution for each element.
"""

import math
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.framework.arithmetic import combine
from headrace.fluid.layers.activations import exp, log, square
from headrace.fluid.layers.matrices import eye
from headrace.fluid.layers.reductions import reduce_max, reduce_sum
from headrace.fluid.layers.sampling import gaussian_random, uniform_random
from headrace.fluid.layers.shapes import reshape, shape
from headrace.fluid.layers.tensor import assign, cast, zeros_like

__all__ = ["Categorical", "MultivariateNormalDiag", "Normal", "Uniform"]

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
Same = TypeVar("Same")

# For operands whose ranks may differ, where `+` and its like would line up the first axis of a batch.
_add, _sub, _mul, _div = (partial(combine, f"elementwise_{name}") for name in ("add", "sub", "mul", "div"))
_above, _below = partial(combine, "greater_than"), partial(combine, "less_than")


def _parameter(given: Any) -> Variable:
    if isinstance(given, Variable):
        return given
    if not isinstance(given, Real | list | tuple | np.ndarray):
        raise TypeError(f"{user_line()}: a distribution takes numbers or Variables, got {type(given).__name__}")
    return assign(np.array(given, np.float32, ndmin=1))


def _of_same_kind(one: Same, other: Any) -> Same:
    if not isinstance(other, type(one)):
        raise TypeError(f"{user_line()}: kl_divergence needs another {type(one).__name__}, got {type(other).__name__}")
    return other


def _sample_shape(leading: Sequence[int], batch: Variable) -> list[int | Variable]:
    return [*leading, *(size if size >= 0 else shape(batch)[axis] for axis, size in enumerate(batch.shape))]


class Distribution:
    """What a distribution may offer. As in Fluid, each has only some of these."""

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{user_line()}: {type(self).__name__} has no {method}, as in Fluid")

    def sample(self) -> Variable:
        raise self._lacks("sample")

    def entropy(self) -> Variable:
        raise self._lacks("entropy")

    def kl_divergence(self, other: Any) -> Variable:
        raise self._lacks("kl_divergence")

    def log_prob(self, value: Variable) -> Variable:
        raise self._lacks("log_prob")


class Uniform(Distribution):
    """Equally likely anywhere between `low` and `high`.

    Unlike Fluid, which for parameters that are not Variables draws half its samples below `low`, it keeps to the range.
    """

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high = _parameter(low), _parameter(high)
        self._is_scalar = isinstance(low, Real) and isinstance(high, Real)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Variable:  # type: ignore[override]
        """Samples with that shape in front of the parameters', which two plain numbers lack."""
        width = _sub(self.high, self.low)
        draws = uniform_random(_sample_shape(shape, width), width.dtype, 0.0, 1.0, seed)
        out = _add(_mul(draws, width), self.low)
        return reshape(out, list(shape) or [1]) if self._is_scalar else out

    def log_prob(self, value: Variable) -> Variable:
        """The log of the density: minus infinity at the limits and beyond."""
        above, below = (cast(test, value.dtype) for test in (_above(value, self.low), _below(value, self.high)))
        return _sub(log(_mul(above, below)), self.entropy())

    def entropy(self) -> Variable:
        return log(_sub(self.high, self.low))


class Normal(Distribution):
    """With the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = _parameter(loc), _parameter(scale)
        self._is_scalar = isinstance(loc, Real) and isinstance(scale, Real)

    def _scales(self) -> Variable:
        """One for each distribution."""
        return _add(self.scale, zeros_like(self.loc))

    def _squared_distance(self, value: Variable) -> Variable:
        """From the mean, in standard deviations."""
        return square(_div(_sub(value, self.loc), self.scale))

    def sample(self, shape: Sequence[int], seed: int = 0) -> Variable:  # type: ignore[override]
        """Samples with that shape in front of the parameters', which two plain numbers lack. Gradients reach both."""
        scales = self._scales()
        draws = gaussian_random(_sample_shape(shape, scales), seed=seed, dtype=scales.dtype)
        out = _add(_mul(draws, scales), self.loc)
        return reshape(out, list(shape) or [1]) if self._is_scalar else out

    def log_prob(self, value: Variable) -> Variable:
        """The log of the density."""
        out: Variable = _sub(self._squared_distance(value) * -0.5, log(self.scale)) - _LOG_ROOT_TWO_PI
        return out

    def entropy(self) -> Variable:
        out: Variable = log(self._scales()) + (_LOG_ROOT_TWO_PI + 0.5)
        return out

    def kl_divergence(self, other: "Normal") -> Variable:
        other = _of_same_kind(self, other)
        return _normal_divergence(square(_div(self.scale, other.scale)), other._squared_distance(self.loc))


def _normal_divergence(variance_ratio: Variable, squared_distance: Variable) -> Variable:
    """The distance between the means is in standard deviations of the second distribution."""
    out: Variable = (_add(variance_ratio - log(variance_ratio), squared_distance) - 1.0) * 0.5
    return out


class Categorical(Distribution):
    """A choice along the last axis, whose chances are the softmax of `logits`. Results keep that axis, with size 1."""

    def __init__(self, logits: Any) -> None:
        self.logits = _parameter(logits)

    def _log_chances(self) -> Variable:
        # Not log_softmax, which levels off far below the largest logit.
        shifted = self.logits - reduce_max(self.logits, -1, keep_dim=True)
        out: Variable = shifted - log(reduce_sum(exp(shifted), -1, keep_dim=True))
        return out

    def entropy(self) -> Variable:
        logs = self._log_chances()
        return reduce_sum(exp(logs) * logs * -1.0, -1, keep_dim=True)

    def kl_divergence(self, other: "Categorical") -> Variable:
        logs = self._log_chances()
        return reduce_sum(exp(logs) * (logs - _of_same_kind(self, other)._log_chances()), -1, keep_dim=True)


class MultivariateNormalDiag(Distribution):
    """With the vector `loc` as its mean, and the diagonal matrix `scale` as its covariance.

    Unlike Fluid, it reads only the diagonal of `scale`: other elements get no gradient, and cannot spoil a result.
    """

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = _parameter(loc), _parameter(scale)
        if len(self.scale.shape) != 2 or not 0 < self.scale.shape[0] == self.scale.shape[1]:
            raise user_line().error(f"scale must be a square matrix of known size, got {list(self.scale.shape)}")

    def _variances(self) -> Variable:
        return reduce_sum(self.scale * eye(self.scale.shape[0], dtype=self.scale.dtype), 1)

    def entropy(self) -> Variable:
        return reduce_sum(log(self._variances()) * 0.5 + (_LOG_ROOT_TWO_PI + 0.5))

    def kl_divergence(self, other: "MultivariateNormalDiag") -> Variable:
        theirs = _of_same_kind(self, other)._variances()
        return reduce_sum(_normal_divergence(self._variances() / theirs, square(_sub(self.loc, other.loc)) / theirs))
