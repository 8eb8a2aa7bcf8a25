"""Averages of the parameters over training, which can stand in for them for a while."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from headrace.errors import user_line
from headrace.fluid import layers, unique_name
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, Variable, default_main_program, name_scope, program_guard
from headrace.fluid.layers.arithmetic import sums
from headrace.fluid.optimizer.base import Optimizer, as_number
from headrace.fluid.regularizer import WeightDecayRegularizer

_EMA_COUNTER = "@EMA_STEP_COUNTER@"


def _averaged_parameters() -> list[Variable]:
    averaged: list[Variable] = [
        param for param in default_main_program().all_parameters() if param.do_model_average is not False
    ]
    for param in averaged:
        if param._desc.is_growing_table:
            hint = "give its ParamAttr do_model_average=False"
            raise user_line().error(f"the growing table {param.name} cannot be averaged", hint)
    return averaged


def _borrowed(var: Variable) -> Variable:
    """The same variable of the scope, declared in the program being built."""
    return default_main_program().global_block()._clone_variable(var)


def _cast_like(x: Variable, like: Variable) -> Variable:
    return x if x.dtype == like.dtype else layers.cast(x, like.dtype)


class _Average:
    """Two small programs swap the parameters for their averages, and back."""

    def _total_and_weight(self, param: Variable) -> tuple[Variable, Variable]:
        """Append the operators for a weighted sum of the values of `param`, and for the sum of the weights."""
        raise NotImplementedError

    def _build_programs(self, params: Sequence[Variable], backup_names: Sequence[str]) -> None:
        self.apply_program, self.restore_program = Program(), Program()
        for param, backup_name in zip(params, backup_names):
            with program_guard(self.apply_program), unique_name.guard(f"{param.name}@AVERAGE@"):
                held = _borrowed(param)
                backup = layers.assign(held, layers.create_tensor(param.dtype, backup_name, persistable=True))
                total, weight = self._total_and_weight(param)
                is_empty = layers.cast(weight <= 0, param.dtype)
                layers.assign((total + held * is_empty) / (_cast_like(weight, param) + is_empty), held)
            with program_guard(self.restore_program):
                layers.assign(_borrowed(backup), _borrowed(param))

    @contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Swap the parameters for their averages: for a `with` statement, or for good without `need_restore`."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        """Bring back the parameters that the last `apply` replaced."""
        executor.run(self.restore_program)


class ModelAverage(_Average, Optimizer):
    """The mean of each parameter over the last full window of steps and the present one. Make it after `minimize`.

    A window closes at `average_window_rate` times all the steps so far, within the two limits. `regularization` has
    no effect.

    Unlike Fluid, where they become NaN, parameters stay as they are if it is applied before the first step.
    """

    def __init__(
        self,
        average_window_rate: float,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        regularization: WeightDecayRegularizer | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(0.0, regularization=regularization, name=name)
        if min_average_window > max_average_window:
            found = f"min_average_window is {min_average_window}, above max_average_window of {max_average_window}"
            raise user_line().error(f"ModelAverage: {found}")
        self.average_window = as_number(average_window_rate, "average_window_rate")
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        params = _averaged_parameters()
        backup_names = [unique_name.generate(f"{param.name}.tmp") for param in params]
        for param, backup_name in zip(params, backup_names):
            with param.block.program._optimized_guard([param, backup_name]), name_scope("move_average"):
                self._accumulate(param)
        self._build_programs(params, backup_names)

    def _accumulate(self, param: Variable) -> None:
        state = {name: self._add_accumulator(name, param) for name in ("sum_1", "sum_2", "sum_3")}
        for name in ("num_accumulates", "old_num_accumulates", "num_updates"):
            state[name] = self._add_accumulator(name, param, "int64", shape=[1])
        inputs, outputs = ({f"{side}_{name}": var for name, var in state.items()} for side in ("in", "out"))
        attrs = {name: getattr(self, name) for name in ("average_window", "min_average_window", "max_average_window")}
        param.block.program.current_block().append_op("average_accumulates", {"param": param, **inputs}, outputs, attrs)

    def _total_and_weight(self, param: Variable) -> tuple[Variable, Variable]:
        def added(*names: str) -> Variable:
            return sums([_borrowed(self._get_accumulator(name, param)) for name in names])

        return added("sum_1", "sum_2", "sum_3"), added("num_accumulates", "old_num_accumulates")


class ExponentialMovingAverage(_Average):
    """An average of each parameter that starts at zero and keeps `decay` of itself at each step.

    Applying it divides it by `1 - decay ** steps`. With a variable `thres_steps`, the decay is at most
    `(1 + thres_steps) / (10 + thres_steps)`.

    Unlike Fluid, only training changes the averages. There each `apply` stores the quotient, so the averages grow with
    every evaluation, and a program cloned for testing counts steps too. Before the first step, `apply` leaves the
    parameters as they are, where Fluid zeroes them.
    """

    def __init__(self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None) -> None:
        self._decay, prefix = as_number(decay, "decay"), name or ""
        if not 0 <= self._decay < 1:
            raise user_line().error(f"ExponentialMovingAverage: decay must be at least 0 and below 1, got {decay}")
        if not isinstance(thres_steps, Variable | None):
            raise TypeError(f"{user_line()}: thres_steps must be a Variable that counts steps, got {thres_steps!r}")
        self._decay_var = layers.create_global_var([1], decay, "float32", True, name="scheduled_ema_decay_rate")
        if thres_steps is not None:
            with default_main_program()._lr_schedule_guard():
                steps, limit = _cast_like(thres_steps, self._decay_var), layers.assign(np.array([decay], "float32"))
                layers.assign(layers.elementwise_min((steps + 1) / (steps + 10), limit), self._decay_var)

        self._params = _averaged_parameters()
        self._ema_vars = {
            param.name: layers.create_global_var(
                param.shape, 0, param.dtype, True, name=unique_name.generate(f"{prefix}{param.name}_ema")
            )
            for param in self._params
        }
        self._build_programs(self._params, [unique_name.generate(f"{prefix}{p.name}.ema_tmp") for p in self._params])

    def update(self) -> None:
        """Have each run of the program take the parameters into the averages. Call it once, after `minimize`."""
        program = default_main_program()
        with program._lr_schedule_guard():
            layers.autoincreased_step_counter(_EMA_COUNTER)
        for param in self._params:
            average = self._ema_vars[param.name]
            with program._optimized_guard([param, average]), name_scope("moving_average"):
                layers.assign(average * self._decay_var + param * (1 - self._decay_var), average)

    def _total_and_weight(self, param: Variable) -> tuple[Variable, Variable]:
        steps = (
            default_main_program()
            .global_block()
            .create_var(name=_EMA_COUNTER, shape=[1], dtype="int64", persistable=True)
        )
        return _borrowed(self._ema_vars[param.name]), 1 - _borrowed(self._decay_var) ** steps
