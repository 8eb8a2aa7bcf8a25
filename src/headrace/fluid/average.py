"""A running mean, kept in Python."""

from typing import Any

from headrace.fluid.metrics import _require_numbers, _require_samples, _require_weight
from headrace.fluid.missing import missing_names

__all__ = ["WeightedAverage"]


class WeightedAverage:
    """The weighted mean of the numbers or arrays that were added since the last `reset`."""

    numerator: Any
    denominator: Any

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.numerator = self.denominator = None

    def add(self, value: Any, weight: Any) -> None:
        _require_numbers(value=value)
        _require_weight(weight=weight)
        total, weights = (0, 0) if self.denominator is None else (self.numerator, self.denominator)
        self.numerator, self.denominator = total + value * weight, weights + weight

    def eval(self) -> Any:
        _require_samples(self, self.denominator)
        return self.numerator / self.denominator


__getattr__ = missing_names("paddle.fluid.average")
