"""RNN, GRU and LSTM. The inputs of all steps are projected at once, by the same operators as a dense layer."""

import math
from collections.abc import Sequence
from typing import Any

from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit_all
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.nodes.products import matmul
from headrace.onnx.reading.tensors import Tensor, constant

_ATTRIBUTES = "activations activation_alpha activation_beta clip direction hidden_size layout"
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_USUAL = {"rnn": ["tanh"], "gru": ["sigmoid", "tanh"], "lstm": ["sigmoid", "tanh", "tanh"]}

# The activations that take the next of the listed numbers, and what they take if none is left.
_ALPHAS = {"affine": 1.0, "elu": 1.0, "hardsigmoid": 0.2, "leakyrelu": 0.01, "scaledtanh": 1.0, "thresholdedrelu": 1.0}
_BETAS = {"affine": 0.0, "hardsigmoid": 0.5, "scaledtanh": 1.0}


def _dealt(names: Sequence[str], numbers: Sequence[float], defaults: dict[str, float]) -> list[float]:
    rest = iter(numbers)
    return [next(rest, defaults[name]) if name in defaults else 0.0 for name in names]


def _biases(biases: Tensor, cell: str, size: int) -> tuple[Tensor, Tensor | None]:
    """The sum of the input's and the state's, and apart from that any which is to be reset."""
    first, second = s.split(biases, 0, [s.fixed_size(biases, 0) // 2] * 2)
    if cell != "gru_linear_before_reset":
        return a.add(first, second), None
    of_gates, of_candidate = s.split(second, 0, [2 * size, size])
    return a.add(first, s.concat([of_gates, s.full([size], constant(0, biases.dtype))], 0)), of_candidate


def _layer(
    cell: str,
    x: Tensor,
    inward: Tensor,
    recurrent: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    first_hidden: Tensor | None = None,
    first_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    require(direction in _DIRECTIONS and clip > 0, f"the direction cannot be {direction!r} with clip={clip}")
    ways, usual, size = _DIRECTIONS[direction], _USUAL[cell.partition("_")[0]], s.fixed_size(recurrent, 2)
    require(hidden_size in (0, size) and recurrent.shape[0] == len(ways), f"{recurrent} does not suit the attributes")
    names = [name.lower() for name in activations] or usual * len(ways)
    lists: dict[str, Sequence[object]] = {
        "functions": names,
        "alphas": _dealt(names, activation_alpha, _ALPHAS),
        "betas": _dealt(names, activation_beta, _BETAS),
    }
    x, firsts = s.move_axis(x, layout, 0), [first_hidden, first_cell][: 1 + cell.startswith("lstm")]
    zeros, results = s.full([s.extent(x, 1), size], constant(0, x.dtype)), []
    for way, reverse in enumerate(ways):
        terms, extra = matmul(x, s.transpose(s.item(inward, 0, way), [1, 0])), peepholes and s.item(peepholes, 0, way)
        if biases:
            added, to_reset = _biases(s.item(biases, 0, way), cell, size)
            terms, extra = a.add(terms, added), extra or to_reset
        states = [s.item(each, layout, way) if each else zeros for each in firsts]
        attrs: dict[str, Any] = {name: each[way * len(usual) :][: len(usual)] for name, each in lists.items()}
        attrs |= {"cell": cell, "clip": clip if clip < math.inf else 0, "reverse": reverse}
        results.append(
            emit_all("headrace_padded_rnn", terms, s.item(recurrent, 0, way), states, extra, lengths, **attrs)
        )
    outputs, *lasts = zip(*results)
    return s.move_axis(s.stack(outputs, 1), 2, 0 if layout else 2), *(s.stack(each, layout) for each in lasts)


@converts("RNN", attributes=_ATTRIBUTES)
def rnn(*inputs: Any, **attrs: Any) -> tuple[Tensor, ...]:
    return _layer("rnn", *inputs, **attrs)


@converts("GRU", attributes=_ATTRIBUTES)
def gru(*inputs: Any, linear_before_reset: int = 0, **attrs: Any) -> tuple[Tensor, ...]:
    return _layer("gru_linear_before_reset" if linear_before_reset else "gru", *inputs, **attrs)


@converts("LSTM", attributes=_ATTRIBUTES)
def lstm(*inputs: Any, input_forget: int = 0, **attrs: Any) -> tuple[Tensor, ...]:
    return _layer("lstm_coupled" if input_forget else "lstm", *inputs, **attrs)
