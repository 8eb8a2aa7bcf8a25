"""Models for inference, at their usual sizes and with random weights. Runs under `install_aliases`."""

from types import SimpleNamespace

import numpy as np
import paddle.fluid as fluid
import with_fluid

layers = fluid.layers
WORDS, TAGS, TAGGER_WIDTH = 20000, 57, 128


def images(net, width, side=224):
    def build():
        return [layers.softmax(net(fluid.data("x", [None, 3, side, side]), SimpleNamespace(width=width)))]

    return build, lambda random, batch: {"x": random.standard_normal((batch, 3, side, side), np.float32)}


def bert(depth=12, width=768, heads=12, length=128):
    def dense(x, size, act=None):
        return layers.fc(x, size, num_flatten_dims=2, act=act)

    def split(x):
        return layers.transpose(layers.reshape(dense(x, width), [0, 0, heads, width // heads]), [0, 2, 1, 3])

    def build():
        ids, mask = fluid.data("ids", [None, length], "int64"), fluid.data("mask", [None, length])
        x = fluid.embedding(ids, [30522, width]) + layers.create_parameter([length, width], "float32")
        x, bias = layers.layer_norm(x, begin_norm_axis=2), layers.unsqueeze(layers.scale(mask, 1e4, -1e4), [1, 2])
        for _ in range(depth):
            scores = layers.matmul(split(x), split(x), transpose_y=True, alpha=(width // heads) ** -0.5)
            weights = layers.softmax(layers.elementwise_add(scores, bias))
            mixed = layers.reshape(layers.transpose(layers.matmul(weights, split(x)), [0, 2, 1, 3]), [0, 0, width])
            x = layers.layer_norm(x + dense(mixed, width), begin_norm_axis=2)
            x = layers.layer_norm(x + dense(dense(x, 4 * width, "gelu"), width), begin_norm_axis=2)
        return [x]

    def feed(random, batch):
        mask = np.arange(length) < random.integers(length // 2, length + 1, (batch, 1))
        return {"ids": random.integers(0, 30522, (batch, length)), "mask": mask.astype("float32")}

    return build, feed


def tagger():
    """The network of LAC: two layers of GRUs each way, on sentences of 10 to 40 words."""

    def gru(x, name, is_reverse):
        x = layers.fc(x, 3 * TAGGER_WIDTH, param_attr=f"{name}.input", bias_attr=False)
        return layers.dynamic_gru(x, TAGGER_WIDTH, f"{name}.state", f"{name}.bias", is_reverse)

    def build():
        x = layers.embedding(fluid.data("ids", [None, 1], "int64", 1), [WORDS, TAGGER_WIDTH], param_attr="words")
        for layer in range(2):
            x = layers.concat([gru(x, f"gru{layer}{way}", bool(way)) for way in range(2)], 1)
        return [layers.fc(x, TAGS, param_attr="tags", bias_attr="tags.bias")]

    def feed(random, batch):
        offsets = np.cumsum([0, *(random.integers(10, 41, batch) if batch > 1 else [25])])
        return {"ids": random.integers(0, WORDS, (offsets[-1], 1)), "ids.offsets": offsets}

    return build, feed


def ssd(side=300, classes=21):
    """On MobileNet, with six maps."""

    def build():
        image, maps = fluid.data("x", [None, 3, side, side]), {}
        x = with_fluid.conv_bn(image, 32, 3, 2)
        for scale, stride in with_fluid.MOBILENET:
            x = with_fluid.conv_bn(with_fluid.conv_bn(x, x.shape[1], 3, stride, groups=x.shape[1]), 32 * scale, 1)
            maps[x.shape[2]] = x
        for width in (512, 256, 256, 128):
            x = with_fluid.conv_bn(with_fluid.conv_bn(x, width // 2, 1), width, 3, 2)
            maps[x.shape[2]] = x
        heads = layers.multi_box_head([*maps.values()][-6:], image, side, classes, [[2.0, 3.0]] * 6, 20, 90)
        return [layers.detection_output(*heads, nms_threshold=0.45, keep_top_k=20)]

    return build, lambda random, batch: {"x": random.standard_normal((batch, 3, side, side), np.float32)}


def crnn(height=48, width=512, characters=95):
    def build():
        x = fluid.data("x", [None, 1, height, -1])
        for filters in (16, 32, 64, 128):
            x = with_fluid.conv_bn(with_fluid.conv_bn(x, filters, 3), filters, 3)
            x = layers.pool2d(x, 2, "max", 2) if filters < 128 else x
        columns = layers.im2sequence(x, [x.shape[2], 1])
        ways = [layers.dynamic_gru(layers.fc(columns, 600), 200, is_reverse=way) for way in (False, True)]
        scores = layers.fc(ways, characters + 1)
        return [scores, layers.ctc_greedy_decoder(scores, blank=characters)]

    return build, lambda random, batch: {"x": random.standard_normal((batch, 1, height, width), np.float32)}


MODELS = {
    "resnet50": images(with_fluid.resnet50, 64),
    "mobilenet": images(with_fluid.mobilenet, 32),
    "bert": bert(),
    "tagger": tagger(),
}
EVERY_MODEL = {**MODELS, "ssd": ssd(), "crnn": crnn()}


def random_weights(name, shape, random):
    """Of a size that keeps the activations near 1, so that a wrong result shows."""
    if "batch_norm" in name or "layer_norm" in name:
        is_factor = name.endswith((".w_0", ".w_2"))
        return random.uniform(0.6, 1, shape) if is_factor else random.normal(0, 0.1, shape)
    fan_in = np.prod(shape[1:]) / 2 if len(shape) == 4 else min(shape[0], 3072) if min(shape) > 1 < len(shape) else 100
    return random.standard_normal(shape, np.float32) * fan_in**-0.5


def save(name, folder):
    """Returns the weights."""
    build, feed = EVERY_MODEL[name]
    scope, random, weights = fluid.Scope(), np.random.default_rng(0), {}
    with fluid.program_guard(main := fluid.Program(), fluid.Program()), fluid.scope_guard(scope):
        with fluid.unique_name.guard():
            outputs = build()
        for var in filter(fluid.io.is_persistable, main.list_vars()):
            weights[var.name] = random_weights(var.name, var.shape, random).astype("float32")
            scope.var(var.name).get_tensor().set(weights[var.name], fluid.CPUPlace())
        feeds = [each for each in feed(random, 1) if not each.endswith(".offsets")]
        fluid.io.save_inference_model(str(folder), feeds, outputs, fluid.Executor(), main, "model", "params")
    return weights


def padded_tagger(weights):
    """As one would write it for ONNX's engines: time-major, with lengths, and one GRU node for both directions."""
    from onnx import TensorProto, helper, numpy_helper

    size, constants = TAGGER_WIDTH, {name: weights[name] for name in ("words", "tags", "tags.bias")}
    nodes, constants["joined"] = [helper.make_node("Gather", ["words", "ids"], ["x0"])], np.array([0, 0, 2 * size])

    def gates(matrix):
        """Fluid's update gate takes the candidate, and ONNX's keeps the state."""
        return (matrix * np.repeat(np.float32([-1, 1, 1]), size)).T

    for n in range(2):
        inputs, states, biases = ([weights[f"gru{n}{way}.{x}"] for way in range(2)] for x in ("input", "state", "bias"))
        states = [np.hstack([x.reshape(size, -1) for x in np.split(each.ravel(), [2 * size**2])]) for each in states]
        constants |= {f"W{n}": np.stack([*map(gates, inputs)]), f"R{n}": np.stack([*map(gates, states)])}
        constants[f"B{n}"] = np.pad(np.stack([gates(each[0]) for each in biases]), [(0, 0), (0, 3 * size)])
        operands = [f"x{n}", f"W{n}", f"R{n}", f"B{n}", "lengths"]
        nodes += [
            helper.make_node("GRU", operands, [f"h{n}"], hidden_size=size, direction="bidirectional"),
            helper.make_node("Transpose", [f"h{n}"], [f"t{n}"], perm=[0, 2, 1, 3]),
            helper.make_node("Reshape", [f"t{n}", "joined"], [f"x{n + 1}"]),
        ]
    nodes += [helper.make_node("MatMul", ["x2", "tags"], ["y"]), helper.make_node("Add", ["y", "tags.bias"], ["out"])]
    port = helper.make_tensor_value_info
    inputs = [port("ids", TensorProto.INT64, ["time", "batch"]), port("lengths", TensorProto.INT32, ["batch"])]
    outputs = [port("out", TensorProto.FLOAT, ["time", "batch", TAGS])]
    initializers = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "tagger", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
