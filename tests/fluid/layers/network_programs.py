"""Layers whose results no sample of one operator shows. Run under Fluid 1.8.5, this records them:

    /path/to/python-with-paddle tests/fluid/layers/network_programs.py

It must stay valid Python 3.7.
"""

import zlib
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).parents[1] / "recorded" / "network_programs.npz"


def drawn(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")


FEEDS = {
    "x": drawn("x", (3, 5, 4)),
    "rows": drawn("rows", (3, 6)),
    "states": drawn("states", (4, 3, 2)),
    "lengths": np.array([4, 2, 5], "int64"),
    "samples": np.array([[4, 1, 4], [2, 0, 5], [5, 5, 3]], "int64"),
}


def stacked_lstm(fluid, x, states, lengths, **_):
    return fluid.contrib.layers.basic_lstm(x, states, states * 2, 2, 2, lengths, bidirectional=True, forget_bias=0.5)


def named_lstm(fluid, x, **_):
    attr, x.stop_gradient = fluid.ParamAttr(name="w"), False
    return fluid.contrib.basic_lstm(x, None, None, 3, bidirectional=True, batch_first=False, param_attr=attr, name="n")


def stacked_gru(fluid, x, lengths, **_):
    attrs = {"param_attr": fluid.ParamAttr(name="w"), "bias_attr": fluid.ParamAttr(name="b")}
    return fluid.contrib.layers.basic_gru(x, None, 3, 2, lengths, bidirectional=True, **attrs)


def attention(fluid, x, **_):
    attend, queries = fluid.nets.scaled_dot_product_attention, fluid.layers.tanh(x[:, :2])
    return attend(queries, x, x * x), attend(queries, x, fluid.layers.fc(x, 6, 2), num_heads=2)


def weight_norm(fluid, x, rows, **_):
    attr, image = fluid.WeightNormParamAttr, fluid.layers.reshape(x, [1, 3, 5, 4])
    dense = [fluid.layers.fc(rows, 3, param_attr=attr(dim)) for dim in (None, 0, 1)]
    return [*dense, fluid.layers.conv2d(image, 2, 2, param_attr=attr(1, "filters"))]


def in_place_norm(fluid, x, **_):
    return [
        fluid.layers.inplace_abn(fluid.layers.fc(x, 3, 2), act, act_alpha=0.3) * 2
        for act in ("elu", "leaky_relu", None)
    ]


def npair(fluid, rows, lengths, **_):
    labels = fluid.layers.cast(lengths > 3, "float32")
    return [fluid.layers.npair_loss(fluid.layers.fc(rows, 6), rows, labels, 0.5)]


def dice(fluid, rows, samples, **_):
    return [fluid.layers.dice_loss(fluid.layers.fc(rows, 6, act="softmax"), samples[:, :1], 0.5)]


def sampled_softmax(fluid, rows, samples, **_):
    logits, chances = fluid.layers.fc(rows, 6), fluid.layers.assign(np.abs(drawn("chances", (3, 3))))
    return [fluid.layers.sampled_softmax_with_cross_entropy(logits, samples[:, :1], 2, 1, True, True, samples, chances)]


def wrong_only_backwards(fluid, x, rows, **_):
    layers, image = fluid.layers, fluid.layers.reshape(x, [1, 6, 5, 2])
    tree = fluid.contrib.tree_conv(x, layers.assign(np.int32([[[1, 2], [1, 3], [3, 5], [1, 4]]] * 3)), 3, 2)
    return layers.spectral_norm(rows, 1, 2), layers.group_norm(image, 2), layers.shuffle_channel(image, 2), tree


def click_metrics(fluid, rows, **_):
    return fluid.contrib.layers.ctr_metric_bundle(rows[:, :1], rows[:, 1:2])


def state_cell(fluid, first, inputs):
    cell = fluid.contrib.StateCell(dict.fromkeys(inputs), {"h": first}, "h")

    @cell.state_updater
    def update(cell):
        cell.set_state("h", fluid.layers.fc([cell.get_state("h"), *map(cell.get_input, inputs)], 6, act="tanh"))

    return cell


def training_decoder(fluid, x, rows, **_):
    layers = fluid.layers
    words = layers.lod_reset(layers.reshape(x, [-1, 4]), target_lod=[0, 2, 11, 15])
    words.desc.set_shape([-1, 4])
    rows.desc.set_shape([-1, 6])
    first = fluid.contrib.InitState(layers.fc(rows, 6), need_reorder=True)
    decoder = fluid.contrib.TrainingDecoder(state_cell(fluid, first, ["word"]))
    with decoder.block():
        decoder.state_cell.compute_state({"word": decoder.step_input(words)})
        decoder.state_cell.update_states()
        decoder.output(decoder.state_cell.out_state())
    return [decoder() * 2]


def searching_decoder(fluid, rows, starts, **_):
    rows.desc.set_shape([-1, 6])
    first = fluid.contrib.InitState(shape=[-1, 6], value=0.5, init_boot=rows)
    cell, scores = state_cell(fluid, first, ["word", "context"]), fluid.layers.cast(starts, "float32") * 0
    decoder = fluid.contrib.BeamSearchDecoder(cell, starts, scores, 5, 4, {"context": rows}, 3, max_len=6, beam_size=2)
    decoder.decode()
    return decoder()


TRAINED = [
    training_decoder,
    stacked_lstm,
    named_lstm,
    stacked_gru,
    attention,
    weight_norm,
    in_place_norm,
    npair,
    dice,
    sampled_softmax,
]
MODELS = [*TRAINED, wrong_only_backwards, click_metrics, searching_decoder]


def results(fluid, model):
    """From a second run: what the model returns, its parameters, and if it is trained their gradients."""
    main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        inputs = {name: fluid.data(name, array.shape, array.dtype.name) for name, array in FEEDS.items()}
        inputs["starts"] = fluid.data("starts", [-1, 1], "int64", lod_level=2)
        returned = model(fluid, **inputs)
        fetches = {str(number): var for number, var in enumerate(returned)}
        fetches.update({each.name: each for each in main.all_parameters()})
        if model in TRAINED:
            loss = fluid.layers.sums([fluid.layers.reduce_sum(fluid.layers.sin(var)) for var in returned])
            fetches.update({gradient.name: gradient for _, gradient in fluid.backward.append_backward(loss)})
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(startup, scope=scope)
    for parameter in main.all_parameters():
        scope.var(parameter.name).get_tensor().set(drawn(parameter.name, parameter.shape), fluid.CPUPlace())
    starts = fluid.create_lod_tensor(np.array([[0], [2], [3]], "int64"), [[1, 1, 1]] * 2, fluid.CPUPlace())
    for _ in range(2):
        values = executor.run(main, dict(FEEDS, starts=starts), list(fetches.values()), scope=scope, return_numpy=False)
    return {f"{model.__name__} {name}": np.array(value) for name, value in zip(fetches, values)}


if __name__ == "__main__":
    from paddle import fluid

    np.savez_compressed(RECORDING, **{name: each for model in MODELS for name, each in results(fluid, model).items()})
