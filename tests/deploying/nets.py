"""Small models of each kind that people deploy, with inputs for them."""

from unittest.mock import patch

import numpy as np

from headrace import fluid
from headrace.cli import main
from headrace.execution import Sequences, interpreting
from headrace.fluid import layers


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def saved(folder, build):
    """With random weights, batch norms' statistics among them, so that folding them wrongly would show."""
    program, random = fluid.Program(), np.random.default_rng(0)
    with fluid.program_guard(program, fluid.Program()), fluid.scope_guard(scope := fluid.Scope()):
        with fluid.unique_name.guard():
            feeds, outputs = build()
        for var in filter(fluid.io.is_persistable, program.list_vars()):
            fan_in = np.prod(var.shape[1:]) / 2 if len(var.shape) == 4 else var.shape[0]
            is_factor = "batch_norm" in var.name and var.name.endswith((".w_0", ".w_2"))
            values = random.uniform(0.7, 1.3, var.shape) if is_factor else random.normal(0, fan_in**-0.5, var.shape)
            scope.var(var.name).get_tensor().set(values.astype("float32"), fluid.CPUPlace())
        fluid.io.save_inference_model(str(folder), feeds, outputs, fluid.Executor(), program)
    return folder


def conv_bn(x, filters, side=3, stride=1, groups=1):
    x = layers.conv2d(x, filters, side, stride, side // 2, groups=groups, bias_attr=False)
    return layers.batch_norm(x, "relu", is_test=True)


def separable(x, filters, stride=1):
    return conv_bn(conv_bn(x, x.shape[1], 3, stride, groups=x.shape[1]), filters, 1)


def dense():
    return ["x"], [layers.fc(fluid.data("x", [None, 4]), 5)]


def mobilenet():
    x = separable(separable(conv_bn(fluid.data("image", [None, 3, 32, 32]), 16, 3, 2), 32), 48, 2)
    return ["image"], [layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), 10, act="softmax")]


def ssd():
    image = fluid.data("image", [None, 3, 32, 32])
    maps = [fine := conv_bn(image, 8, 3, 4), conv_bn(fine, 8, 3, 2)]
    heads = layers.multi_box_head(maps, image, 32, 3, [[2.0]] * 2, min_sizes=[8.0, 16.0], max_sizes=[16.0, 24.0])
    return ["image"], [layers.detection_output(*heads, keep_top_k=12, score_threshold=0.3)]


def crnn():
    x = layers.pool2d(conv_bn(conv_bn(fluid.data("image", [None, 1, 8, -1]), 16), 16), 2, "max", 2)
    columns = layers.sin(9 * layers.im2sequence(x, [4, 1]))  # so that random weights read several characters
    ways = [layers.dynamic_gru(layers.fc(columns, 48), 16, is_reverse=way) for way in (False, True)]
    scores = layers.fc(ways, 11)
    return ["image"], [layers.ctc_greedy_decoder(scores, blank=10), scores]


def tagger(lod_level=1):
    words = layers.embedding(fluid.data("ids", [None, 1], "int64", lod_level), [20, 16])
    return ["ids"], [layers.dynamic_gru(layers.fc(words, 48), 16)]


def acoustic():
    """Two layers of LSTM with projections, over frames of filter banks."""
    x = fluid.data("frames", [None, 40], lod_level=1)
    for _ in range(2):
        x, _ = layers.dynamic_lstmp(layers.fc(x, 128), 128, 16)
    return ["frames"], [layers.fc(x, 30, act="softmax")]


def utterances(*lengths):
    return Sequences(normal(sum(lengths), 40), [np.cumsum([0, *lengths])])


def sentences(*lengths):
    return Sequences(np.random.default_rng(lengths).integers(0, 20, (sum(lengths), 1)), [np.cumsum([0, *lengths])])


def quantized(folder):
    np.savez(data := folder.with_name("data.npz"), image=normal(4, 3, 32, 32))
    words = ["quantize", saved(folder.with_name("float"), mobilenet), "--data", data, "-o", folder]
    with patch("sys.argv", ["headrace", *map(str, words)]), interpreting():
        main()
    return folder
