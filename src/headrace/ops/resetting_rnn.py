"""A recurrent net over streams of equal length, in which a flag marks where each sequence starts."""

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.activations import sigmoid
from headrace.ops.define import operator
from headrace.ops.samples import Sample, exactly, floats
from headrace.sizes import Symbol

_FLAGS = exactly([[0, 1], [1, 1], [1, 0]])


def _by_steps(x: Array, flags: Array, weights: Array, hidden: Array, cell: Array | None = None) -> tuple[Array, ...]:
    outputs = []
    for terms, goes_on in zip(x, flags[..., np.newaxis]):
        total = terms + (goes_on * hidden) @ weights.T
        if cell is None:
            hidden = np.tanh(total)
        else:
            enter, keep, show, _ = np.split(1 / (1 + np.exp(-total)), 4, 1)
            cell = goes_on * keep * cell + enter * np.tanh(np.split(total, 4, 1)[3])
            hidden = show * np.tanh(cell)
        outputs.append(hidden)
    return np.stack(outputs), hidden, hidden if cell is None else cell


@operator(
    "X Continues Weight H0 C0? -> Hidden LastH LastC Trace",
    gradient="Trace Hidden@GRAD? LastH@GRAD? LastC@GRAD? -> X@GRAD Weight@GRAD H0@GRAD C0@GRAD",
    saves="Trace",
    lod_from="",
    samples=[
        Sample(floats(3, 2, 4), _FLAGS, floats(4, 4), floats(2, 4)).against(_by_steps),
        Sample(floats(3, 2, 12), _FLAGS, floats(12, 3), floats(2, 3), floats(2, 3)).against(_by_steps),
    ],
    rejects=[
        (Sample(floats(3, 1, 4), _FLAGS, floats(4, 4), floats(1, 4)), "one flag for each step and stream"),
        (Sample(floats(3, 2, 4), _FLAGS, floats(4, 4, 1), floats(2, 4)), "they need 2 and 2 axes"),
    ],
)
def headrace_resetting_rnn(
    x: Value, continues: Value, weights: Value, first_hidden: Value, first_cell: Value | None = None
) -> tuple[Value, Value, Value, None]:
    """`x[time, stream]` holds the input's terms. The states are multiplied by `continues` as they enter a step.

    With a cell this is an LSTM, whose gates are in the order input, forget, output, candidate. Without, it is a tanh.
    """
    fits = x.rank == 3 and g.shapes_equal(continues.shape, x.shape[:2])
    g.require(fits, f"needs one flag for each step and stream of {x}, got {continues}")

    def step(time: Symbol, states: list[Value], inputs: list[Value]) -> tuple[list[Value], list[Value]]:
        terms, goes_on = inputs
        total = terms + g.contract("ni,oi->no", goes_on * states[0], weights)
        if first_cell is None:
            return [g.tanh(total)], [g.tanh(total)]
        enter, keep, show, candidate = g.split(total, [first_cell.shape[1]] * 4, 1)
        cell = goes_on * sigmoid(keep) * states[1] + sigmoid(enter) * g.tanh(candidate)
        hidden = sigmoid(show) * g.tanh(cell)
        return [hidden, cell], [hidden]

    first = [first_hidden] if first_cell is None else [first_hidden, first_cell]
    last, [outputs] = g.scan(step, first, [x, g.reshape(continues, (*continues.shape, 1))])
    return outputs, last[0], last[-1], None
