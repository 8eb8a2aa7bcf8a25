"""Small models made of cells and decoders. Run under Fluid 1.8.5, this records their results:

    /path/to/python-with-paddle tests/fluid/cell_programs.py

It must stay valid Python 3.7.
"""

import zlib
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("recorded") / "cell_programs.npz"
WORDS, WIDTH = 6, 4


def drawn(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")


FEEDS = {"x": drawn("x", (3, 5, WIDTH)), "state": drawn("state", (3, WIDTH)), "lengths": np.array([4, 2, 5], "int64")}


def gru(fluid, x, state, lengths):
    cell = fluid.layers.GRUCell(WIDTH, fluid.ParamAttr(name="w"), activation=fluid.layers.softsign)
    return fluid.layers.rnn(cell, x, state, lengths)


def reversed_lstm(fluid, x, state, lengths):
    return fluid.layers.rnn(fluid.layers.LSTMCell(3, forget_bias=0.5), x, sequence_length=lengths, is_reverse=True)


def nested_cell(fluid, x, state, lengths):
    layers = fluid.layers

    class Stacked(layers.RNNCell):
        def __init__(self):
            self.lower, self.upper = layers.LSTMCell(2, name="lower"), layers.GRUCell(3)

        def call(self, inputs, states, context):
            below, lower = self.lower(inputs[0] * inputs[1] + context, states[0])
            above, upper = self.upper(below, states[1])
            return {"below": below, "above": above}, [lower, upper]

    x = layers.transpose(x, [1, 0, 2])
    states = [[layers.fill_constant_batch_size_like(state, [-1, 2], "float32", 0.5)] * 2, layers.fc(state, 3)]
    return layers.rnn(Stacked(), [x, layers.tanh(x)], states, time_major=True, context=state)


def embedder(fluid):
    return lambda ids: fluid.embedding(ids, [WORDS, WIDTH], param_attr=fluid.ParamAttr(name="table"))


def scorer(fluid):
    return lambda x: 3 * fluid.layers.fc(x, WORDS, num_flatten_dims=len(x.shape) - 1)


def teacher_forcing(fluid, x, state, lengths):
    layers = fluid.layers
    decoder = layers.BasicDecoder(layers.GRUCell(WIDTH), layers.TrainingHelper(x, lengths), scorer(fluid))
    return layers.dynamic_decode(decoder, state, impute_finished=True, return_length=True)


def greedy(fluid, x, state, lengths):
    layers = fluid.layers
    helper = layers.GreedyEmbeddingHelper(embedder(fluid), lengths, 1)
    decoder = layers.BasicDecoder(layers.LSTMCell(WIDTH), helper, scorer(fluid))
    return layers.dynamic_decode(decoder, [state, state * 2], 4, output_time_major=True, return_length=True)


def beam_search(fluid, x, state, lengths, end_token=1):
    layers = fluid.layers

    class Attending(layers.GRUCell):
        def call(self, inputs, states, memory):
            return super().call(inputs + layers.reduce_mean(memory, 1), states)

    decoder = layers.BeamSearchDecoder(Attending(WIDTH), 0, end_token, 3, embedder(fluid), scorer(fluid))
    return layers.dynamic_decode(decoder, state, 5, return_length=True, memory=decoder.tile_beam_merge_with_batch(x, 3))


def beam_search_to_another_end(*arguments):
    return beam_search(*arguments, end_token=4)


TRAINED = [gru, reversed_lstm, nested_cell, teacher_forcing]
MODELS = [*TRAINED, greedy, beam_search, beam_search_to_another_end]


def results(fluid, model):
    """What the model returns, and if it is trained, the gradient of each parameter."""
    main, scope = fluid.Program(), fluid.Scope()
    with fluid.program_guard(main, fluid.Program()), fluid.unique_name.guard():
        shapes = {"x": [-1, -1, WIDTH], "state": [-1, WIDTH], "lengths": [-1]}
        inputs = [fluid.data(name, shape, FEEDS[name].dtype.name) for name, shape in shapes.items()]
        inputs[0].stop_gradient = inputs[1].stop_gradient = False
        returned = fluid.layers.utils.flatten(model(fluid, *inputs))
        fetches = {str(number): var for number, var in enumerate(returned)}
        if model in TRAINED:
            floats = [var for var in returned if var.dtype == inputs[0].dtype]
            loss = fluid.layers.sums([fluid.layers.reduce_sum(var * var) for var in floats])
            fetches.update({parameter.name: gradient for parameter, gradient in fluid.backward.append_backward(loss)})
    for parameter in main.all_parameters():
        scope.var(parameter.name).get_tensor().set(drawn(parameter.name, parameter.shape), fluid.CPUPlace())
    values = fluid.Executor(fluid.CPUPlace()).run(main, FEEDS, list(fetches.values()), scope=scope)
    return {f"{model.__name__} {name}": value for name, value in zip(fetches, values)}


if __name__ == "__main__":
    from paddle import fluid

    np.savez_compressed(RECORDING, **{name: each for model in MODELS for name, each in results(fluid, model).items()})
