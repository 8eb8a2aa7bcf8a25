"""Putting fake quantization before operators, for QuantizeTranspiler and for slim's passes."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import Block, Operator, Program, Variable
from headrace.ops.quantization import MOST_BITS, largest_code

CONVOLUTIONS = ("conv2d", "depthwise_conv2d")
METHODS = ("abs_max", "range_abs_max", "moving_average_abs_max")
BY_CHANNEL = "channel_wise_abs_max"
FIRST_SCALE = 0.001

Keep = Callable[[str, Variable, int, float], Variable]
"""Makes a persistable vector from its name, a variable of its dtype, its size and its first value."""


def require_bits(*counts: int) -> None:
    for bits in counts:
        if bits not in range(1, MOST_BITS + 1):
            raise user_line().error(f"the number of bits must be from 1 to {MOST_BITS}, got {bits!r}")


def ops_of(program: Program, *types: str) -> list[Operator]:
    return [op for block in program.blocks for op in block.ops if op.type in types]


def round_inputs(
    program: Program,
    chosen: Collection[Operator],
    inputs: Callable[[Operator], list[str]],
    rounded: Callable[[Operator, Variable], Variable],
    types: Iterable[str],
) -> None:
    """Has those inputs of the chosen operators `rounded`, each once, and the gradients of `types` read the results."""
    gradients, chosen = {f"{each}_grad" for each in types}, set(chosen)
    results: dict[str, str] = {}
    overwritten: set[str] = set()
    for op in [op for block in program.blocks for op in block.ops]:
        for name in dict.fromkeys(inputs(op)) if op in chosen else ():
            if name in overwritten or op.block._find_var_recursive(results.get(name, "")) is None:
                results[name] = rounded(op, op.block._var_recursive(name)).name
                overwritten.discard(name)
            op._rename_input(name, results[name])
        for name in op.input_arg_names if op.type in gradients else ():
            op._rename_input(name, results.get(name, name))
        overwritten.update(op.output_arg_names)


@dataclass(frozen=True)
class Rounder:
    keep: Keep
    keep_scale: Keep
    is_test: bool = False
    moving_rate: float = 0.9
    window_size: int = 10000
    step: Variable | None = None
    """The count of steps, for a window of scales."""

    def round_before(self, op: Operator, x: Variable, method: str, bits: int, stem: str) -> Variable:
        """Quantizes and dequantizes `x`, in variables that are named after `stem`."""
        block = op.block
        codes = like(block, x, f"{stem}.quantized")
        inputs: dict[str, Any] = {"X": x}
        outputs: dict[str, Any] = {"Out": codes}
        attrs: dict[str, Any] = {"bit_length": bits}
        if method == "moving_average_abs_max":
            self.add_averages(x, "{}", inputs, outputs, attrs)
        elif method == "range_abs_max":
            attrs |= {"window_size": self.window_size, "is_test": self.is_test}
            if not self.is_test:
                inputs["Iter"] = self.step
                outputs["OutScales"] = self.keep(unique_name.generate("scales"), x, self.window_size, 0)
        if method in ("abs_max", BY_CHANNEL):
            scale = block.create_var(name=f"{stem}.scale", dtype=x.dtype)
        else:
            scale = inputs["InScale"] = self.keep_scale(f"{stem}.scale", x, 1, FIRST_SCALE)
        op_type = "fake_channel_wise_quantize_abs_max" if method == BY_CHANNEL else f"fake_quantize_{method}"
        block._insert_op(op.idx, op_type, inputs, outputs | {"OutScale": scale}, attrs)
        if method == BY_CHANNEL:
            return dequantized_by_channel(block, op.idx, codes, [scale], [bits])
        return dequantized(block, op.idx, codes, scale, largest_code(bits))

    def add_averages(
        self, x: Variable, pattern: str, inputs: dict[str, Any], outputs: dict[str, Any], attrs: dict[str, Any]
    ) -> None:
        """What an operator needs for a moving average. `pattern` makes names of "state" and "accum"."""
        attrs |= {"moving_rate": self.moving_rate, "is_test": self.is_test}
        for slot in () if self.is_test else ("State", "Accum"):
            name = unique_name.generate(pattern.format(slot.lower()))
            inputs[f"In{slot}"] = outputs[f"Out{slot}"] = self.keep(name, x, 1, 1)


def like(block: Block, x: Variable, name: str) -> Variable:
    return block.create_var(name=name, shape=x.shape, dtype=x.dtype, lod_level=x.lod_level)


def dequantized(block: Block, position: int, codes: Variable, scale: Variable, span: float) -> Variable:
    out, inputs = like(block, codes, f"{codes.name}.dequantized"), {"X": codes, "Scale": scale}
    block._insert_op(position, "fake_dequantize_max_abs", inputs, {"Out": out}, {"max_range": float(span)})
    return out


def dequantized_by_channel(
    block: Block, position: int, codes: Variable, scales: list[Variable], bits: list[int]
) -> Variable:
    out, inputs = like(block, codes, f"{codes.name}.dequantized"), {"X": codes, "Scales": scales}
    block._insert_op(position, "fake_channel_wise_dequantize_max_abs", inputs, {"Out": out}, {"quant_bits": bits})
    return out
