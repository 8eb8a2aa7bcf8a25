"""Layers of LSTMs over padded, time-major sequences, with all their weights in one vector as cuDNN lays them out."""

from collections.abc import Sequence

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.autodiff import Differentiated
from headrace.graph.core import Array
from headrace.graph.random import fold_in
from headrace.ops.activations import sigmoid
from headrace.ops.cells import Lstm, shaped
from headrace.ops.define import operator
from headrace.ops.registry import Randomness
from headrace.ops.requirements import require_unrollable
from headrace.ops.samples import Sample, floats
from headrace.sizes import Shape, Size, product, total

_UPDATE = Lstm(sigmoid, g.tanh, g.tanh)


def weight_shapes(width: Size, size: int, layers: int, directions: int) -> list[Shape]:
    """What the vector holds: two matrices for each direction of each layer, then two biases for each likewise.

    The first of each pair is for the input, and the second for the state.
    """
    widths = [width] * directions + [directions * size] * (directions * (layers - 1))
    matrices: list[Shape] = [(4 * size, columns) for each in widths for columns in (each, size)]
    return matrices + [(4 * size,)] * len(matrices)


def _sweep(x: Value, states: list[Value], matrices: Sequence[Value], bias: Value) -> tuple[Value, list[Value]]:
    """The outputs of one LSTM, and its last states. The gates are the input, forget, candidate and output."""
    (steps, batch, width), size = x.shape, states[0].shape[1]
    projected = g.contract("ri,gi->rg", g.reshape(x, (steps * batch, width)), matrices[0]) + bias

    def step(time: Size, states: list[Value], parts: list[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
        gates = parts[0] + g.contract("ri,gi->rg", states[0], matrices[1])
        admit, keep, candidate, emit = g.split(gates, [size] * 4, 1)
        following = _UPDATE(candidate, admit, keep, emit, states[1])
        return following, following[:1]

    last, [outputs] = g.scan(step, states, [projected], g.iota([steps + 1], 0) * batch)
    return g.reshape(outputs, (steps, batch, size)), last


def _numpy_lstm(x: Array, hiddens: Array, cells: Array, weights: Array) -> tuple[Array, Array, Array]:
    """For two layers."""
    count, size, hiddens, cells = len(hiddens), hiddens.shape[2], hiddens.copy(), cells.copy()
    biases = weights[-8 * size * count :].reshape(count, 2, -1).sum(1)
    for layer in np.arange(count).reshape(2, -1):
        outputs = np.zeros((len(x), x.shape[1], len(layer), size), x.dtype)
        for backwards, k in enumerate(layer):
            inward, recurrent, weights = np.split(weights, 4 * size * np.cumsum([x.shape[2], size]))
            for time in range(len(x))[:: -1 if backwards else 1]:
                gates = x[time] @ inward.reshape(4 * size, -1).T + hiddens[k] @ recurrent.reshape(-1, size).T
                i, f, c, o = np.split(gates + biases[k], 4, 1)
                cells[k] = cells[k] / (1 + np.exp(-f)) + np.tanh(c) / (1 + np.exp(-i))
                outputs[time, :, backwards] = hiddens[k] = np.tanh(cells[k]) / (1 + np.exp(-o))
        x = outputs.reshape(*x.shape[:2], -1)
    return x, hiddens, cells


_X, _STATES = floats(4, 3, 5), floats(2, 3, 2)
_SIZES = {"input_size": 5, "hidden_size": 2, "num_layers": 2}


@operator(
    "Input InitH InitC W Cache? -> Out last_h last_c",
    gradient="Cache? InitC InitH Input Out Out@GRAD W last_c@GRAD last_h@GRAD"
    " -> InitC@GRAD InitH@GRAD Input@GRAD W@GRAD",
    ignores="max_len input_size",
    lod_from="",
    samples=[
        Sample(_X, _STATES, _STATES, floats(120), dropout_prob=0.5, is_test=True, **_SIZES).against(_numpy_lstm),
        Sample(_X, floats(4, 3, 2), floats(4, 3, 2), floats(272), is_bidirec=True, **_SIZES).against(_numpy_lstm),
    ],
    rejects=[
        (Sample(_X, _STATES, _STATES, floats(100), **_SIZES), "W must have the shape [120]"),
        (Sample(_X, floats(2, 4, 2), _STATES, floats(120), **_SIZES), "must have the shape [2, 3, 2]"),
        (Sample(_X, _STATES, _STATES, floats(120), dropout_prob=1, **_SIZES), "dropout_prob must be"),
        (Sample(_X, _STATES, _STATES, floats(120), num_layers=2**24), "num_layers may be at most 1000"),
    ],
)
def cudnn_lstm(
    x: Value,
    hidden: Value,
    cell: Value,
    weights: Value,
    cache: Value | None,
    *,
    hidden_size: int = 100,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0.0,
    is_test: bool = False,
    seed: int = -1,
    random: Randomness,
) -> tuple[Value, Value, Value]:
    """Dropout falls between the layers. The states list the directions of the first layer, then those of the next."""
    g.require(x.rank == 3, f"Input must be [time, batch, width], got {x}")
    g.require(min(hidden_size, num_layers) > 0, "hidden_size and num_layers must be positive")
    require_unrollable("num_layers", num_layers)
    g.require(0 <= dropout_prob < 1, f"dropout_prob must be at least 0 and below 1, got {dropout_prob:g}")
    directions, batch = 1 + is_bidirec, x.shape[1]
    count, shapes = num_layers * directions, weight_shapes(x.shape[2], hidden_size, num_layers, directions)
    for state in (hidden, cell):
        fits, wanted = g.shapes_equal(state.shape, (count, batch, hidden_size)), [count, batch, hidden_size]
        g.require(fits, f"the first states must have the shape {wanted}, got {state}", "the input's first axis is time")
    sources = x, hidden, cell, weights = [g.alias(each) for each in (x, hidden, cell, weights)]
    lengths = list(map(product, shapes))
    parts = list(map(g.reshape, g.split(shaped(weights, "W", total(lengths)), lengths, 0), shapes))
    matrices, biases, lasts = parts[: 2 * count], parts[2 * count :], []

    for layer in range(num_layers):
        if layer and dropout_prob and not is_test:
            key = fold_in(random.fresh(0 if seed == -1 else seed + 2**32), layer)
            x = g.where(g.random.uniform(key, x.shape, g.FLOAT32) >= dropout_prob, x / (1 - dropout_prob), 0)
        outputs = []
        for k, flipped in enumerate([[], [0]][:directions], layer * directions):
            first = [g.reshape(g.slice_axis(each, 0, k, 1), (batch, hidden_size)) for each in (hidden, cell)]
            out, last = _sweep(g.flip(x, flipped), first, matrices[2 * k :], biases[2 * k] + biases[2 * k + 1])
            outputs.append(g.flip(out, flipped))
            lasts.append(last)
        x = g.concat(outputs, 2)
    last_hidden, last_cell = (g.concat([g.along_axis(each, 1, 3) for each in states], 0) for states in zip(*lasts))
    # No slot of the gradient operator is free to hold the trace, so Out carries it.
    return g.with_gradient(x, [x, last_hidden, last_cell, *sources], _to_the_first), last_hidden, last_cell


def _to_the_first(cotangent: Value, out: Value, *trace: Value) -> Sequence[Value | None]:
    return cotangent, *[None] * len(trace)


@cudnn_lstm.gradient
def _cudnn_lstm_grad(
    cache: Value | None,
    cell: Value,
    hidden: Value,
    x: Value,
    out: Value,
    d_out: Value,
    weights: Value,
    d_last_cell: Value,
    d_last_hidden: Value,
) -> tuple[Value, ...]:
    while out.op != Differentiated(_to_the_first):
        g.require(len(out.inputs) > 0, "Out must come from a cudnn_lstm in the same step")
        out = out.inputs[0]
    results, sources = out.inputs[1:4], out.inputs[4:]
    cotangents = {each: g.reshape(d, each.shape) for each, d in zip(results, (d_out, d_last_hidden, d_last_cell))}
    d_x, d_hidden, d_cell, d_weights = g.vjp(cotangents, sources)
    return d_cell, d_hidden, d_x, d_weights
