"""MXNet's schedules for the learning rate. Each is a function of the number of updates alone."""

import math
from typing import Any

from headrace.errors import user_line


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise user_line().error(message)


class LRScheduler:
    def __init__(
        self, base_lr: float = 0.01, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        _require(warmup_steps >= 0, f"warmup_steps must not be negative, got {warmup_steps}")
        _require(warmup_begin_lr <= base_lr, f"warmup_begin_lr is {warmup_begin_lr}, which is above base_lr")
        _require(warmup_mode in ("linear", "constant"), f"warmup_mode must be linear or constant, not {warmup_mode!r}")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_begin_lr, self.warmup_mode = warmup_steps, warmup_begin_lr, warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        share = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + share * (self.warmup_final_lr - self.warmup_begin_lr)

    def __call__(self, num_update: int) -> float:
        return self.get_warmup_lr(num_update) if num_update < self.warmup_steps else self._rate(num_update)

    def _rate(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class FactorScheduler(LRScheduler):
    """The rate shrinks by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(self, step: int, factor: float = 1, stop_factor_lr: float = 1e-8, *more: Any, **named: Any) -> None:
        super().__init__(*more, **named)
        _require(step >= 1 and factor <= 1, f"step must be at least 1 and factor at most 1, got {step} and {factor}")
        self.step, self.factor, self.stop_factor_lr = step, factor, stop_factor_lr

    def _rate(self, num_update: int) -> float:
        falls = math.ceil(num_update / self.step) - 1
        return max(self.base_lr * self.factor**falls, self.stop_factor_lr) if falls > 0 else self.base_lr


class MultiFactorScheduler(LRScheduler):
    """The rate shrinks by `factor` after each of the updates that `step` lists."""

    def __init__(self, step: list[int], factor: float = 1, *more: Any, **named: Any) -> None:
        super().__init__(*more, **named)
        rises = isinstance(step, list) and bool(step) and all(low < high for low, high in zip([0, *step], step))
        _require(rises and factor <= 1, f"step must be a rising list and factor at most 1, got {step} and {factor}")
        self.step, self.factor = step, factor

    def _rate(self, num_update: int) -> float:
        return self.base_lr * self.factor ** sum(num_update > each for each in self.step)


class _Descent(LRScheduler):
    """From `base_lr`, as it was given, to `final_lr` at `max_update`."""

    def __init__(self, max_update: int, base_lr: float = 0.01, final_lr: float = 0, *more: Any, **named: Any) -> None:
        super().__init__(base_lr, *more, **named)
        _require(max_update > self.warmup_steps, f"max_update must be above {self.warmup_steps}, got {max_update}")
        self.max_update, self.final_lr = max_update, final_lr

    def _rate(self, num_update: int) -> float:
        progress = min((num_update - self.warmup_steps) / (self.max_update - self.warmup_steps), 1)
        return self.final_lr + (self.warmup_final_lr - self.final_lr) * self._height(progress)

    def _height(self, progress: float) -> float:
        raise NotImplementedError


class PolyScheduler(_Descent):
    def __init__(self, max_update: int, base_lr: float = 0.01, pwr: float = 2, *more: Any, **named: Any) -> None:
        super().__init__(max_update, base_lr, *more, **named)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(_Descent):
    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
