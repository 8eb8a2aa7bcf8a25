"""Optimizers that scale each element's step by its past squared gradients."""

from collections.abc import Mapping
from typing import Any, ClassVar

from headrace.fluid.backward import Variables
from headrace.fluid.clip import GradientClipBase
from headrace.fluid.framework import Variable
from headrace.fluid.optimizer.base import Optimizer, as_number
from headrace.fluid.regularizer import WeightDecayRegularizer


class AdagradOptimizer(Optimizer):
    """Divides each element's step by the root of the sum of its squared gradients."""

    type = "adagrad"

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon = as_number(epsilon, "epsilon")
        self.initial_accumulator_value = as_number(initial_accumulator_value, "initial_accumulator_value")

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"epsilon": self._epsilon}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Moment": self._add_accumulator("moment", param, fill_value=self.initial_accumulator_value)}


class DecayedAdagradOptimizer(Optimizer):
    """Divides each element's step by the root of a running average of its squared gradients."""

    type = "decayed_adagrad"

    def __init__(
        self,
        learning_rate: float | Variable,
        decay: float = 0.95,
        epsilon: float = 1e-6,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._decay, self._epsilon = as_number(decay, "decay"), as_number(epsilon, "epsilon")

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"decay": self._decay, "epsilon": self._epsilon}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Moment": self._add_accumulator("moment", param)}


class RMSPropOptimizer(Optimizer):
    """Momentum on gradients that are divided by their recent root mean square or, if `centered`, their deviation."""

    type = "rmsprop"

    def __init__(
        self,
        learning_rate: float | Variable,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._rho, self._epsilon = as_number(rho, "rho"), as_number(epsilon, "epsilon")
        self._momentum, self._centered = as_number(momentum, "momentum"), centered

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"decay": self._rho, "epsilon": self._epsilon, "momentum": self._momentum, "centered": self._centered}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        names = {"Moment": "momentum", "MeanSquare": "mean_square", "MeanGrad": "mean_grad"}
        return {slot: self._add_accumulator(name, param) for slot, name in names.items()}


class AdadeltaOptimizer(Optimizer):
    """Scales each step by the ratio of recent steps to recent gradients. As in Fluid, `learning_rate` has no effect."""

    type = "adadelta"
    _takes_learning_rate = False

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._rho = as_number(epsilon, "epsilon"), as_number(rho, "rho")

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"epsilon": self._epsilon, "rho": self._rho}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {
            "AvgSquaredGrad": self._add_accumulator("_avg_squared_grad", param),
            "AvgSquaredUpdate": self._add_accumulator("_avg_squared_update", param),
        }


class FtrlOptimizer(Optimizer):
    """Follows the regularized leader. The rows that a sparse gradient does not list keep their values.

    Unlike Fluid, a step at a learning rate of 0, as at the start of a warm-up, changes nothing. Fluid divides by the
    rate, and the parameter is zero from then on. And `l2` is used, where Fluid uses `l1` in its place.
    """

    type = "ftrl"
    _output_slots: ClassVar[Mapping[str, str | None]] = {
        "SquaredAccumulator": "SquaredAccumOut",
        "LinearAccumulator": "LinearAccumOut",
    }

    def __init__(
        self,
        learning_rate: float | Variable,
        l1: float = 0.0,
        l2: float = 0.0,
        lr_power: float = -0.5,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._l1, self._l2, self._lr_power = as_number(l1, "l1"), as_number(l2, "l2"), as_number(lr_power, "lr_power")

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {"l1": self._l1, "l2": self._l2, "lr_power": self._lr_power}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {
            "SquaredAccumulator": self._add_accumulator("squared", param),
            "LinearAccumulator": self._add_accumulator("linear", param),
        }
