"""Training a model to run in fixed point, by rounding the operands of its convolutions and dense layers."""

from headrace.arguments import require_among
from headrace.fluid import layers
from headrace.fluid.contrib.freezing import freeze, store_as_int8
from headrace.fluid.contrib.rounding import CONVOLUTIONS, METHODS, Rounder, ops_of, round_inputs
from headrace.fluid.framework import Operator, Parameter, Program, Variable, program_guard
from headrace.fluid.framework.defaults import default_startup_program, program_or_default
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.param_attr import ParamAttr
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope, global_scope
from headrace.fluid.submodules import stand_for_submodules

__all__ = ["QuantizeTranspiler"]

_PRODUCTS = (*CONVOLUTIONS, "mul")


class QuantizeTranspiler:
    """Rewrites programs for quantization-aware training, and then for inference.

    Unlike Fluid, freezing clips a weight that exceeds its scale, as training did, so that every code fits its bits.
    """

    def __init__(
        self,
        weight_bits: int = 8,
        activation_bits: int = 8,
        activation_quantize_type: str = "abs_max",
        weight_quantize_type: str = "abs_max",
        window_size: int = 10000,
        moving_rate: float = 0.9,
    ) -> None:
        for each in (activation_quantize_type, weight_quantize_type):
            require_among("a quantize type", each, METHODS)
        self.weight_bits, self.weight_quantize_type = weight_bits, weight_quantize_type
        self.activation_bits, self.activation_quantize_type = activation_bits, activation_quantize_type
        self.window_size, self.moving_rate = window_size, moving_rate

    def training_transpile(self, program: Program | None = None, startup_program: Program | None = None) -> None:
        """Call it after `minimize`, so that gradients pass straight through the rounding."""
        program = program_or_default(program)
        with program_guard(program, default_startup_program() if startup_program is None else startup_program):
            counts_steps = "range_abs_max" in (self.weight_quantize_type, self.activation_quantize_type)
            step = layers.autoincreased_step_counter() if counts_steps else None
            rounder = Rounder(_global_variable, _parameter, False, self.moving_rate, self.window_size, step)

            def rounded(op: Operator, x: Variable) -> Variable:
                if isinstance(x, Parameter):
                    return rounder.round_before(op, x, self.weight_quantize_type, self.weight_bits, x.name)
                return rounder.round_before(op, x, self.activation_quantize_type, self.activation_bits, x.name)

            round_inputs(program, ops_of(program, *_PRODUCTS), lambda op: op.input_arg_names, rounded, _PRODUCTS)

    def freeze_program(self, program: Program, place: Place, scope: Scope | None = None) -> None:
        """For inference: the weights in `scope` become their codes, and each product of codes is scaled afterwards."""
        program, scope = program_or_default(program), global_scope() if scope is None else scope
        products = ops_of(program, *_PRODUCTS)
        freeze(program, products, scope, self.weight_quantize_type, self.weight_bits, self.activation_bits)

    def convert_to_int8(self, program: Program, place: Place, scope: Scope | None = None) -> None:
        """Gives a frozen program int8 copies of its weights, to be saved. An Executor cannot then run it."""
        store_as_int8(program, ops_of(program, *_PRODUCTS), global_scope() if scope is None else scope)


def _global_variable(name: str, like: Variable, size: int, first: float) -> Variable:
    helper = LayerHelper(QuantizeTranspiler.__name__)
    var = helper.create_global_variable(True, name=name, dtype=like.dtype, shape=[size])
    helper.set_variable_initializer(var, Constant(first))
    return var


def _parameter(name: str, like: Variable, size: int, first: float) -> Variable:
    attr = ParamAttr(name, Constant(first), trainable=False)
    parameter: Variable = LayerHelper(QuantizeTranspiler.__name__).create_parameter(attr, [size], like.dtype)
    return parameter


stand_for_submodules(__name__, "quantize_transpiler")
