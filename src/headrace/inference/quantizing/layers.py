"""The operators of a model that multiply data by weights, and which of them to quantize."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from headrace.errors import Origin
from headrace.inference.quantizing.usage import Usage
from headrace.inference.trained import Trained
from headrace.program.desc import OpDesc

_SLOTS = {
    "conv2d": ("Input", "Filter", "Output"),
    "depthwise_conv2d": ("Input", "Filter", "Output"),
    "mul": ("X", "Y", "Out"),
    "matmul": ("X", "Y", "Out"),
    "fc": ("Input", "W", "Out"),
}


@dataclass(frozen=True)
class Layer:
    op: OpDesc
    data: str
    weights: str
    out: str
    left_because: str = ""
    """Why it stays as it is, if it does."""

    @property
    def slots(self) -> tuple[str, str, str]:
        """Those of its data, weights and result."""
        return _SLOTS[self.op.type]

    @property
    def is_convolution(self) -> bool:
        return self.op.type.endswith("conv2d")

    @property
    def weights_axis(self) -> int:
        """The axis of its weights that goes along the result's channels."""
        return 0 if self.is_convolution or self.op.value_of("transpose_Y", False) else 1

    @property
    def channel_axis(self) -> int:
        """Of its result, counted from the end."""
        return -3 if self.is_convolution and self.op.value_of("data_format", "NCHW") != "NHWC" else -1

    @property
    def rank(self) -> int | None:
        """That of its result, unless it depends on the data's."""
        if self.op.type == "matmul":
            return None
        leading = self.op.value_of("in_num_col_dims" if self.op.type == "fc" else "x_num_col_dims", 1)
        return 4 if self.is_convolution else int(leading) + 1

    def is_called(self, pattern: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for name in (self.weights, self.out, self.op.type))


def find_layers(trained: Trained, skip: Collection[str] = (), depthwise: bool = False) -> list[Layer]:
    """`skip` has shell patterns for the name of a layer's weights, that of its result, or its operator's type."""
    usage, layers = Usage(trained), []
    patterns = [skip] if isinstance(skip, str) else skip
    for block in trained.program.blocks:
        for op in (op for op in block.ops if op.type in _SLOTS):
            names = [(op.inputs | op.outputs).get(slot, []) for slot in _SLOTS[op.type]]
            if any(len(each) != 1 for each in names):
                raise op.origin.error(f"{op.type} needs one variable in each of {', '.join(_SLOTS[op.type])}")
            layer = Layer(op, *(name for [name] in names))
            if _is_marked_to_skip(op) or any(map(layer.is_called, patterns)):
                reason = "skipped"
            else:
                reason = "inside a loop or branch" if block.idx else _obstacle(layer, usage, depthwise)
            layers.append(replace(layer, left_because=reason))
    for pattern in patterns:
        if not any(layer.is_called(pattern) for layer in layers):
            hint = f"layers go by the names of their weights, such as {', '.join(each.weights for each in layers[:3])}"
            raise Origin(trained.source).error(f"no layer to skip matches {pattern!r}", hint if layers else "")
    return layers


def _is_marked_to_skip(op: OpDesc) -> bool:
    """As Fluid's scripts do it, with `name_scope("skip_quant")`."""
    return bool(op.value_of("skip_quant", False)) or "skip_quant" in op.value_of("op_namescope", "")


def _obstacle(layer: Layer, usage: Usage, depthwise: bool) -> str:
    if any(writer.type.startswith("fake_") for writer in usage.writers[layer.data]):
        return "already quantized"
    if (weights := usage.constant(layer.weights)) is None:
        return "no saved float32 weights"
    if weights.ndim != (4 if layer.is_convolution else 2) or layer.op.value_of("padding_weights", False):
        return "weights of an unusual shape"
    if not np.isfinite(weights).all():
        return "weights that are NaN or infinite"
    if any(usage.constant(name) is None for name in layer.op.inputs.get("Bias", [])):
        return "a bias that is computed"
    if layer.op.value_of("groups", 1) > 1 and weights.shape[1] == 1 and not depthwise:
        return "depthwise"
    return ""
