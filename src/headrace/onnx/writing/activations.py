"""The forms of activations and normalisations."""

import math
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.onnx.writing.forms import form, node
from headrace.ops.images import channel_axis


def _same(op_type: str, node_type: str, **renamed: str) -> None:
    """`renamed` gives the operator's attribute for each of the node's."""
    form(op_type)(lambda out, x, **given: node(node_type, out, x, **{new: given[old] for new, old in renamed.items()}))


_same("relu", "Relu")
_same("sigmoid", "Sigmoid")
_same("softplus", "Softplus")
_same("softsign", "Softsign")
_same("elu", "Elu", alpha="alpha")
_same("selu", "Selu", alpha="alpha", gamma="scale")
_same("hard_sigmoid", "HardSigmoid", alpha="slope", beta="offset")
_same("softmax", "Softmax", axis="axis")


def clipped(x: Value, low: float, high: float) -> Value | None:
    return node("Clip", x, x, g.constant(low, x.dtype), g.constant(high, x.dtype)) if low <= high else None


@form("relu6")
def _relu6(out: Value, x: Value, *, threshold: float) -> Value | None:
    return clipped(x, 0, threshold)


@form("brelu")
def _brelu(out: Value, x: Value, *, t_min: float, t_max: float) -> Value | None:
    return clipped(x, t_min, t_max)


@form("leaky_relu")
def _leaky_relu(out: Value, x: Value, *, alpha: float) -> Value | None:
    return node("LeakyRelu", out, x, alpha=alpha) if alpha <= 1 else None


@form("prelu")
def _prelu(out: Value, x: Value, alpha: Value, *, mode: str) -> Value:
    shapes = {"all": (1,), "channel": x.shape[1:2] + (1,) * (x.rank - 2), "element": x.shape[1:]}
    return node("PRelu", out, x, g.reshape(alpha, shapes[mode]))


@form("swish")
def _swish(out: Value, x: Value, *, beta: float) -> Value:
    return x * node("Sigmoid", x, x * beta)


@form("hard_swish")
def _hard_swish(out: Value, x: Value, *, threshold: float, scale: float, offset: float) -> Value | None:
    return node("HardSwish", out, x) if (threshold, scale, offset) == (6, 6, 3) else None


@form("gelu")
def _gelu(out: Value, x: Value, *, approximate: bool) -> Value:
    """Spelt as runtimes recognise it, since its own node needs a newer operator set."""
    if not approximate:
        return x * (g.erf(x / math.sqrt(2)) + 1) * 0.5
    cube = node("Pow", x, x, g.constant(3, x.dtype))
    return x * 0.5 * (g.tanh((x + cube * 0.044715) * math.sqrt(2 / math.pi)) + 1)


@form("arg_max")
def _arg_max(out: Value, x: Value, *, axis: int, keepdims: bool, dtype: int) -> Value:
    shape = g.resized(x.shape, g.axis_of(x, axis), 1)
    return g.cast(g.reshape(node("ArgMax", (shape, g.INT64), x, axis=axis), out.shape), out.dtype)


@form("batch_norm", "Y")
def _batch_norm(out: Value, x: Value, *vectors: Value, epsilon: float, data_layout: str, **mode: Any) -> Value | None:
    is_frozen = mode["use_global_stats"] or (mode["is_test"] and not mode["trainable_statistics"])
    if not is_frozen:
        return None
    images = g.move_axis(x, axis := channel_axis(x, data_layout), 1)
    return g.move_axis(node("BatchNormalization", images, images, *vectors, epsilon=epsilon), 1, axis)


@form("instance_norm", "Y")
def _instance_norm(out: Value, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Value | None:
    return node("InstanceNormalization", out, x, scale, bias, epsilon=epsilon) if x.rank > 2 else None


@form("layer_norm", "Y")
def _layer_norm(
    out: Value, x: Value, scale: Value | None, bias: Value | None, *, epsilon: float, begin_norm_axis: int
) -> Value:
    row = x.shape[begin_norm_axis:]
    scale, bias = (
        g.full(row, usual, x.dtype) if each is None else g.reshape(each, row) for each, usual in ((scale, 1), (bias, 0))
    )
    return node("LayerNormalization", out, x, scale, bias, axis=begin_norm_axis - x.rank, epsilon=epsilon)


@form("lrn")
def _lrn(out: Value, x: Value, *, n: int, k: float, alpha: float, beta: float, data_format: str) -> Value | None:
    if channel_axis(x, data_format) != 1 or min(alpha, beta) <= 0:
        return None
    return node("LRN", out, x, size=n, bias=k, alpha=alpha * n, beta=beta)
