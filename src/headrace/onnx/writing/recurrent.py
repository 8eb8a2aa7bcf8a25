"""The forms of GRUs and LSTMs. ONNX's take padded batches, and multiply by the input weights themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import topological
from headrace.graph.elementwise import Elementwise
from headrace.graph.reductions import Contract
from headrace.graph.views import Broadcast
from headrace.onnx.writing.forms import form, node
from headrace.ops.values import Ragged
from headrace.sizes import largest, symbols_of

_ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


def _projection(x: Value, width: int) -> tuple[Value, Value, Value]:
    """Rows, weights and a bias that give `x`: those of the `fc` before, or else an identity."""
    product, bias = x, g.full((1, width), 0, x.dtype)
    if x.op == Elementwise("add") and isinstance(x.inputs[1].op, Broadcast):
        product, bias = x.inputs[0], x.inputs[1].inputs[0]
    if product.op == Contract("mk", "kn", "mn") and bias.shape == (1, width) and _is_weight(product.inputs[1]):
        return product.inputs[0], product.inputs[1], bias
    return x, g.constant(np.eye(width), x.dtype), g.full((1, width), 0, x.dtype)


def _is_weight(x: Value) -> bool:
    return not any(symbols_of(*each.shape) for each in topological([x]))


def _recur(
    node_type: str,
    x: Ragged,
    weights: Value,
    bias: Value,
    order: Sequence[int],
    extra: Sequence[Value | None],
    activations: Sequence[str],
    is_reverse: bool,
    first_sign: int = 1,
) -> Value | None:
    """`order` lists Fluid's gates as ONNX has them. `extra` are the first states and the peepholes."""
    size, width = weights.shape
    if not (isinstance(size, int) and isinstance(width, int) and set(activations) <= set(_ACTIVATIONS)):
        return None

    def by_gate(matrix: Value) -> Value:
        first, *others = (g.slice_axis(matrix, 1, gate * size, size) for gate in order)
        return g.along_axis(g.transpose(g.concat([first * first_sign, *others], 1), [1, 0]), 1, 3)

    rows, input_weights, input_bias = _projection(x.values, width)
    biases = g.concat([g.reshape(by_gate(each), (1, width)) for each in (input_bias, bias)], 1)
    steps = largest(g.measure(g.maximum(g.reduce_max(x.lengths), 0)), 1)
    # Each runs forwards, with its padding last. OpenVINO would run backwards from the end of the padding.
    times = g.iota([steps, x.count], 0)
    sources = g.reshape(x.starts + (x.lengths - 1 - times if is_reverse else times), (steps * x.count,))
    places = g.take_rows(x.lengths, x.owners) - 1 - x.positions if is_reverse else x.positions
    padded = g.reshape(g.take_rows(rows, sources), (steps, x.count, rows.shape[1]))
    stacked = node(
        node_type,
        ((steps, 1, x.count, size), rows.dtype),
        *(padded, by_gate(input_weights), by_gate(weights), biases, None),
        *(None if each is None else g.reshape(each, (1, *each.shape)) for each in extra),
        hidden_size=size,
        activations=[_ACTIVATIONS[name] for name in activations],
    )
    return g.take_rows(g.reshape(stacked, (steps * x.count, size)), places * x.count + x.owners)


@form("gru", "Hidden")
def _gru(out: Value, x: Ragged, hidden: Value | None, weight: Value, bias: Value | None, **attrs: Any) -> Value | None:
    """ONNX's update gate keeps the old state, as with `origin_mode`. Otherwise it is the sigmoid of the negation."""
    size, activations = weight.shape[0], [attrs["gate_activation"], attrs["activation"]]
    if not attrs["origin_mode"] and activations[0] != "sigmoid":
        return None
    gates, candidate = g.split(g.reshape(weight, (weight.size,)), [2 * size * size, size * size], 0)
    weights = g.concat([g.reshape(gates, (size, 2 * size)), g.reshape(candidate, (size, size))], 1)
    bias, sign = g.full((1, 3 * size), 0, out.dtype) if bias is None else bias, 1 if attrs["origin_mode"] else -1
    return _recur("GRU", x, weights, bias, [0, 1, 2], [hidden], activations, attrs["is_reverse"], sign)


@form("lstm", "Hidden")
def _lstm(
    out: Value, x: Ragged, hidden: Value | None, cell: Value | None, weight: Value, bias: Value, **attrs: Any
) -> Value | None:
    size, peepholes = weight.shape[0], None
    if attrs["use_peepholes"]:
        peepholes = g.reshape(g.concat([g.slice_axis(bias, 1, at * size, size) for at in (4, 6, 5)], 1), (3 * size,))
    activations = [attrs[f"{name}_activation"] for name in ("gate", "candidate", "cell")]
    bias, extra = g.slice_axis(bias, 1, 0, 4 * size), [hidden, cell, peepholes]
    return _recur("LSTM", x, weight, bias, [1, 3, 2, 0], extra, activations, attrs["is_reverse"])
