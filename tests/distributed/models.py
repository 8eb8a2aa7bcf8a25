"""Small models and their data, for one process or several. Each batch is a list of samples."""

import numpy as np

from headrace import fluid
from headrace.fluid import layers, optimizer

BATCH, STEPS, WORDS = 16, 6, 300


def _classifier(features):
    label = fluid.data("label", [None, 1], "int64")
    return layers.mean(layers.softmax_with_cross_entropy(layers.fc(features, 3), label))


def _words():
    return fluid.data("words", [None, 1], "int64", lod_level=1)


def text():
    """A sparse table that is looked up twice, a dense one, and sequences."""
    words, item = _words(), fluid.data("item", [None, 2], "int64")
    bag = layers.sequence_pool(layers.embedding(words, [WORDS, 8], True, padding_idx=1, param_attr="table"), "average")
    pair = layers.reshape(fluid.embedding(item, [WORDS, 8], is_sparse=True, param_attr="table"), [-1, 16])
    dense = layers.reshape(fluid.embedding(item, [WORDS, 2]), [-1, 4])
    return _classifier(layers.fc(layers.concat([bag, pair, dense], 1), 24, act="tanh"))


def recurrent():
    """Its sparse table is read inside a loop."""
    rnn = layers.DynamicRNN()
    words = _words()
    with rnn.block():
        word, state = rnn.step_input(words), rnn.memory(shape=[6])
        following = layers.fc([layers.embedding(word, [WORDS, 4], is_sparse=True), state], 6, act="tanh")
        rnn.update_memory(state, following)
        rnn.output(following)
    return _classifier(layers.sequence_last_step(rnn()))


def images():
    image = fluid.data("image", [None, 2, 5, 5])
    maps = layers.batch_norm(layers.conv2d(image, 4, 3, bias_attr=False), act="relu")
    return _classifier(layers.batch_norm(layers.fc(maps, 8, bias_attr=False), act="tanh"))


def dense():
    hidden = layers.fc(
        fluid.data("image", [None, 2, 5, 5]), 24, act="tanh", param_attr=fluid.ParamAttr(learning_rate=2)
    )
    return _classifier(hidden)


def wide():
    """Its gradients outweigh all else that a job sends."""
    return _classifier(layers.fc(fluid.data("image", [None, 2, 5, 5]), 4000, act="tanh") * 0.1)


def _decay():
    return fluid.regularizer.L2Decay(0.01)


OPTIMIZERS = {
    "sgd": lambda: optimizer.SGD(0.5),
    "adagrad": lambda: optimizer.Adagrad(0.1, initial_accumulator_value=0.01),
    "scheduled": lambda: optimizer.Momentum(
        layers.piecewise_decay([2, 4], [0.3, 0.1, 0.01]), 0.9, regularization=_decay()
    ),
    "clipped": lambda: optimizer.Adam(
        layers.exponential_decay(0.02, 2, 0.5), epsilon=1e-4, grad_clip=fluid.clip.GradientClipByGlobalNorm(0.05)
    ),
    "lars": lambda: optimizer.LarsMomentum(5.0, 0.9, grad_clip=fluid.clip.GradientClipByNorm(0.1)),
    "adamax": lambda: fluid.contrib.extend_with_decoupled_weight_decay(optimizer.Adamax)(0.05, learning_rate=0.02),
    "lookahead": lambda: optimizer.LookaheadOptimizer(optimizer.SGD(0.5), k=2),
    "lazy": lambda: optimizer.Adam(0.02, epsilon=1e-4, lazy_mode=True, grad_clip=fluid.clip.GradientClipByValue(0.01)),
    "lamb": lambda: optimizer.Lamb(0.02, epsilon=1e-4),
    "rmsprop": lambda: optimizer.RMSProp(0.01, centered=True, regularization=fluid.regularizer.L1Decay(0.01)),
    "adadelta": lambda: optimizer.Adadelta(1.0),
    "ftrl": lambda: optimizer.Ftrl(0.1, l2=0.1),
}


def build(model, seed=1):
    fluid.default_startup_program().random_seed = seed
    return globals()[model]()


def batch(step):
    random = np.random.RandomState(step % 3)
    return [
        {
            "words": random.randint(0, WORDS, random.randint(1, 5)) // random.choice([1, 100]),
            "item": random.randint(0, WORDS, 2),
            "image": random.randn(2, 5, 5) + number / 8,
            "label": number % 3,
        }
        for number in range(BATCH)
    ]


def feed(samples, program):
    inputs = [var for var in program.list_vars() if var.is_data]
    return fluid.DataFeeder(inputs, fluid.CPUPlace(), program).feed(
        [[each[x.name] for x in inputs] for each in samples]
    )


def values(program):
    """Of all that the program keeps."""
    kept = fluid.io.get_program_persistable_vars(program)
    return {var.name: np.array(fluid.global_scope().find_var(var.name).get_tensor()) for var in kept}


def alone(model, optimizer_name, batches=None):
    """The losses of one process, and its last values."""
    main, executor = fluid.Program(), fluid.Executor()
    with fluid.program_guard(main, fluid.Program()), fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        loss = build(model)
        OPTIMIZERS[optimizer_name]().minimize(loss)
        executor.run(fluid.default_startup_program())
        feeds = (feed(each, main) for each in batches or map(batch, range(STEPS)))
        return [executor.run(main, each, [loss])[0].item() for each in feeds], values(main)
