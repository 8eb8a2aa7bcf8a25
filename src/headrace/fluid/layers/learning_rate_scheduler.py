"""Learning rates that change from step to step. All the schedules of a program share one persistable counter."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from numbers import Real
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable, default_main_program
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.activations import ceil, cos, exp, floor
from headrace.fluid.layers.arithmetic import elementwise_min
from headrace.fluid.layers.branches import Switch
from headrace.fluid.layers.spellings import any_layer
from headrace.fluid.layers.tensor import assign, cast, create_global_var, fill_constant

__all__ = [
    *("autoincreased_step_counter", "cosine_decay", "exponential_decay", "inverse_time_decay", "linear_lr_warmup"),
    *("natural_exp_decay", "noam_decay", "piecewise_decay", "polynomial_decay"),
]
__getattr__ = any_layer

Rate = float | Variable


def autoincreased_step_counter(counter_name: str | None = None, begin: int = 1, step: int = 1) -> Variable:
    """An int64 that starts at `begin - 1`, and gains `step` as each run begins. A second call gives the same one."""
    helper, name = LayerHelper("global_step_counter"), counter_name or "@STEP_COUNTER@"
    declared = {"shape": [1], "dtype": "int64", "persistable": True, "stop_gradient": True, "belong_to_optimizer": True}
    counter, is_new = helper.create_or_get_global_variable(name, **declared)
    if is_new:
        helper.set_variable_initializer(counter, Constant(begin - 1, force_cpu=True))
        counter.block._prepend_op("increment", {"X": counter}, {"Out": counter}, {"step": step})
    return counter


def _decay_step_counter(begin: int = 0) -> Variable:
    """The number of this run, as a float32. The first schedule of a program decides where it begins."""
    return cast(autoincreased_step_counter("@LR_DECAY_COUNTER@", begin), "float32")


@contextmanager
def _schedule(begin: int = 0, **periods: Any) -> Iterator[Variable]:
    """Gives the number of the run, and marks the operators made meanwhile. `periods` are what a schedule divides by."""
    for name, period in periods.items():
        if not isinstance(period, Variable) and not (isinstance(period, Real) and float(period) > 0):
            raise user_line().error(f"{name} must be a number above 0, got {period!r}")
    with default_main_program()._lr_schedule_guard():
        yield _decay_step_counter(begin)


def _by_periods(rate: Callable[[Variable], Variable], decay_steps: float, staircase: bool) -> Variable:
    with _schedule(decay_steps=decay_steps) as step:
        periods = step / decay_steps
        return rate(floor(periods) if staircase else periods)


def _number(value: float) -> Variable:
    return fill_constant([1], "float32", float(value))


def exponential_decay(learning_rate: Rate, decay_steps: float, decay_rate: float, staircase: bool = False) -> Variable:
    """`learning_rate * decay_rate ** (step / decay_steps)`. With `staircase`, the quotient is rounded down."""
    return _by_periods(lambda periods: learning_rate * decay_rate**periods, decay_steps, staircase)


def natural_exp_decay(learning_rate: Rate, decay_steps: float, decay_rate: float, staircase: bool = False) -> Variable:
    """`learning_rate * exp(-decay_rate * step / decay_steps)`. With `staircase`, the quotient is rounded down."""
    return _by_periods(lambda periods: learning_rate * exp(-decay_rate * periods), decay_steps, staircase)


def inverse_time_decay(learning_rate: Rate, decay_steps: float, decay_rate: float, staircase: bool = False) -> Variable:
    """`learning_rate / (1 + decay_rate * step / decay_steps)`. With `staircase`, the quotient is rounded down."""
    return _by_periods(lambda periods: learning_rate / (1 + decay_rate * periods), decay_steps, staircase)


def polynomial_decay(
    learning_rate: Rate, decay_steps: float, end_learning_rate: float = 0.0001, power: float = 1.0, cycle: bool = False
) -> Variable:
    """Falls to `end_learning_rate` over `decay_steps`, as a `power` of the share of them that is left.

    With `cycle`, the end then moves on to the next multiple of `decay_steps`, again and again.
    """
    with _schedule(decay_steps=decay_steps) as step:
        end: Rate = decay_steps
        if cycle:
            cycles, zero, one = ceil(step / decay_steps), _number(0), _number(1)
            with Switch() as switch, switch.case(step == zero):
                assign(one, cycles)
            end = decay_steps * cycles
        else:
            step = elementwise_min(step, _number(decay_steps))
        rate: Variable = (learning_rate - end_learning_rate) * (1 - step / end) ** power + end_learning_rate
        return rate


def piecewise_decay(boundaries: Sequence[float], values: Sequence[float]) -> Variable:
    """`values[i]` for the first `i` whose boundary is above the step, and after them all the last value."""
    if len(values) != len(boundaries) + 1:
        found = f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, got {len(values)}"
        raise user_line().error(f"piecewise_decay: {found}")
    with _schedule() as step, Switch() as switch:
        rate = create_global_var([1], 0, "float32", persistable=True, name="learning_rate")
        for boundary, value in zip(boundaries, values):
            end, level = _number(boundary), _number(value)
            with switch.case(step < end):
                assign(level, rate)
        level = _number(values[-1])
        with switch.default() if len(boundaries) else nullcontext():
            return assign(level, rate)


def noam_decay(d_model: float, warmup_steps: float, learning_rate: Rate = 1.0) -> Variable:
    """Rises in a line for `warmup_steps`, and then is `learning_rate / sqrt(d_model * step)`. Steps count from 1."""
    with _schedule(1, d_model=d_model, warmup_steps=warmup_steps) as step:
        falling, rising = step**-0.5, warmup_steps**-1.5 * step
        rate: Variable = learning_rate * d_model**-0.5 * elementwise_min(falling, rising)
        return rate


def cosine_decay(learning_rate: Rate, step_each_epoch: float, epochs: float) -> Variable:
    """Falls to 0 over `epochs` along half a cosine wave, and is level within each epoch."""
    with _schedule(step_each_epoch=step_each_epoch, epochs=epochs) as step:
        epoch = floor(step / step_each_epoch)
        return learning_rate * 0.5 * (cos(epoch * math.pi / epochs) + 1)


def linear_lr_warmup(learning_rate: Rate, warmup_steps: float, start_lr: float, end_lr: float) -> Variable:
    """Goes in a line from `start_lr` towards `end_lr` for `warmup_steps`, and from then on is `learning_rate`."""
    dtype = learning_rate.dtype if isinstance(learning_rate, Variable) else "float32"
    rate = create_global_var([1], 0, dtype, persistable=True, name="learning_rate_warmup")
    with _schedule() as step, Switch() as switch:
        with switch.case(step < warmup_steps):
            # With no steps of warming up the branch is never taken, and any divisor will do.
            early = start_lr + (float(end_lr) - float(start_lr)) * (step / (float(warmup_steps) or 1))
            assign(early if early.dtype == rate.dtype else cast(early, dtype), rate)
        with switch.default():
            assign(learning_rate if isinstance(learning_rate, Variable) else _number(learning_rate), rate)
    return rate
