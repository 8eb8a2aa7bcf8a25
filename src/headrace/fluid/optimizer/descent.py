"""Optimizers that step along the gradient, or a decaying sum of gradients."""

from collections.abc import Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.backward import Variables
from headrace.fluid.clip import GradientClipBase
from headrace.fluid.framework import Variable
from headrace.fluid.optimizer.base import Optimizer, as_number
from headrace.fluid.regularizer import WeightDecayRegularizer


class SGDOptimizer(Optimizer):
    """Steps against the gradient."""

    type = "sgd"


class DpsgdOptimizer(Optimizer):
    """SGD in which each gradient is cut to the norm `clip`, and gets normal noise of deviation `sigma / batch_size`.

    Unlike Fluid, which adds one number to the whole gradient and so hides nothing of the differences between its
    elements, each element gets noise of its own.
    """

    type = "dpsgd"

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        clip: float = 0.9,
        batch_size: float = 0.999,
        sigma: float = 1e-8,
        parameter_list: Variables | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list)
        self._clip, self._batch_size = as_number(clip, "clip"), as_number(batch_size, "batch_size")
        self._sigma = as_number(sigma, "sigma")
        self._seed: int | None = None

    def _attributes(self, param: Variable) -> dict[str, Any]:
        seed = self._seed or param.block.program.random_seed
        return {"clip": self._clip, "batch_size": self._batch_size, "sigma": self._sigma, "seed": seed}


class MomentumOptimizer(Optimizer):
    """Steps against a decaying sum of the gradients.

    Unlike Fluid, it updates every row of a sparse gradient. Fluid misses some when a batch's ids are all different and
    not in rising order. The same holds for RMSProp.
    """

    type = "momentum"

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        parameter_list: Variables | None = None,
        use_nesterov: bool = False,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov = as_number(momentum, "momentum"), use_nesterov

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"mu": self._momentum, "use_nesterov": self._use_nesterov}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Velocity": self._add_accumulator("velocity", param)}


class DGCMomentumOptimizer(MomentumOptimizer):
    """Momentum that would compress the gradients which trainers exchange.

    Unlike Fluid, which has it only for several GPUs, it is plain Momentum and compresses nothing. So
    `rampup_begin_step`, `rampup_step` and `sparsity` have no effect, and `num_trainers` above 1 is refused.
    """

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        rampup_begin_step: int,
        rampup_step: int = 1,
        sparsity: Sequence[float] = [0.999],
        parameter_list: Variables | None = None,
        use_nesterov: bool = False,
        num_trainers: int | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        if num_trainers not in (None, 1):
            raise user_line().error(f"DGC is not supported, and num_trainers is {num_trainers}", "use Momentum")
        super().__init__(learning_rate, momentum, parameter_list, use_nesterov, regularization, grad_clip, name)

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Velocity": self._add_accumulator("_dgc_u_", param)}


class LarsMomentumOptimizer(Optimizer):
    """Momentum with weight decay, in which each parameter steps in proportion to its own norm."""

    type = "lars_momentum"

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._lars_coeff = as_number(momentum, "momentum"), as_number(lars_coeff, "lars_coeff")
        self._lars_weight_decay = as_number(lars_weight_decay, "lars_weight_decay")

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"mu": self._momentum, "lars_coeff": self._lars_coeff, "lars_weight_decay": self._lars_weight_decay}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Velocity": self._add_accumulator("velocity", param)}
