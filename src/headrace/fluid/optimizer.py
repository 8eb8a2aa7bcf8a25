"""Optimizers: each appends the backward pass, weight decay and one update operator for each parameter."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, ClassVar

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.backward import Variables, append_backward, variable_names
from headrace.fluid.framework import Operator, OpRole, Program, Variable, name_scope, program_guard
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.missing import missing_names
from headrace.fluid.regularizer import WeightDecayRegularizer, append_regularization_ops

__all__ = [
    *("SGD", "Adadelta", "Adagrad", "Adam", "Ftrl", "LarsMomentum", "Momentum"),
    *("SGDOptimizer", "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "FtrlOptimizer"),
    *("LarsMomentumOptimizer", "MomentumOptimizer"),
]

Gradients = Iterable[tuple[Variable, Variable | None]]


class Optimizer:
    """A subclass names its operator in `type`, and gives the operator's attributes and state.

    Unlike Fluid, which raises, it takes an `int` as the learning rate.
    """

    type: str
    _takes_learning_rate = True
    _output_slots: ClassVar[Mapping[str, str]] = {}
    """Where the operator writes what it read from a slot, if not to that slot + "Out"."""

    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(learning_rate, Real | Variable):
            raise TypeError(f"learning_rate must be a number or a Variable, got {learning_rate!r}")
        if not isinstance(regularization, WeightDecayRegularizer | None):
            raise TypeError(f"regularization must be a regularizer such as L2Decay(1e-4), got {regularization!r}")
        if grad_clip is not None:
            raise user_line().error("grad_clip is not supported yet")
        self._learning_rate, self.regularization, self._name = learning_rate, regularization, name
        self._parameter_list = None if parameter_list is None else variable_names(parameter_list, "parameter_list")
        self._learning_rate_map: dict[Program, Variable] = {}
        self._states: dict[Variable, dict[str, Variable]] = {}

    def _attributes(self) -> dict[str, Any]:
        return {}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        """What the operator keeps for `param` between steps, by input slot."""
        return {}

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
    ) -> tuple[list[Operator], list[tuple[Variable, Variable]]]:
        """Make each run of the program of `loss` a training step. Returns the updates, and the gradients."""
        params_grads = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, params_grads), params_grads

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
        callbacks: None = None,
    ) -> list[tuple[Variable, Variable]]:
        """The first half of `minimize`: append the backward pass, and return parameters with their gradients."""
        parameters = loss.block.program.all_parameters() if isinstance(loss, Variable) else []
        frozen = [parameter.name for parameter in parameters if not parameter.trainable]
        excluded = variable_names(no_grad_set or (), "no_grad_set") + frozen
        return append_backward(loss, parameter_list or self._parameter_list, excluded, callbacks)

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: Gradients
    ) -> list[Operator]:
        """`apply_gradients`, in the program of `loss`."""
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(self, params_grads: Gradients) -> list[Operator]:
        """The second half of `minimize`: append weight decay and the updates, and return the updates' operators."""
        decayed = append_regularization_ops(sorted(params_grads, key=lambda pair: pair[0].name), self.regularization)
        pairs = [(param, grad) for param, grad in decayed if grad is not None and getattr(param, "trainable", True)]
        program = program_or_default(None)
        for param, _ in pairs:
            if param not in self._states:
                self._states[param] = self._create_state(param)
        if self._global_learning_rate() is None:
            name, dtype = unique_name.generate("learning_rate"), pairs[0][0].dtype if pairs else "float32"
            rate = _persistent(name, self._learning_rate, shape=[1], dtype=dtype, stop_gradient=True)
            self._learning_rate_map[program] = rate

        block = program.current_block()
        start = len(block.ops)
        for param, grad in pairs:
            with program._optimized_guard([param, grad]), name_scope("optimizer"):
                updated = {"Param": param, **self._states[param]}
                inputs: dict[str, Variable | None] = {**updated, "Grad": grad}
                if self._takes_learning_rate:
                    inputs["LearningRate"] = self._create_param_lr(param)
                outputs = {self._output_slots.get(slot, f"{slot}Out"): var for slot, var in updated.items()}
                block.append_op(self.type, inputs, outputs, self._attributes())
        return block.ops[start:]

    def _global_learning_rate(self, program: Program | None = None) -> Variable | None:
        """The variable that holds the learning rate in `program`, once there is one."""
        if isinstance(self._learning_rate, Variable):
            return self._learning_rate
        return self._learning_rate_map.get(program_or_default(program))

    def _create_param_lr(self, param: Variable) -> Variable | None:
        rate, factor = self._global_learning_rate(), getattr(param, "optimize_attr", {}).get("learning_rate", 1)
        if isinstance(factor, Variable):
            return factor
        if factor == 1 or rate is None:
            return rate
        with rate.block.program._role_guard(OpRole.Optimize | OpRole.LRSched), name_scope("scale_with_param_lr"):
            return rate * float(factor)

    def _add_accumulator(
        self, name: str, param: Variable, fill_value: float = 0.0, shape: list[int] | None = None
    ) -> Variable:
        key = "_".join(filter(None, [param.name, self._name, name]))
        declared = {"shape": shape or param.shape, "dtype": param.dtype, "belong_to_optimizer": True}
        return _persistent(unique_name.generate(key), fill_value, **declared)


def _persistent(name: str, value: Any, **declared: Any) -> Variable:
    helper = LayerHelper("optimizer", name=name)
    var = helper.create_global_variable(name=name, persistable=True, **declared)
    helper.set_variable_initializer(var, Constant(value))
    return var


def _number(value: float, name: str) -> float:
    if isinstance(value, Variable):
        raise user_line().error(f"{name} cannot be given as a Variable yet", "pass a Python number")
    return float(value)


class SGDOptimizer(Optimizer):
    """Steps against the gradient."""

    type = "sgd"


class MomentumOptimizer(Optimizer):
    """Steps against a decaying sum of the gradients."""

    type = "momentum"

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        parameter_list: Variables | None = None,
        use_nesterov: bool = False,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov = _number(momentum, "momentum"), use_nesterov

    def _attributes(self) -> dict[str, Any]:
        return {"mu": self._momentum, "use_nesterov": self._use_nesterov}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Velocity": self._add_accumulator("velocity", param)}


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
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._lars_coeff = _number(momentum, "momentum"), _number(lars_coeff, "lars_coeff")
        self._lars_weight_decay = _number(lars_weight_decay, "lars_weight_decay")

    def _attributes(self) -> dict[str, Any]:
        return {"mu": self._momentum, "lars_coeff": self._lars_coeff, "lars_weight_decay": self._lars_weight_decay}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Velocity": self._add_accumulator("velocity", param)}


class AdagradOptimizer(Optimizer):
    """Divides each element's step by the root of the sum of its squared gradients."""

    type = "adagrad"

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon = _number(epsilon, "epsilon")
        self.initial_accumulator_value = _number(initial_accumulator_value, "initial_accumulator_value")

    def _attributes(self) -> dict[str, Any]:
        return {"epsilon": self._epsilon}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {"Moment": self._add_accumulator("moment", param, self.initial_accumulator_value)}


class AdamOptimizer(Optimizer):
    """Scales each step by running averages of the gradient and its square.

    With `lazy_mode`, the rows that a sparse gradient does not list stand still, and so cost nothing.
    """

    type = "adam"

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: None = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1, self._beta2 = _number(beta1, "beta1"), _number(beta2, "beta2")
        self._epsilon, self._lazy_mode = _number(epsilon, "epsilon"), lazy_mode

    def _attributes(self) -> dict[str, Any]:
        return {"beta1": self._beta1, "beta2": self._beta2, "epsilon": self._epsilon, "lazy_mode": self._lazy_mode}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {
            "Moment1": self._add_accumulator("moment1", param),
            "Moment2": self._add_accumulator("moment2", param),
            "Beta1Pow": self._add_accumulator("beta1_pow_acc", param, self._beta1, shape=[1]),
            "Beta2Pow": self._add_accumulator("beta2_pow_acc", param, self._beta2, shape=[1]),
        }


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
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._rho = _number(epsilon, "epsilon"), _number(rho, "rho")

    def _attributes(self) -> dict[str, Any]:
        return {"epsilon": self._epsilon, "rho": self._rho}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {
            "AvgSquaredGrad": self._add_accumulator("_avg_squared_grad", param),
            "AvgSquaredUpdate": self._add_accumulator("_avg_squared_update", param),
        }


class FtrlOptimizer(Optimizer):
    """Follows the regularized leader. The rows that a sparse gradient does not list keep their values."""

    type = "ftrl"
    _output_slots: ClassVar[Mapping[str, str]] = {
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
        grad_clip: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._l1, self._l2, self._lr_power = _number(l1, "l1"), _number(l2, "l2"), _number(lr_power, "lr_power")

    def _attributes(self) -> dict[str, Any]:
        return {"l1": self._l1, "l2": self._l2, "lr_power": self._lr_power}

    def _create_state(self, param: Variable) -> dict[str, Variable]:
        return {
            "SquaredAccumulator": self._add_accumulator("squared", param),
            "LinearAccumulator": self._add_accumulator("linear", param),
        }


SGD = SGDOptimizer
Momentum = MomentumOptimizer
LarsMomentum = LarsMomentumOptimizer
Adagrad = AdagradOptimizer
Adam = AdamOptimizer
Adadelta = AdadeltaOptimizer
Ftrl = FtrlOptimizer

__getattr__ = missing_names("paddle.fluid.optimizer")
