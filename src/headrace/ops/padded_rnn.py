"""One direction of a recurrent layer over padded, time-major sequences, with any activations."""

from collections.abc import Callable, Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops import activations
from headrace.ops.attributes import Floats, Strings
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats, int32s
from headrace.sizes import Size

Activation = Callable[[Value], Value]

ACTIVATIONS: dict[str, Callable[[Value, float, float], Value]] = {
    "affine": lambda x, alpha, beta: x * alpha + beta,
    "elu": lambda x, alpha, _: activations.elu(x, alpha=alpha),
    "hardsigmoid": lambda x, alpha, beta: activations.hard_sigmoid(x, slope=alpha, offset=beta),
    "leakyrelu": lambda x, alpha, _: g.where(x < 0, x * alpha, x),
    "relu": lambda x, *_: activations.relu(x),
    "scaledtanh": lambda x, alpha, beta: g.tanh(x * beta) * alpha,
    "sigmoid": lambda x, *_: activations.sigmoid(x),
    "softplus": lambda x, *_: activations.softplus(x),
    "softsign": lambda x, *_: activations.softsign(x),
    "tanh": lambda x, *_: g.tanh(x),
    "thresholdedrelu": lambda x, alpha, _: activations.thresholded_relu(x, threshold=alpha),
}

_GATES = {"rnn": 1, "gru": 3, "gru_linear_before_reset": 3, "lstm": 4, "lstm_coupled": 4}


def _product(hidden: Value, weights: Value) -> Value:
    return g.contract("ri,gi->rg", hidden, weights)


def _gru(terms: Value, hidden: Value, weights: Value, bias: Value | None, functions: Sequence[Activation]) -> Value:
    """With a `bias`, the state is reset after its product."""
    size = hidden.shape[1]
    of_gates, of_candidate = g.split(terms, [2 * size, size], 1)
    if bias is None:
        for_gates, for_candidate = g.split(weights, [2 * size, size], 0)
        update, reset = g.split(functions[0](of_gates + _product(hidden, for_gates)), [size] * 2, 1)
        recalled = _product(reset * hidden, for_candidate)
    else:
        to_gates, to_candidate = g.split(_product(hidden, weights), [2 * size, size], 1)
        update, reset = map(functions[0], g.split(of_gates + to_gates, [size] * 2, 1))
        recalled = reset * (to_candidate + bias)
    return (1 - update) * functions[1](of_candidate + recalled) + update * hidden


def _lstm(
    total: Value, cell: Value, peepholes: Value | None, is_coupled: bool, functions: Sequence[Activation]
) -> list[Value]:
    size = cell.shape[1]
    admit, emit, keep, candidate = g.split(total, [size] * 4, 1)

    def gate(terms: Value, number: int, seen: Value) -> Value:
        return functions[0](
            terms if peepholes is None else terms + g.slice_axis(peepholes, 0, number * size, size) * seen
        )

    admitted = gate(admit, 0, cell)
    cell = (1 - admitted if is_coupled else gate(keep, 2, cell)) * cell + admitted * functions[1](candidate)
    return [gate(emit, 1, cell) * functions[2](cell), cell]


def _numpy_gru(x: Array, weights: Array, states: list[Array], _: None, lengths: Array) -> tuple[Array, ...]:
    """Backwards."""
    out, last = np.zeros((*x.shape[:2], weights.shape[1]), x.dtype), states[0].copy()
    for row, length in enumerate(lengths):
        for time in reversed(range(length)):
            (z, r, h), (for_z, for_r, for_h) = np.split(x[time, row], 3), np.split(weights, 3)
            z, r = 1 / (1 + np.exp(-z - for_z @ last[row])), 1 / (1 + np.exp(-r - for_r @ last[row]))
            out[time, row] = last[row] = (1 - z) * np.tanh(h + for_h @ (r * last[row])) + z * last[row]
    return out, last, last


def _numpy_lstm(x: Array, weights: Array, states: list[Array]) -> tuple[Array, ...]:
    (hidden, cell), outputs = states, []
    for terms in x:
        i, o, f, c = np.split(terms + hidden @ weights.T, 4, 1)
        cell = cell / (1 + np.exp(-f)) + np.tanh(c) / (1 + np.exp(-i))
        outputs.append(hidden := np.tanh(cell) / (1 + np.exp(-o)))
    return np.stack(outputs), hidden, cell


_LSTM = floats(3, 2, 8), floats(8, 2), [floats(2, 2)] * 2
_GRU = floats(3, 2, 6), floats(6, 2), [floats(2, 2)], None
_USUAL = ["sigmoid", "tanh", "tanh"]


@operator(
    "X Weight States[] Extra? Lengths? -> Hidden LastH LastC",
    lod_from="",
    samples=[
        Sample(*_GRU, int32s(3, 1), cell="gru", functions=_USUAL[:2], reverse=True).against(_numpy_gru),
        Sample(*_LSTM, cell="lstm", functions=_USUAL).against(_numpy_lstm),
    ],
    rejects=[
        (Sample(*_LSTM, cell="gru", functions=_USUAL[:2]), "do not make a gru"),
        (Sample(*_LSTM, cell="lstm", functions=["swish"] * 3), "the activation swish"),
        (Sample(*_GRU, int32s(4, 1), cell="gru", functions=_USUAL[:2]), "the length 4 at [0] is outside [0, 4)"),
    ],
)
def headrace_padded_rnn(
    x: Value,
    weights: Value,
    states: list[Value],
    extra: Value | None = None,
    lengths: Value | None = None,
    *,
    cell: str,
    functions: Strings,
    alphas: Floats = (0.0,) * 3,
    betas: Floats = (0.0,) * 3,
    clip: float = 0.0,
    reverse: bool = False,
) -> tuple[Value, Value, Value]:
    """`x[time, sequence]` holds the input's terms and the biases. The padding gives zeros, and leaves the states.

    An LSTM's gates are the input, output, forget and candidate, and `extra` has its peepholes. A GRU's are the update,
    reset and candidate, and `extra` is the bias that is reset. A positive `clip` limits what goes into the gates.
    """
    g.require(cell in _GATES and x.rank == 3 and weights.rank == 2, f"cannot run a {cell} over {x} with {weights}")
    (steps, batch, width), size, is_lstm = x.shape, weights.shape[1], cell.startswith("lstm")
    fits = len(states) == 1 + is_lstm and all(g.shapes_equal(state.shape, (batch, size)) for state in states)
    fits = fits and g.shapes_equal((width, weights.shape[0]), (_GATES[cell] * size,) * 2)
    fits = fits and min(map(len, (functions, alphas, betas))) >= max(_GATES[cell] - 1, 1)
    g.require(fits, f"{x}, {weights}, the states {states} and {len(functions)} activations do not make a {cell}")

    def activation(number: int) -> Activation:
        g.require(functions[number] in ACTIVATIONS, f"the activation {functions[number]} is not supported")
        limit = (lambda x: g.minimum(g.maximum(x, -clip), clip)) if clip > 0 and number < 2 else (lambda x: x)
        return lambda x: ACTIVATIONS[functions[number]](limit(x), alphas[number], betas[number])

    applied = list(map(activation, range(len(functions))))

    def step(time: Size, old: list[Value], parts: list[Value]) -> tuple[list[Value], list[Value]]:
        if is_lstm:
            new = _lstm(parts[0] + _product(old[0], weights), old[1], extra, cell == "lstm_coupled", applied)
        elif cell == "rnn":
            new = [applied[0](parts[0] + _product(old[0], weights))]
        else:
            bias = None if cell == "gru" else g.constant(0, x.dtype) if extra is None else extra
            new = [_gru(parts[0], old[0], weights, bias, applied)]
        if lengths is None:
            return new, new[:1]
        return [g.where(parts[1], *pair) for pair in zip(new, old)], [g.where(parts[1], new[0], 0)]

    inputs, flipped = [x], [0] * reverse
    if lengths is not None:
        ends = g.reshape(g.checked_index(lengths, steps + 1, "length"), (batch, 1))
        inputs.append(g.iota([steps, batch, 1], 0) < ends)
    rows = [g.reshape(g.flip(each, flipped), (steps * batch, each.shape[2])) for each in inputs]
    first = [g.reshape(state, (batch, size)) for state in states]
    last, [outputs] = g.scan(step, first, rows, g.iota([steps + 1], 0) * batch)
    return g.flip(g.reshape(outputs, (steps, batch, size)), flipped), last[0], last[-1]
