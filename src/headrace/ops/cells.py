"""One step of an LSTM or a GRU: as operators of their own, and as the bodies of the loops in `recurrent`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.activations import relu, sigmoid
from headrace.ops.arithmetic import clamp
from headrace.ops.define import operator
from headrace.ops.samples import Sample, floats
from headrace.sizes import Size

Activation = Callable[[Value], Value]

ACTIVATIONS: dict[str, Activation] = {"identity": lambda x: x, "sigmoid": sigmoid, "tanh": g.tanh, "relu": relu}
"""In the order in which gru_unit numbers them."""


def activation_of(name: str | int) -> Activation:
    known: dict[str | int, Activation] = dict([*ACTIVATIONS.items(), *enumerate(ACTIVATIONS.values())])
    g.require(name in known, f"an activation must be one of {', '.join(ACTIVATIONS)}; got {name!r}")
    return known[name]


def shaped(x: Value, slot: str, *shape: Size) -> Value:
    g.require(g.shapes_equal(x.shape, shape), f"{slot} must have the shape {list(shape)}, got {x}")
    return g.reshape(x, shape)


def matrix_size(x: Value, slot: str, axis: int) -> Size:
    g.require(x.rank == 2, f"{slot} must be a matrix, got {x}")
    return x.shape[axis]


def clipped(x: Value, limit: float) -> Value:
    """A limit of 0 is none."""
    return clamp(x, -limit, limit) if limit > 0 else x


@dataclass(frozen=True)
class Lstm:
    gate: Activation
    cell: Activation
    candidate: Activation
    peepholes: Sequence[Value] = ()
    """None, or the weights with which the input, forget and output gates see the cell."""
    cell_clip: float = 0
    output_trains_cell: bool = True

    def __call__(self, candidate: Value, admit: Value, keep: Value, emit: Value, cell: Value) -> tuple[Value, Value]:
        """From the gates before their activations and the last cell, to the output and the next cell."""
        if self.peepholes:
            admit, keep = admit + cell * self.peepholes[0], keep + cell * self.peepholes[1]
        cell = clipped(self.candidate(candidate) * self.gate(admit) + cell * self.gate(keep), self.cell_clip)
        seen = cell if self.output_trains_cell else g.stop_gradient(cell)
        if self.peepholes:
            emit = emit + seen * self.peepholes[2]
        return self.gate(emit) * self.cell(seen), cell


class Gru:
    """The weight is declared as [size, 3 * size], but holds a [size, 2 * size] matrix and then a square one."""

    def __init__(
        self, weight: Value, bias: Value | None, gate: str | int, candidate: str | int, origin_mode: bool
    ) -> None:
        self.size = size = matrix_size(weight, "Weight", 0)
        elements = g.reshape(shaped(weight, "Weight", size, 3 * size), [3 * size * size])
        for_gates, for_candidate = g.split(elements, [2 * size * size, size * size], 0)
        self.weights = g.reshape(for_gates, [size, 2 * size]), g.reshape(for_candidate, [size, size])
        self.bias = None if bias is None else shaped(bias, "Bias", 1, 3 * size)
        self.gate, self.candidate, self.origin_mode = activation_of(gate), activation_of(candidate), origin_mode

    def __call__(self, x: Value, hidden: Value) -> tuple[list[Value], Value, Value]:
        """The two gates and the candidate; the state once it is reset; and the next state."""
        gates, candidate = g.split(x if self.bias is None else x + self.bias, [2 * self.size, self.size], 1)
        update, reset = map(self.gate, g.split(gates + g.matmul(hidden, self.weights[0]), [self.size] * 2, 1))
        remembered = reset * hidden
        candidate = self.candidate(candidate + g.matmul(remembered, self.weights[1]))
        start, end = (candidate, hidden) if self.origin_mode else (hidden, candidate)
        return [update, reset, candidate], remembered, start + update * (end - start)


@operator(
    "X C_prev -> C H",
    gradient="C C@GRAD? C_prev H@GRAD? X -> C_prev@GRAD X@GRAD",
    lod_from="",
    samples=[Sample(floats(5, 12), floats(5, 3), forget_bias=0.7), Sample(floats(1, 4), floats(1, 1))],
    rejects=[(Sample(floats(2, 8), floats(2, 3)), "X must have the shape [2, 12]")],
)
def lstm_unit(x: Value, cell: Value, *, forget_bias: float = 0.0) -> tuple[Value, Value]:
    """`x` holds the input, forget and output gates, then the candidate."""
    size = matrix_size(cell, "C_prev", 1)
    admit, keep, emit, candidate = g.split(shaped(x, "X", cell.shape[0], 4 * size), [size] * 4, 1)
    hidden, cell = Lstm(sigmoid, g.tanh, g.tanh)(candidate, admit, keep + forget_bias, emit, cell)
    return cell, hidden


@operator(
    "Input HiddenPrev Weight Bias? -> Gate ResetHiddenPrev Hidden",
    gradient="Bias? Gate Hidden@GRAD HiddenPrev Input ResetHiddenPrev Weight"
    " -> Bias@GRAD HiddenPrev@GRAD Input@GRAD Weight@GRAD",
    lod_from="",
    samples=[
        Sample(floats(5, 9), floats(5, 3), floats(3, 9), floats(1, 9)),
        Sample(floats(2, 6), floats(2, 2), floats(2, 6), origin_mode=True),
        Sample(floats(2, 6), floats(2, 2), floats(2, 6), activation=0, gate_activation=2),
    ],
    rejects=[
        (Sample(floats(2, 6), floats(3, 2), floats(2, 6)), "Input must have the shape [3, 6]"),
        (Sample(floats(2, 6), floats(2, 2), floats(2, 6), activation=7), "one of identity, sigmoid, tanh, relu"),
    ],
)
def gru_unit(
    x: Value,
    hidden: Value,
    weight: Value,
    bias: Value | None,
    *,
    activation: int = 2,
    gate_activation: int = 1,
    origin_mode: bool = False,
) -> tuple[Value, Value, Value]:
    step, rows = Gru(weight, bias, gate_activation, activation, origin_mode), matrix_size(hidden, "HiddenPrev", 0)
    x, hidden = shaped(x, "Input", rows, 3 * step.size), shaped(hidden, "HiddenPrev", rows, step.size)
    gates, remembered, hidden = step(x, hidden)
    return g.concat(gates, 1), remembered, hidden
