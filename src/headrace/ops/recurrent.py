"""LSTMs and GRUs over sequences. Their inputs have been multiplied by the input weights already.

Fluid's outputs called Batch... serve only the gradient. Here BatchGate holds all that it needs.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.cells import Gru, Lstm, activation_of, clipped, matrix_size, shaped
from headrace.ops.define import operator
from headrace.ops.imitation import imitates_lstm_gradient
from headrace.ops.samples import Sample, floats, ragged
from headrace.ops.time_major import time_major
from headrace.ops.values import Ragged
from headrace.sizes import Size

FirstStates = Mapping[str, tuple[Value | None, Size]]
"""By slot, a state's first value (None for zeros) and its width."""

_LSTM_INPUT, _GRU_INPUT = ragged([2, 4, 1, 4], floats(11, 12)), ragged([2, 4, 1, 4], floats(11, 9))
_doubles = partial(floats, dtype="float64")
_STATE, _PROJECTED = floats(4, 3), (floats(2, 12), floats(3, 2))


def _recur(
    step: Callable[..., Sequence[Value]], x: Ragged, width: Size, first: FirstStates, reverse: bool
) -> list[Ragged]:
    """Each state after each row of `x`. `step` takes rows and the states before them."""
    layout = time_major(x, reverse)
    rows = layout.pack(shaped(x.values, "Input", matrix_size(x.values, "Input", 0), width))
    states = [
        g.full([x.count, size], 0, rows.dtype) if given is None else layout.sort(shaped(given, slot, x.count, size))
        for slot, (given, size) in first.items()
    ]

    def advance(time: Size, states: list[Value], parts: list[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
        following = step(*parts, *states)
        return following, following

    return [x.holding(layout.unpack(stack)) for stack in g.scan(advance, states, [rows], layout.starts)[1]]


def _lstm_step(
    weight: Value, bias: Value, size: Size, use_peepholes: bool, activations: Sequence[str], cell_clip: float = 0
) -> Callable[[Value, Value, Value], tuple[Value, Value]]:
    """The gates are the candidate, input, forget and output. Peephole weights follow their biases."""
    widths = [4 * size, size, size, size] if use_peepholes else [4 * size]
    bias, *peepholes = g.split(shaped(bias, "Bias", 1, (7 if use_peepholes else 4) * size), widths, 1)
    for_gates, for_cell, for_candidate = map(activation_of, activations)
    # Where Fluid takes its AVX kernel, it forgets the gradient that passes from the output into the cell.
    is_faulty = imitates_lstm_gradient() and weight.dtype == g.FLOAT32 and size % 8 == 0 and cell_clip <= 0
    update = Lstm(for_gates, for_cell, for_candidate, peepholes, cell_clip, output_trains_cell=not is_faulty)

    def step(x: Value, hidden: Value, cell: Value) -> tuple[Value, Value]:
        candidate, admit, keep, emit = g.split(x + bias + g.matmul(hidden, weight), [size] * 4, 1)
        return update(candidate, admit, keep, emit, cell)

    return step


@operator(
    "Input H0? C0? Weight Bias -> Hidden Cell BatchGate BatchCellPreAct",
    gradient="BatchCellPreAct BatchGate Bias C0? Cell H0? Hidden Hidden@GRAD Input Weight"
    " -> Bias@GRAD C0@GRAD H0@GRAD Input@GRAD Weight@GRAD",
    saves="BatchGate",
    scratch="BatchCellPreAct",
    samples=[
        Sample(_LSTM_INPUT, None, None, floats(3, 12), floats(1, 21)),
        Sample(_LSTM_INPUT, _STATE, _STATE, floats(3, 12), floats(1, 12), use_peepholes=False, is_reverse=True),
        Sample(ragged([0, 3, 0, 2], floats(5, 12)), None, None, floats(3, 12), floats(1, 21)),
        Sample(_LSTM_INPUT, None, None, floats(3, 12), floats(1, 21), gate_activation="tanh", cell_activation="relu"),
        Sample(_LSTM_INPUT, None, None, floats(3, 12), floats(1, 21), candidate_activation="identity"),
        # In float32, Fluid's AVX kernel drops the cell's gradient at a size that 8 divides.
        Sample(ragged([3, 2], _doubles(5, 32)), None, None, _doubles(8, 32), _doubles(1, 56)),
    ],
    rejects=[
        (Sample(floats(2, 12), None, None, floats(3, 12), floats(1, 21)), "Input needs sequences"),
        (Sample(_GRU_INPUT, None, None, floats(3, 12), floats(1, 21)), "Input must have the shape [11, 12]"),
        (Sample(_LSTM_INPUT, None, None, floats(3, 12), floats(1, 12)), "Bias must have the shape [1, 21]"),
        (Sample(_LSTM_INPUT, floats(3, 3), _STATE, floats(3, 12), floats(1, 21)), "H0 must have the shape [4, 3]"),
    ],
)
def lstm(
    x: Ragged,
    hidden: Value | None,
    cell: Value | None,
    weight: Value,
    bias: Value,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Ragged, Ragged, None, None]:
    """As in Fluid, no gradient comes back through the output Cell."""
    size, activations = matrix_size(weight, "Weight", 0), (gate_activation, cell_activation, candidate_activation)
    step = _lstm_step(shaped(weight, "Weight", size, 4 * size), bias, size, use_peepholes, activations)
    hiddens, cells = _recur(step, x, 4 * size, {"H0": (hidden, size), "C0": (cell, size)}, is_reverse)
    return hiddens, cells, None, None


@operator(
    "Input H0? C0? Weight ProjWeight Bias -> Projection Cell BatchGate BatchCellPreAct BatchHidden",
    gradient="BatchCellPreAct BatchGate BatchHidden Bias C0? Cell H0? ProjWeight Projection Projection@GRAD Weight"
    " -> Bias@GRAD C0@GRAD H0@GRAD Input@GRAD ProjWeight@GRAD Weight@GRAD",
    saves="BatchGate",
    scratch="BatchCellPreAct BatchHidden",
    samples=[
        Sample(_LSTM_INPUT, None, None, *_PROJECTED, floats(1, 21)),
        Sample(_LSTM_INPUT, floats(4, 2), _STATE, *_PROJECTED, floats(1, 12), use_peepholes=False, is_reverse=True),
        Sample(_LSTM_INPUT, None, None, *_PROJECTED, floats(1, 21), cell_clip=0.4, proj_activation="identity"),
        Sample(_LSTM_INPUT, None, None, *_PROJECTED, floats(1, 21), proj_clip=0.1),
        Sample(_LSTM_INPUT, None, None, *_PROJECTED, floats(1, 21), cell_activation="relu", proj_activation="relu"),
    ],
    rejects=[(Sample(_LSTM_INPUT, None, None, floats(3, 12), floats(3, 2), floats(1, 21)), "shape [2, 12]")],
)
def lstmp(
    x: Ragged,
    projected: Value | None,
    cell: Value | None,
    weight: Value,
    projection: Value,
    bias: Value,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
) -> tuple[Ragged, Ragged, None, None, None]:
    """An LSTM whose output is projected, usually to fewer columns, before the next step sees it."""
    size, narrow = (matrix_size(projection, "ProjWeight", axis) for axis in (0, 1))
    activations, activate = (gate_activation, cell_activation, candidate_activation), activation_of(proj_activation)
    plain = _lstm_step(shaped(weight, "Weight", narrow, 4 * size), bias, size, use_peepholes, activations, cell_clip)

    def step(rows: Value, projected: Value, cell: Value) -> tuple[Value, Value]:
        hidden, cell = plain(rows, projected, cell)
        return clipped(activate(g.matmul(hidden, projection)), proj_clip), cell

    projections, cells = _recur(step, x, 4 * size, {"H0": (projected, narrow), "C0": (cell, size)}, is_reverse)
    return projections, cells, None, None, None


@operator(
    "Input H0? Weight Bias? -> BatchGate BatchResetHiddenPrev BatchHidden Hidden",
    gradient="BatchGate BatchHidden BatchResetHiddenPrev Bias? H0? Hidden Hidden@GRAD Input Weight"
    " -> Bias@GRAD H0@GRAD Input@GRAD Weight@GRAD",
    saves="BatchGate",
    scratch="BatchResetHiddenPrev BatchHidden",
    samples=[
        Sample(_GRU_INPUT, None, floats(3, 9), floats(1, 9)),
        Sample(_GRU_INPUT, _STATE, floats(3, 9), is_reverse=True, origin_mode=True),
        Sample(ragged([0, 3, 0, 2], floats(5, 9)), _STATE, floats(3, 9), activation="relu", gate_activation="tanh"),
    ],
    rejects=[
        (Sample(_GRU_INPUT, None, floats(3, 6)), "Weight must have the shape [3, 9]"),
        (Sample(_GRU_INPUT, None, floats(3, 9), activation="gelu"), "got 'gelu'"),
    ],
)
def gru(
    x: Ragged,
    hidden: Value | None,
    weight: Value,
    bias: Value | None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> tuple[None, None, None, Ragged]:
    cell = Gru(weight, bias, gate_activation, activation, origin_mode)
    [hiddens] = _recur(lambda *given: cell(*given)[2:], x, 3 * cell.size, {"H0": (hidden, cell.size)}, is_reverse)
    return None, None, None, hiddens
