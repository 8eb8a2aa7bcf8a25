"""Small models to show, and ways to look at what is said of them."""

import numpy as np

from headrace import fluid
from headrace.conversion.sources import find_source, read
from headrace.showing import describe

layers = fluid.layers


def saved(folder, build):
    """`build` gives the inputs and the outputs."""
    scope, random = fluid.Scope(), np.random.default_rng(0)
    main = fluid.Program()
    with fluid.program_guard(main, fluid.Program()), fluid.scope_guard(scope), fluid.unique_name.guard():
        inputs, outputs = build()
        for var in filter(fluid.io.is_persistable, main.list_vars()):
            values = random.uniform(0.1, 1, var.shape).astype("float32")
            scope.var(var.name).get_tensor().set(values, fluid.CPUPlace())
        names = [x.name for x in inputs]
        fluid.io.save_inference_model(str(folder), names, outputs, fluid.Executor(), main, "model", "params")
    return folder


def described(*paths, **shapes):
    source = find_source(paths)
    return describe(read(source), "net", source.format, shapes)


def of_type(document, name):
    return [node for node in document["nodes"] if node.get("type") == name]


def groups(document):
    return [[document["nodes"][number]["type"] for number in group["nodes"]] for group in document["groups"]]


def convolutional():
    image = fluid.data("image", [None, 3, 8, 8])
    x = layers.batch_norm(layers.conv2d(image, 16, 3, padding=1, bias_attr=False), act="relu")
    return [image], [layers.fc(layers.pool2d(x, 3, "max", 2, 1), 10)]


def looping():
    """A loop that holds two branches, after a recurrent net."""
    words, limit = fluid.data("words", [None, 4], lod_level=1), fluid.data("limit", [1], "int64")
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, memory = rnn.step_input(words), rnn.memory(shape=[8])
        hidden = layers.fc([word, memory], 8, act="tanh")
        rnn.update_memory(memory, hidden)
        rnn.output(hidden)

    def body(step, x):
        y = layers.fc(x, 8, bias_attr=False, name="repeated")
        return step + 1, layers.cond(layers.reduce_sum(y) > 1, lambda: layers.fc(y, 8, name="rare"), lambda: y * 2)

    first = [layers.zeros([1], "int64"), layers.sequence_last_step(rnn())]
    return [words, limit], [layers.while_loop(lambda step, _: step < limit, body, first)[1]]
