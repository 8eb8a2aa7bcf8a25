"""Adam and its relatives, which keep running averages of the gradient and of its size."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from headrace.fluid.backward import Variables
from headrace.fluid.clip import GradientClipBase
from headrace.fluid.framework import Block, Variable, name_scope
from headrace.fluid.optimizer.base import Optimizer, Pair, as_number
from headrace.fluid.regularizer import WeightDecayRegularizer


class AdamOptimizer(Optimizer):
    """Scales each step by running averages of the gradient and its square.

    With `lazy_mode`, the rows that a sparse gradient does not list stand still, and so cost nothing.
    As in Fluid, the correction for a beta that is a Variable starts from the default beta.
    """

    type = "adam"

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float | Variable = 0.9,
        beta2: float | Variable = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1 = beta1 if isinstance(beta1, Variable) else as_number(beta1, "beta1")
        self._beta2 = beta2 if isinstance(beta2, Variable) else as_number(beta2, "beta2")
        self._epsilon, self._lazy_mode = as_number(epsilon, "epsilon"), lazy_mode

    def _fixed_betas(self) -> dict[str, float]:
        betas = {"beta1": self._beta1, "beta2": self._beta2}
        return {name: beta for name, beta in betas.items() if not isinstance(beta, Variable)}

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {**self._fixed_betas(), "epsilon": self._epsilon, "lazy_mode": self._lazy_mode}

    def _other_inputs(self) -> dict[str, Variable]:
        betas = {"Beta1Tensor": self._beta1, "Beta2Tensor": self._beta2}
        return {slot: beta for slot, beta in betas.items() if isinstance(beta, Variable)}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        first = {"beta1": 0.9, "beta2": 0.999} | self._fixed_betas()
        return {
            "Moment1": self._add_accumulator("moment1", param),
            "Moment2": self._add_accumulator("moment2", param),
            "Beta1Pow": self._add_accumulator("beta1_pow_acc", param, fill_value=first["beta1"], shape=[1]),
            "Beta2Pow": self._add_accumulator("beta2_pow_acc", param, fill_value=first["beta2"], shape=[1]),
        }


class LambOptimizer(AdamOptimizer):
    """Adam's direction plus weight decay, scaled to each parameter's norm. As in Fluid, no bias is corrected.

    A parameter for which `exclude_from_weight_decay_fn` returns True does not decay.
    """

    type = "lamb"
    _output_slots: ClassVar[Mapping[str, str | None]] = {"Beta1Pow": None, "Beta2Pow": None}

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Variable], bool] | None = None,
        name: str | None = None,
    ) -> None:
        betas = as_number(beta1, "beta1"), as_number(beta2, "beta2")
        super().__init__(learning_rate, *betas, epsilon, parameter_list, regularization, grad_clip, name)
        self._weight_decay = as_number(lamb_weight_decay, "lamb_weight_decay")
        self._is_excluded = exclude_from_weight_decay_fn or (lambda param: False)

    def _attributes(self, param: Variable) -> dict[str, Any]:
        decay = 0.0 if self._is_excluded(param) else self._weight_decay
        return {**self._fixed_betas(), "epsilon": self._epsilon, "weight_decay": decay}


class AdamaxOptimizer(Optimizer):
    """Adam with a decaying maximum of the gradient's magnitude in place of its root mean square."""

    type = "adamax"
    _output_slots: ClassVar[Mapping[str, str | None]] = {"Beta1Pow": None}

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1, self._beta2 = as_number(beta1, "beta1"), as_number(beta2, "beta2")
        self._epsilon = as_number(epsilon, "epsilon")

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"beta1": self._beta1, "beta2": self._beta2, "epsilon": self._epsilon}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {
            "Moment": self._add_accumulator("moment", param),
            "InfNorm": self._add_accumulator("inf_norm", param),
            "Beta1Pow": self._add_accumulator("beta1_pow_acc", param, fill_value=self._beta1, shape=[1]),
        }

    def _finish_update(self, block: Block, parameters_and_grads: Sequence[Pair]) -> None:
        for pair in parameters_and_grads:
            power = self._states[pair[0]]["Beta1Pow"]
            with block.program._optimized_guard(pair), name_scope("optimizer"):
                block.append_op("scale", {"X": power}, {"Out": power}, {"scale": self._beta1})
