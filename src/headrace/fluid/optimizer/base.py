"""What every optimizer does: append the backward pass, clipping, weight decay and an update for each parameter."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.backward import Callback, Variables, append_backward, variable_names
from headrace.fluid.clip import GradientClipBase, Gradients, Pair, append_gradient_clip_ops, error_clip_callback
from headrace.fluid.framework import (
    Block,
    DTypeSpec,
    Operator,
    Program,
    Variable,
    default_startup_program,
    name_scope,
    program_guard,
)
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.missing import with_refused_members
from headrace.fluid.regularizer import WeightDecayRegularizer, append_regularization_ops
from headrace.fluid.table_makers import make_state
from headrace.program.desc import VarType


@with_refused_members("paddle.fluid.optimizer.Optimizer")
class Optimizer:
    """A subclass names its operator in `type`, and gives the operator's attributes and state.

    One that was written for Fluid overrides `_create_accumulators`, `_append_optimize_op` and `_finish_update` instead.

    Unlike Fluid, which raises, it takes an `int` as the learning rate.
    """

    type: str
    _takes_learning_rate = True
    _output_slots: ClassVar[Mapping[str, str | None]] = {}
    """Where the operator writes what it read from a slot, if not to that slot + "Out". None is nowhere."""

    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(learning_rate, Real | Variable):
            raise TypeError(f"learning_rate must be a number or a Variable, got {learning_rate!r}")
        if not isinstance(regularization, WeightDecayRegularizer | None):
            raise TypeError(f"regularization must be a regularizer such as L2Decay(1e-4), got {regularization!r}")
        if not isinstance(grad_clip, GradientClipBase | None):
            raise TypeError(f"grad_clip must be a clip such as fluid.clip.GradientClipByNorm(1.0), got {grad_clip!r}")
        self._grad_clip = grad_clip
        self._learning_rate, self.regularization, self._name = learning_rate, regularization, name
        self._parameter_list = None if parameter_list is None else variable_names(parameter_list, "parameter_list")
        self._learning_rate_map: dict[Program, Variable] = {}
        self._states: dict[Variable, dict[str, Variable]] = {}
        self._accumulators: defaultdict[str, dict[str, Variable]] = defaultdict(dict)
        self._opti_name_list: list[str] = []

    def _attributes(self, param: Variable) -> dict[str, Any]:
        return {}

    def _other_inputs(self) -> dict[str, Variable]:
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
    ) -> tuple[list[Operator], list[Pair]]:
        """Make each run of the program of `loss` a training step. Returns the updates, and the gradients."""
        params_grads = self.backward(loss, startup_program, parameter_list, no_grad_set)
        return self.apply_optimize(loss, startup_program, params_grads), params_grads

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> list[Pair]:
        """The first half of `minimize`: append the backward pass, and return parameters with their gradients.

        `callbacks` take the place of the one that applies each variable's `error_clip`.
        """
        return self._append_backward(loss, parameter_list, no_grad_set, callbacks)

    def _append_backward(
        self,
        loss: Variable,
        parameter_list: Variables | None,
        no_grad_set: Variables | None,
        callbacks: Sequence[Callback] | None,
        checkpoints: Variables | None = None,
    ) -> list[Pair]:
        parameters = loss.block.program.all_parameters() if isinstance(loss, Variable) else []
        frozen = [parameter.name for parameter in parameters if not parameter.trainable]
        excluded = variable_names(no_grad_set or (), "no_grad_set") + frozen
        callbacks = [error_clip_callback] if callbacks is None else callbacks
        return append_backward(loss, parameter_list or self._parameter_list, excluded, callbacks, checkpoints)

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: Gradients
    ) -> list[Operator]:
        """`apply_gradients`, in the program of `loss`."""
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(self, params_grads: Gradients) -> list[Operator]:
        """The second half of `minimize`: append clipping, weight decay and the updates, and return the updates."""
        clipped = (self._grad_clip or append_gradient_clip_ops)(sorted(params_grads, key=lambda pair: pair[0].name))
        return self._create_optimization_pass(append_regularization_ops(clipped, self.regularization))

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the variables in which it keeps its state for the parameters."""
        return self._opti_name_list

    def _create_optimization_pass(self, parameters_and_grads: Gradients) -> list[Operator]:
        pairs = [(p, grad) for p, grad in parameters_and_grads if grad is not None and getattr(p, "trainable", True)]
        block = program_or_default(None).current_block()
        start, self.helper = len(block.ops), LayerHelper(type(self).__name__)
        self._create_accumulators(block, [param for param, _ in pairs])
        self._create_global_learning_rate(pairs[0][0].dtype if pairs else "float32")
        for pair in pairs:
            with block.program._optimized_guard(pair), name_scope("optimizer"):
                self._append_optimize_op(block, pair)
        self._finish_update(block, pairs)
        return block.ops[start:]

    def _create_accumulators(self, block: Block, parameters: Sequence[Variable]) -> None:
        for param in parameters:
            if param not in self._states:
                self._states[param] = self._create_state(param)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> Operator:
        param, grad = param_and_grad
        updated = {"Param": param, **self._states[param]}
        inputs: dict[str, Variable | None] = {**updated, **self._other_inputs(), "Grad": grad}
        if self._takes_learning_rate:
            inputs["LearningRate"] = self._create_param_lr(param_and_grad)
        outputs = {out: var for slot, var in updated.items() if (out := self._output_slots.get(slot, f"{slot}Out"))}
        return block.append_op(self.type, inputs, outputs, self._attributes(param))

    def _finish_update(self, block: Block, parameters_and_grads: Sequence[Pair]) -> None:
        """Append whatever follows the updates."""

    def _create_global_learning_rate(self, dtype: DTypeSpec = "float32") -> None:
        if self._global_learning_rate() is None:
            name = unique_name.generate("learning_rate")
            rate = _persistent(name, self._learning_rate, shape=[1], dtype=dtype, stop_gradient=True)
            self._learning_rate_map[program_or_default(None)] = rate

    def _global_learning_rate(self, program: Program | None = None) -> Variable | None:
        """The variable that holds the learning rate in `program`, once there is one."""
        if isinstance(self._learning_rate, Variable):
            return self._learning_rate
        return self._learning_rate_map.get(program_or_default(program))

    def _create_param_lr(self, param_and_grad: Pair) -> Variable | None:
        param, _ = param_and_grad
        rate, factor = self._global_learning_rate(), getattr(param, "optimize_attr", {}).get("learning_rate", 1)
        if isinstance(factor, Variable):
            return factor
        if factor == 1 or rate is None:
            return rate
        with rate.block.program._lr_schedule_guard(is_with_opt=True), name_scope("scale_with_param_lr"):
            return rate * float(factor)

    def _add_accumulator(
        self,
        name: str,
        param: Variable,
        dtype: DTypeSpec | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: VarType | None = None,
        device: str | None = None,
    ) -> Variable:
        """A persistable tensor, by default like `param`. `type` and `device` have no effect."""
        key = self._accumulator_key(name)
        declared: dict[str, Any] = {"shape": shape or param.shape, "dtype": param.dtype if dtype is None else dtype}
        declared |= {"name": unique_name.generate(f"{param.name}_{key}"), "belong_to_optimizer": True}
        if param._desc.is_growing_table and not shape:
            var = program_or_default(None).global_block().create_var(param.type, persistable=True, **declared)
            make_state(var, param, default_startup_program().global_block(), fill_value)
        else:
            var = _persistent(value=fill_value, **declared)
        self._accumulators[key][param.name] = var
        self._opti_name_list.append(var.name)
        return var

    def _get_accumulator(self, name: str, param: Variable) -> Variable:
        kept = self._accumulators.get(self._accumulator_key(name), {})
        if param.name not in kept:
            raise user_line().error(f"the optimizer keeps no {name} for {param.name}")
        return kept[param.name]

    def _accumulator_key(self, name: str) -> str:
        return f"{self._name}_{name}" if self._name else name


def _persistent(name: str, value: Any, **declared: Any) -> Variable:
    helper = LayerHelper("optimizer", name=name)
    var = helper.create_global_variable(name=name, persistable=True, **declared)
    helper.set_variable_initializer(var, Constant(value))
    return var


def as_number(value: float, name: str) -> float:
    if isinstance(value, Variable):
        raise user_line().error(f"{name} cannot be given as a Variable", "pass a Python number")
    try:
        return float(value)
    except (TypeError, ValueError):
        raise user_line().error(f"{name} must be a number, got {value!r}") from None
