"""Optimizers that work through another one."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NoReturn

from headrace.errors import user_line
from headrace.fluid import layers
from headrace.fluid.backward import Callback, Variables, variable_names
from headrace.fluid.clip import Gradients, Pair
from headrace.fluid.framework import Operator, Program, Variable, default_startup_program, name_scope, program_guard
from headrace.fluid.optimizer.base import Optimizer, as_number


def checked_optimizer(optimizer: Optimizer, argument: str) -> Optimizer:
    if not hasattr(optimizer, "minimize") or isinstance(optimizer, type):
        raise TypeError(f"{user_line()}: {argument} must be an optimizer such as SGD(0.1), got {optimizer!r}")
    return optimizer


class RecomputeOptimizer(Optimizer):
    """Trains as `optimizer` does in less memory, by computing again what lies between checkpoints.

    Call `_set_checkpoints` before `minimize`. The results of loops, branches and recurrent layers are always kept.

    Unlike Fluid, a recomputed batch norm does not move its running statistics a second time, so that the numbers are
    those of `optimizer` alone.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = checked_optimizer(optimizer, "optimizer")
        super().__init__(optimizer._learning_rate, optimizer._parameter_list)
        self._learning_rate_map, self._opti_name_list = optimizer._learning_rate_map, optimizer._opti_name_list
        self._checkpoints: list[str] | None = None

    def _set_checkpoints(self, checkpoints: Variables) -> None:
        """The variables to keep for the backward pass, such as the output of each block of layers."""
        self._checkpoints = variable_names(checkpoints, "checkpoints")

    def load(self, stat_dict: Any) -> NoReturn:
        """Refused, as in Fluid."""
        raise NotImplementedError("RecomputeOptimizer has no state of its own to load: use fluid.io.load_persistables")

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> list[Pair]:
        """Append a backward pass that recomputes, and return parameters with their gradients."""
        if self._checkpoints is None:
            raise user_line().error("RecomputeOptimizer has no checkpoints", "call _set_checkpoints first")
        return self._append_backward(loss, parameter_list, no_grad_set, callbacks, self._checkpoints)

    def apply_gradients(self, params_grads: Gradients) -> list[Operator]:
        """That of the inner optimizer."""
        return self._optimizer.apply_gradients(params_grads)


class LookaheadOptimizer:
    """Every `k` steps, slow copies of the parameters move `alpha` of the way to them, and they start again from there.

    The slow copies begin as the startup program leaves the parameters.

    Unlike Fluid, where evaluating would change the parameters, a program cloned for testing does not count as a step.
    """

    type = "lookahead"

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5) -> None:
        self.inner_optimizer = checked_optimizer(inner_optimizer, "inner_optimizer")
        self.alpha, self.k = as_number(alpha, "alpha"), k
        if not 0 <= self.alpha <= 1:
            raise user_line().error(f"LookaheadOptimizer: alpha must be from 0 to 1, got {alpha}")
        if not isinstance(k, int | Integral) or k < 1:
            raise user_line().error(f"LookaheadOptimizer: k must be a whole number above 0, got {k!r}")

    def minimize(self, loss: Variable, startup_program: Program | None = None) -> tuple[list[Operator], list[Pair]]:
        """Make each run of the program of `loss` a training step. Returns the updates, and the gradients."""
        updates, params_grads = self.inner_optimizer.minimize(loss, startup_program=startup_program)
        program = loss.block.program
        block = program.current_block()
        start = len(block.ops)
        with program_guard(program, startup_program), program._optimized_guard([]), name_scope("lookahead"):
            k = layers.create_global_var([1], self.k, "int32", True, name="lookahead_k")
            alpha = layers.create_global_var([1], self.alpha, "float32", True, name="lookahead_alpha")
            step = layers.increment(layers.create_global_var([1], 0, "int32", True, name="lookahead_step"))
            # Weights of 0 and 1 choose, in place of a branch: so this joins the update's own pass over memory.
            is_due = layers.cast(step % k == 0, "float32")
            pull = is_due * alpha
            for fast in program.all_parameters():
                slow = _slow_copy(fast)
                layers.assign(fast * pull + slow * (1 - pull), slow)
                layers.assign(slow * is_due + fast * (1 - is_due), fast)
        return [*updates, *block.ops[start:]], params_grads


def _slow_copy(param: Variable) -> Variable:
    if param._desc.is_growing_table:
        raise user_line().error(f"LookaheadOptimizer cannot keep a slow copy of the growing table {param.name}")
    declared: dict[str, Any] = {"name": f"{param.name}@SLOW", "shape": param.shape, "dtype": param.dtype}
    startup = default_startup_program().global_block()
    first = startup.create_var(persistable=True, **declared)
    startup.append_op("assign", {"X": startup.vars.get(param.name) or startup._clone_variable(param)}, {"Out": first})
    return param.block.create_var(persistable=True, **declared)
