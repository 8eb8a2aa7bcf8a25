"""Training a model to run in fixed point, by rounding the operands of its convolutions and dense layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid import layers, unique_name
from headrace.fluid.framework import Block, Operator, Parameter, Program, Variable, program_guard
from headrace.fluid.framework.defaults import default_startup_program, program_or_default
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.param_attr import ParamAttr
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope, _fetch_var, global_scope
from headrace.fluid.submodules import stand_for_submodules
from headrace.ops.quantization import largest_code

__all__ = ["QuantizeTranspiler"]

_PRODUCTS = ("conv2d", "depthwise_conv2d", "mul")
_METHODS = ("abs_max", "range_abs_max", "moving_average_abs_max")
_DEQUANTIZE = "fake_dequantize_max_abs"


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
        for method in (activation_quantize_type, weight_quantize_type):
            if method not in _METHODS:
                raise user_line().error(f"a quantize type must be one of {', '.join(_METHODS)}, got {method!r}")
        self.weight_bits, self.weight_quantize_type = weight_bits, weight_quantize_type
        self.activation_bits, self.activation_quantize_type = activation_bits, activation_quantize_type
        self.window_size, self.moving_rate = window_size, moving_rate

    def training_transpile(self, program: Program | None = None, startup_program: Program | None = None) -> None:
        """Call it after `minimize`, so that gradients pass straight through the rounding."""
        program = program_or_default(program)
        with program_guard(program, default_startup_program() if startup_program is None else startup_program):
            counts_steps = "range_abs_max" in (self.weight_quantize_type, self.activation_quantize_type)
            step = layers.autoincreased_step_counter() if counts_steps else None
            rounded: dict[str, str] = {}
            for op in _ops(program, *_PRODUCTS, *(f"{each}_grad" for each in _PRODUCTS)):
                for name in op.input_arg_names:
                    is_at_hand = op.block._find_var_recursive(rounded.get(name, "")) is not None
                    if op.type in _PRODUCTS and not is_at_hand:
                        rounded[name] = self._round_before(op, op.block._var_recursive(name), step).name
                    op._rename_input(name, rounded.get(name, name))

    def _round_before(self, op: Operator, x: Variable, step: Variable | None) -> Variable:
        is_weight, block = isinstance(x, Parameter), op.block
        bits = self.weight_bits if is_weight else self.activation_bits
        method = self.weight_quantize_type if is_weight else self.activation_quantize_type
        codes, helper = _like(block, x, "quantized"), LayerHelper(type(self).__name__)
        inputs: dict[str, Any] = {"X": x}
        outputs: dict[str, Any] = {"Out": codes}
        attrs: dict[str, Any] = {"bit_length": bits}

        def kept(stem: str, size: int, first: float) -> Variable:
            var = helper.create_global_variable(True, name=unique_name.generate(stem), dtype=x.dtype, shape=[size])
            helper.set_variable_initializer(var, Constant(first))
            return var

        if method == "range_abs_max":
            inputs["Iter"], outputs["OutScales"] = step, kept("scales", self.window_size, 0)
            attrs["window_size"] = self.window_size
        elif method == "moving_average_abs_max":
            for slot in ("State", "Accum"):
                inputs[f"In{slot}"] = outputs[f"Out{slot}"] = kept(slot.lower(), 1, 1)
            attrs["moving_rate"] = self.moving_rate
        if method == "abs_max":
            scale = _like(block, x, "scale")
        else:
            attr = ParamAttr(f"{x.name}.scale", Constant(0.001), trainable=False)
            scale = inputs["InScale"] = helper.create_parameter(attr, [1], x.dtype)
            attrs["is_test"] = False
        block._insert_op(op.idx, f"fake_quantize_{method}", inputs, outputs | {"OutScale": scale}, attrs)
        return _dequantized(block, op.idx, codes, scale, largest_code(bits))

    def freeze_program(self, program: Program, place: Place, scope: Scope | None = None) -> None:
        """For inference: the weights in `scope` become their codes, and each product of codes is scaled afterwards."""
        program, scope = program_or_default(program), global_scope() if scope is None else scope
        makers = {name: op for block in program.blocks for op in block.ops for name in op.output_arg_names}
        products = {op: _roundings(op, makers) for op in _ops(program, *_PRODUCTS)}
        frozen = {weights: self._codes(weights, scope) for weights, _ in products.values()}

        for op, (weights, data) in products.items():
            [out], [weight], [codes] = op.output_arg_names, weights.input("X"), data.output("Out")
            op._rename_input(f"{weight}.quantized.dequantized", weight)
            op._rename_input(f"{codes}.dequantized", codes)
            span = largest_code(self.weight_bits) * largest_code(self.activation_bits) / frozen[weights][1]
            product, scale = map(op.block._var_recursive, (out, *data.output("OutScale")))
            scaled = _dequantized(op.block, op.idx + 1, product, scale, span)
            for later in op.block.ops[op.idx + 2 :]:
                later._rename_input(out, scaled.name)
        unused = [op for op in _ops(program, _DEQUANTIZE) if op.output("Out")[0].endswith(".quantized.dequantized")]
        for op in [*frozen, *unused]:
            op.block._remove_op(op.idx)
        for rounding, (values, _) in frozen.items():
            scope.var(*rounding.input("X")).get_tensor().set(values, place)
        _remove_unused_variables(program)

    def _codes(self, rounding: Operator, scope: Scope) -> tuple[np.ndarray[Any, Any], float]:
        """Those of a weight, and its scale."""
        weight = _fetch_var(rounding.input("X")[0], scope)
        is_stored = self.weight_quantize_type != "abs_max"
        scale = float(np.abs(_fetch_var(rounding.output("OutScale")[0], scope) if is_stored else weight).max()) or 1
        return np.round(np.clip(weight / np.float32(scale), -1, 1) * largest_code(self.weight_bits)), scale

    def convert_to_int8(self, program: Program, place: Place, scope: Scope | None = None) -> None:
        """Gives a frozen program int8 copies of its weights, to be saved for a mobile engine. It cannot then be run."""
        scope, block = global_scope() if scope is None else scope, program.global_block()
        for op in _ops(program, *_PRODUCTS):
            for weight in [var for var in map(op.block._var_recursive, op.input_arg_names) if var.persistable]:
                if not block.has_var(name := f"{weight.name}.int8"):
                    block.create_parameter(name=name, dtype="int8", shape=weight.shape)
                    scope.var(name).get_tensor().set(_fetch_var(weight.name, scope).astype("int8"), place)
                op._rename_input(weight.name, name)
        _remove_unused_variables(program)


def _ops(program: Program, *types: str) -> Iterator[Operator]:
    return iter([op for block in program.blocks for op in block.ops if op.type in types])


def _like(block: Block, x: Variable, suffix: str) -> Variable:
    return block.create_var(name=f"{x.name}.{suffix}", shape=x.shape, dtype=x.dtype, lod_level=x.lod_level)


def _dequantized(block: Block, position: int, codes: Variable, scale: Variable, span: float) -> Variable:
    out = _like(block, codes, "dequantized")
    block._insert_op(position, _DEQUANTIZE, {"X": codes, "Scale": scale}, {"Out": out}, {"max_range": float(span)})
    return out


def _roundings(product: Operator, makers: dict[str, Operator]) -> tuple[Operator, Operator]:
    """The operators that quantize its weights and its data."""
    found = {}
    for name in product.input_arg_names:
        if name.endswith(".quantized.dequantized"):
            rounding = makers[name.removesuffix(".dequantized")]
            found[rounding.block._var_recursive(*rounding.input("X")).persistable] = rounding
    if len(found) != 2:
        message = f"cannot freeze the {product.type} that gives {product.output_arg_names[0]}"
        raise user_line().error(message, "it must multiply data by weights, and have been through training_transpile")
    return found[True], found[False]


def _remove_unused_variables(program: Program) -> None:
    used = {name for block in program.blocks for op in block.ops for name in op.input_arg_names + op.output_arg_names}
    for block in program.blocks:
        for name in block.vars.keys() - used:
            block._remove_var(name)


stand_for_submodules(__name__, "quantize_transpiler")
