"""Preparing a model that was trained with fake quantization for inference."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from headrace.errors import user_line
from headrace.execution import Step, interpreting
from headrace.fluid import unique_name
from headrace.fluid.contrib.rounding import BY_CHANNEL, CONVOLUTIONS, dequantized, dequantized_by_channel
from headrace.fluid.framework import Operator, Program, Variable, convert_dtype
from headrace.fluid.scope import Scope, _fetch_var
from headrace.inference.quantizing.codes import weight_codes, weight_scales
from headrace.ops.quantization import largest_code
from headrace.runtime.scope import Array

_ROUNDED = ".quantized.dequantized"


class _Operand(NamedTuple):
    name: str
    """The one that it had before it was rounded."""
    quantizer: Operator


def keep_in(scope: Scope, program: Program, name: str, like: Variable, size: int, first: float | Array) -> Variable:
    """A persistable vector that needs no startup program."""
    scope.var(name).get_tensor().assign(np.full(size, first, convert_dtype(like.dtype)))
    return program.global_block().create_var(name=name, shape=[size], dtype=like.dtype, persistable=True)


def freeze(
    program: Program, products: Sequence[Operator], scope: Scope, method: str, weight_bits: int, data_bits: int
) -> None:
    """The weights in `scope` become their codes, and each product of codes is scaled afterwards."""
    makers = {name: op for block in program.blocks for op in block.ops for name in op.output_arg_names}
    operands = {op: _operands(op, makers) for op in products}
    frozen = {each.name: _codes(op, each, scope, method, weight_bits) for op, (each, _) in operands.items()}
    keep = partial(keep_in, scope, program)

    for op, (weights, data) in operands.items():
        block, scales = op.block, frozen[weights.name][1]
        op._rename_input(weights.name + _ROUNDED, weights.name)
        op._rename_input(data.name + _ROUNDED, f"{data.name}.quantized")
        product, scale = map(block._var_recursive, (*op.output_arg_names, *data.quantizer.output("OutScale")))
        if method == BY_CHANNEL and op.type in CONVOLUTIONS:
            by_channel = keep(unique_name.generate("channel_scale"), product, scales.size, scales.ravel())
            scaled = dequantized_by_channel(block, op.idx + 1, product, [by_channel, scale], [weight_bits, data_bits])
        else:
            span = largest_code(weight_bits) * largest_code(data_bits) / scales.item()
            scaled = dequantized(block, op.idx + 1, product, scale, span)
        for later in block.ops[op.idx + 2 :]:
            later._rename_input(product.name, scaled.name)
    unused = {each.name + _ROUNDED for pair in operands.values() for each in pair}
    unused |= {f"{name}.quantized" for name in frozen}
    for op in [op for block in program.blocks for op in block.ops]:
        if op.type.startswith("fake_") and op.output("Out")[0] in unused:
            op.block._remove_op(op.idx)
    for name, (codes, _) in frozen.items():
        scope.declare(name).assign(codes)
    _remove_unused_variables(program)


def _operands(product: Operator, makers: dict[str, Operator]) -> tuple[_Operand, _Operand]:
    """Its weights and its data."""
    found = {}
    for name in (name.removesuffix(_ROUNDED) for name in product.input_arg_names if name.endswith(_ROUNDED)):
        operand = _Operand(name, makers[f"{name}.quantized"])
        found[product.block._var_recursive(name).persistable] = operand
    if len(found) != 2:
        message = f"cannot freeze the {product.type} that gives {product.output_arg_names[0]}"
        hint = "it must multiply data by weights, both with Fluid's own fake quantization, and not be frozen already"
        raise user_line().error(message, hint)
    return found[True], found[False]


def _codes(product: Operator, weights: _Operand, scope: Scope, method: str, bits: int) -> tuple[Array, Array]:
    """And their scales."""
    values, is_by_channel = _rounded_values(weights, scope), method == BY_CHANNEL and product.type in CONVOLUTIONS
    if is_by_channel and product.has_attr("data_format") and product.attr("data_format") == "NHWC":
        message = f"cannot freeze {weights.name} by channel, since its convolution has the channels last"
        raise user_line().error(message, "use the weight_quantize_type abs_max, or leave the model unfrozen")
    is_stored = method not in ("abs_max", BY_CHANNEL)
    bounds = _fetch_var(weights.quantizer.output("OutScale")[0], scope) if is_stored else values
    scales = weight_scales(bounds, 0 if is_by_channel else None)
    return weight_codes(values, scales, bits), scales


def _rounded_values(weights: _Operand, scope: Scope) -> Array:
    """A user's function may stand between the weights and their quantizer."""
    [source] = weights.quantizer.input("X")
    if source == weights.name:
        return np.asarray(_fetch_var(source, scope))
    with interpreting():
        return np.asarray(Step(weights.quantizer.block.program._prune(source)._desc, [], [source]).run(scope, [])[0])


def store_as_int8(program: Program, products: Sequence[Operator], scope: Scope) -> None:
    block = program.global_block()
    for op in products:
        if any(name.endswith(_ROUNDED) for name in op.input_arg_names):
            raise user_line().error(f"the weights of {op.type} are not codes yet", "freeze the model first")
        for weights in [var for var in map(op.block._var_recursive, op.input_arg_names) if var.persistable]:
            if not block.has_var(name := f"{weights.name}.int8"):
                codes = _fetch_var(weights.name, scope)
                if not np.array_equal(codes, codes.clip(-128, 127).round()):
                    message = f"{weights.name} does not hold whole numbers of 8 bits"
                    raise user_line().error(message, "freeze the model first, with weight_bits of 8 at most")
                block.create_parameter(name=name, dtype="int8", shape=weights.shape)
                scope.var(name).get_tensor().assign(codes.astype("int8"))
            op._rename_input(weights.name, name)
    _remove_unused_variables(program)


def _remove_unused_variables(program: Program) -> None:
    used = {name for block in program.blocks for op in block.ops for name in op.input_arg_names + op.output_arg_names}
    for block in program.blocks:
        for name in block.vars.keys() - used:
            block._remove_var(name)
