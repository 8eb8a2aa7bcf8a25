"""Writing a model's layers in 8 bits, with Fluid's own operators. docs/quantization.md shows the pattern."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from headrace.arguments import require_among
from headrace.errors import Origin
from headrace.inference.quantizing.calibration import Batch, Calibration
from headrace.inference.quantizing.codes import weight_codes, weight_scales
from headrace.inference.quantizing.folding import fold
from headrace.inference.quantizing.layers import Layer, find_layers
from headrace.inference.quantizing.thresholds import DEFAULT_METHOD, METHODS, thresholds
from headrace.inference.quantizing.usage import Usage
from headrace.inference.trained import Trained
from headrace.ops.quantization import largest_code
from headrace.ops.registry import make_attributes
from headrace.program import pruning
from headrace.program.desc import ELEMENT_TYPES, OpDesc, VarDesc
from headrace.runtime.scope import Array, Scope

BITS = 8


def quantize(
    trained: Trained,
    batches: Iterable[Batch],
    method: str = DEFAULT_METHOD,
    skip: Collection[str] = (),
    depthwise: bool = False,
) -> Trained:
    """A copy whose layers multiply 8-bit data by 8-bit weights. It shares the variables that do not change.

    `batches` is gone through twice, so an iterator's are kept in memory. For `skip`, see `find_layers`.
    """
    require_among("the method", method, METHODS)
    copy = replace(trained, program=trained.program.copy(), scope=Scope(trained.scope), notes=list(trained.notes))
    layers = find_layers(copy, skip, depthwise)
    if not (chosen := [layer for layer in layers if not layer.left_because]):
        reasons = ", ".join(sorted({layer.left_because for layer in layers}))
        found = f"its layers are all left as they are ({reasons})" if layers else "it has no convolution or dense layer"
        raise Origin(trained.source).error(f"there is nothing to quantize: {found}")

    rewriter = _Rewriter(copy)
    watched = rewriter.settle_data(chosen)
    limits = thresholds(Calibration(copy, list(dict.fromkeys(watched)), batches), method)
    rewriter.rewrite({id(layer.op): (layer, name, limits[name]) for layer, name in zip(chosen, watched)})
    pruning.drop_unused_vars(copy.program)

    scope, names = Scope(), [name for block in copy.program.blocks for name in block.vars]
    scope.tensors = {name: tensor for name in names if (tensor := copy.scope.find(name)) is not None}
    return replace(copy, scope=scope)


class _Rewriter:
    def __init__(self, trained: Trained) -> None:
        self._block, self._scope, self._usage = trained.program.blocks[0], trained.scope, Usage(trained)
        self._taken = {name for block in trained.program.blocks for name in block.vars}
        self._rounded_data: dict[str, str] = {}
        self._rounded_weights: dict[tuple[str, int], tuple[str, Array]] = {}
        self._origin = Origin(trained.source)

    def settle_data(self, layers: list[Layer]) -> list[str]:
        """For each layer, a variable that still holds its data when the model has run: a copy, if need be."""
        names = {id(layer.op): layer.data for layer in layers}
        ops, self._block.ops = self._block.ops, []
        for op in ops:
            if id(op) in names and len(self._usage.writers[data := names[id(op)]]) > 1:
                names[id(op)] = self._emit("assign", self._like(data, "copy"), {"X": data})
            self._block.ops.append(op)
        return list(names.values())

    def rewrite(self, layers: dict[int, tuple[Layer, str, float]]) -> None:
        """Takes each layer with its data and their threshold, by the id of its operator."""
        ops, self._block.ops = self._block.ops, []
        remaining = set(map(id, ops))
        for op in ops:
            if id(op) in layers:
                remaining.difference_update(map(id, self._layer(*layers[id(op)], remaining)))
            elif id(op) in remaining:
                self._block.ops.append(op)

    def _layer(self, layer: Layer, data: str, threshold: float, block_ops: set[int]) -> list[OpDesc]:
        """Returns the later operators whose work it has taken over."""
        op, self._origin = layer.op, layer.op.origin
        if data not in self._rounded_data:
            self._rounded_data[data] = self._round_data(data, threshold)
        if (key := (layer.weights, layer.weights_axis)) not in self._rounded_weights:
            self._rounded_weights[key] = self._round_weights(*key)
        data, (weights, shares) = self._rounded_data[data], self._rounded_weights[key]

        x = self._like(layer.out, "product")
        if op.type == "fc":
            self._emit("mul", x, {"X": data, "Y": weights}, x_num_col_dims=op.value_of("in_num_col_dims", 1))
        else:
            data_slot, weights_slot, out_slot = layer.slots
            inputs = op.inputs | {data_slot: [data], weights_slot: [weights]}
            self._block.ops.append(replace(op, inputs=inputs, outputs={out_slot: [x]}))

        folded = fold(layer, len(shares), self._usage, block_ops)
        steps = [("elementwise_mul", {"Y": self._saved(f"{layer.weights}.factors", folded.factors * shares)})]
        if folded.offsets.any():
            steps.append(("elementwise_add", {"Y": self._saved(f"{layer.weights}.offsets", folded.offsets)}))
        if activation := op.value_of("activation_type", ""):
            steps.append((activation, {}))
        for number, (op_type, operands) in enumerate(steps, 1):
            out = folded.out if number == len(steps) else self._like(layer.out, op_type.removeprefix("elementwise_"))
            attrs = {"axis": -1 if layer.channel_axis == -1 else 1} if operands else {}
            x = self._emit(op_type, out, {"X": x, **operands}, **attrs)
        return folded.absorbed

    def _round_data(self, name: str, threshold: float) -> str:
        scale, codes = self._saved(f"{name}.scale", np.array([threshold])), self._like(name, "quantized")
        inputs = {"X": name, "InScale": scale}
        self._emit("fake_quantize_moving_average_abs_max", codes, inputs, bit_length=BITS, is_test=True)
        # Fluid's passes write the scale back over itself, which would make a model one that changes as it runs.
        self._block.ops[-1].outputs["OutScale"] = [self._declare(VarDesc(f"{scale}.unused", shape=(1,)))]
        out = self._like(codes, "dequantized")
        return self._emit("fake_dequantize_max_abs", out, {"X": codes, "Scale": scale}, max_range=largest_code(BITS))

    def _round_weights(self, name: str, axis: int) -> tuple[str, Array]:
        """Weights in which every channel reaches the largest scale, and each channel's true share of that."""
        weights = self._usage.constant(name)
        assert weights is not None
        scales = weight_scales(weights, axis)
        inputs = {
            "X": self._saved(f"{name}.int8", weight_codes(weights, scales, BITS), "int8"),
            "Scale": self._saved(f"{name}.scale", scales.max().reshape(1)),
        }
        out = self._emit("dequantize_abs_max", self._like(name, "dequantized"), inputs, max_range=largest_code(BITS))
        return out, scales.ravel().astype(np.float64) / scales.max()

    def _emit(self, op_type: str, out: str, inputs: dict[str, str], **attrs: Any) -> str:
        slots = {slot: [name] for slot, name in inputs.items()}
        op = OpDesc(op_type, slots, {"Out": [out]}, make_attributes(op_type, attrs), self._origin)
        self._block.ops.append(op)
        return out

    def _like(self, name: str, suffix: str) -> str:
        var = self._block.vars.get(name, VarDesc(name))
        return self._declare(replace(var, name=f"{name}.{suffix}", persistable=False, need_check_feed=False))

    def _saved(self, stem: str, values: Array, dtype: str = "float32") -> str:
        values = values.astype(dtype)
        name = self._declare(VarDesc(stem, dtype=ELEMENT_TYPES[values.dtype], shape=values.shape, persistable=True))
        self._scope.declare(name).assign(values)
        return name

    def _declare(self, var: VarDesc) -> str:
        """Under a number too, if its name is taken."""
        names = (f"{var.name}_{number}" if number else var.name for number in count())
        var.name = next(name for name in names if name not in self._taken and self._scope.find(name) is None)
        self._taken.add(var.name)
        self._block.vars[var.name] = var
        return var.name
