"""Joining the biases and batch norms that follow a layer into one factor and one offset for each channel.

Each channel's weights have their own scale, so folding a factor into the weights would change only that scale.
"""

from typing import NamedTuple

import numpy as np

from headrace.inference.quantizing.layers import Layer
from headrace.inference.quantizing.usage import Usage, uses_running_statistics
from headrace.program.desc import OpDesc
from headrace.runtime.scope import Array

Affine = tuple[Array | float, Array | float]
"""A factor, and then an offset."""


class Folded(NamedTuple):
    factors: Array
    offsets: Array
    out: str
    """The variable that the last of the operators wrote."""
    absorbed: list[OpDesc]


def fold(layer: Layer, channels: int, usage: Usage, block_ops: set[int]) -> Folded:
    """`block_ops` has the ids of the operators in the layer's own block."""
    folded = Folded(np.ones(channels), np.zeros(channels), layer.out, [])
    for bias in map(usage.constant, layer.op.inputs.get("Bias", [])):
        folded = folded._replace(offsets=folded.offsets + np.ravel(bias))  # type: ignore[arg-type]
    if layer.op.value_of("activation_type", ""):
        return folded
    while usage.is_temporary(folded.out) and len(readers := usage.readers[folded.out]) == 1:
        [op] = readers
        if id(op) not in block_ops or op.inputs.get("X") != [folded.out]:
            break
        if (affine := _as_affine(op, layer, channels, usage)) is None:
            break
        [out] = op.outputs["Y" if op.type == "batch_norm" else "Out"]
        if not usage.is_temporary(out) or any(usage.readers[each] for each in _statistics(op)):
            break
        factor, offset = affine
        folded = Folded(folded.factors * factor, folded.offsets * factor + offset, out, [*folded.absorbed, op])
    return folded


def _statistics(op: OpDesc) -> list[str]:
    return op.outputs.get("SavedMean", []) + op.outputs.get("SavedVariance", [])


def _as_affine(op: OpDesc, layer: Layer, channels: int, usage: Usage) -> Affine | None:
    given: dict[str, Array] = {}
    for slot, name in ((slot, name) for slot, names in op.inputs.items() if slot != "X" for name in names):
        if (values := usage.constant(name)) is None:
            return None
        given[slot] = values.astype(np.float64)
    if op.type == "scale" and not given:
        factor, offset = op.value_of("scale", 1.0), op.value_of("bias", 0.0)
        return factor, offset if op.value_of("bias_after_scale", True) else offset * factor
    if op.type in ("elementwise_add", "elementwise_mul") and _is_by_channel(op, given["Y"], layer, channels):
        return (1.0, given["Y"].ravel()) if op.type == "elementwise_add" else (given["Y"].ravel(), 0.0)
    if not _normalises_channels(op, layer) or any(each.shape != (channels,) for each in given.values()):
        return None
    if op.type == "affine_channel":
        return given["Scale"], given["Bias"]
    factors = given["Scale"] / np.sqrt(given["Variance"] + op.value_of("epsilon", 1e-5))
    return factors, given["Bias"] - given["Mean"] * factors


def _is_by_channel(op: OpDesc, operand: Array, layer: Layer, channels: int) -> bool:
    axis, shape = op.value_of("axis", -1), operand.shape
    if operand.ndim > (layer.rank or 1) or (axis != -1 and layer.rank is None):
        return False
    if axis != -1 and layer.rank is not None:
        shape += (1,) * (layer.rank - axis - operand.ndim)
    along_channels = shape[layer.channel_axis] if len(shape) >= -layer.channel_axis else 1
    return operand.size == along_channels and along_channels in (1, channels)


def _normalises_channels(op: OpDesc, layer: Layer) -> bool:
    """Whether it is a batch norm or the like, along the axis that has the layer's channels."""
    if layer.rank is None or not (op.type == "affine_channel" or uses_running_statistics(op)):
        return False
    layout = op.value_of("data_layout", "NCHW" if op.type == "batch_norm" else "AnyLayout").upper()
    is_last = layout == "NHWC" or (layout == "ANYLAYOUT" and op.type == "affine_channel")
    return layer.channel_axis == (-1 if is_last else 1 - layer.rank)
