"""Recurrent layers. Their bottoms are [time, stream, ...], with a flag that is 0 where a sequence starts."""

import math

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.dense import flattened
from headrace.graph import require


@layer_type("LSTM RNN", bottoms=(2, 5), tops=(1, 3))
def recurrent(layer: LayerEmitter, x: Tensor, continues: Tensor, *others: Tensor) -> list[Tensor]:
    """After the flags may come an input that is the same at each step, and with `expose_hidden` the first states."""
    given, is_lstm = layer.spec.recurrent_param, layer.spec.type == "LSTM"
    width, exposed = given.num_output, (1 + is_lstm) * given.expose_hidden
    require(width > 0, "needs a num_output")
    require(x.rank >= 2, f"needs the axes [time, stream, ...], got {list(x.shape)}")
    counts_fit = len(others) - exposed in (0, 1) and len(layer.spec.top) == 1 + exposed
    require(counts_fit, f"takes {2 + exposed} or {3 + exposed} bottoms, and {1 + exposed} tops")

    def dense(inputs: Tensor, axis: int, count: int) -> Tensor:
        weights = layer.weight((count, math.prod(inputs.shape[axis:])), given.weight_filler)
        return flattened(inputs, axis).then("matmul", weights, transpose_Y=True)

    gates = 4 * width if is_lstm else width
    terms = dense(x, 2, gates) + layer.weight((gates,), given.bias_filler)
    if len(others) > exposed:
        terms += dense(others[0], 1, gates)
    states = others[-exposed:] if exposed else [layer.state((1, x.shape[1], width)) for _ in range(1 + is_lstm)]
    first = [state.reshape(-1, width) if exposed else layer.save(state.reshape(-1, width)) for state in states]
    weights = layer.weight((gates, width), given.weight_filler)
    top, *last, _ = layer.outputs("headrace_resetting_rnn", terms, continues.with_gradient_of(None), weights, *first)
    last = [each.reshape(1, -1, width) for each in last[: len(states)]]
    for state, value in () if exposed else zip(states, last):
        layer.update(state, value)
    if not is_lstm:
        top = (dense(top, 2, width) + layer.weight((width,), given.bias_filler)).then("tanh")
    return [top, *last]


@layer_type("LSTMUnit", bottoms=3, tops=2)
def lstm_unit(layer: LayerEmitter, cell: Tensor, gates: Tensor, continues: Tensor) -> list[Tensor]:
    enter, keep, show, candidate = layer.outputs("split", gates, parts=4, num=4, axis=2)
    keep = keep.then("sigmoid").then("elementwise_mul", continues.with_gradient_of(None), axis=0)
    cell = keep * cell + enter.then("sigmoid") * candidate.then("tanh")
    return [cell, show.then("sigmoid") * cell.then("tanh")]
