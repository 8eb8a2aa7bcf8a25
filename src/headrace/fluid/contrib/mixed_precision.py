"""Mixed-precision training. It is in bfloat16, which has the range of float32, so no loss needs scaling."""

from collections.abc import Collection, Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid import layers, unique_name
from headrace.fluid.backward import Callback, Variables
from headrace.fluid.clip import Gradients, Pair
from headrace.fluid.framework import Operator, Program, Variable
from headrace.fluid.optimizer.base import Optimizer
from headrace.fluid.optimizer.wrappers import checked_optimizer

__all__ = ["AutoMixedPrecisionLists", "decorate"]

_PRODUCTS = {"conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "fc", "matmul", "mul"}


class AutoMixedPrecisionLists:
    """Only the factors of large matmuls and convolutions are rounded, so those cannot be put on the black list.

    Unlike Fluid, the white list has no effect: other operators stay in float32.
    """

    def __init__(
        self,
        custom_white_list: Collection[str] | None = None,
        custom_black_list: Collection[str] | None = None,
        custom_black_varnames: Collection[str] | None = None,
    ) -> None:
        hint = "train in float32, or with HEADRACE_TF32=1"
        if refused := sorted(_PRODUCTS.intersection(custom_black_list or ())):
            raise user_line().error(f"custom_black_list cannot keep {' or '.join(refused)} in float32", hint)
        if custom_black_varnames:
            raise user_line().error("custom_black_varnames is not supported", hint)


class OptimizerWithMixedPrecision:
    """What `decorate` returns."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = checked_optimizer(optimizer, "optimizer")
        self._loss: Variable | None = None
        name = unique_name.generate("loss_scaling")
        self._scaling: Variable = layers.create_global_var([1], 1.0, "float32", True, name=name)

    def get_loss_scaling(self) -> Variable:
        """It is always 1."""
        return self._scaling

    def get_scaled_loss(self) -> Variable | None:
        """The loss itself, once it has been given."""
        return self._loss

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> list[Pair]:
        self._mark(loss)
        return self._optimizer.backward(loss, startup_program, parameter_list, no_grad_set, callbacks)

    def apply_gradients(self, params_grads: Gradients) -> list[Operator]:
        return self._optimizer.apply_gradients(params_grads)

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
    ) -> tuple[list[Operator], list[Pair]]:
        self._mark(loss)
        return self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)

    def _mark(self, loss: Variable) -> None:
        self._loss, loss.block.program._mixes_precision = loss, True


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: Any = 2**15,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
) -> OptimizerWithMixedPrecision:
    """An optimizer whose program, on CUDA, multiplies in bfloat16. On other devices it stays in float32.

    Unlike Fluid, which uses float16, it neither scales the loss nor skips a step whose gradients are not finite, and
    the arguments after `amp_lists` have no effect.
    """
    return OptimizerWithMixedPrecision(optimizer)
