"""An LSTM written with DynamicRNN beside the built-in one, and the cost of a token at different lengths.

headrace run benchmarks/recurrent.py
"""

import time

import numpy as np
import paddle.fluid as fluid
from workloads import describe_machine

layers = fluid.layers
VOCAB, EMBED, WIDTH = 20000, 128, 256


def built_in(x):
    return layers.dynamic_lstm(layers.fc(x, 4 * WIDTH), 4 * WIDTH, use_peepholes=False)[0]


def by_hand(x):
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, hidden, cell = rnn.step_input(x), rnn.memory(shape=[WIDTH]), rnn.memory(shape=[WIDTH])
        candidate, admit, keep, emit = layers.split(layers.fc([word, hidden], 4 * WIDTH), 4, dim=1)
        new_cell = layers.tanh(candidate) * layers.sigmoid(admit) + cell * layers.sigmoid(keep)
        new_hidden = layers.sigmoid(emit) * layers.tanh(new_cell)
        rnn.update_memory(hidden, new_hidden)
        rnn.update_memory(cell, new_cell)
        rnn.output(new_hidden)
    return rnn()


def trainer(lstm):
    """A function that takes one step on sequences of the given lengths, and returns its seconds."""
    main, startup, scope, place = fluid.Program(), fluid.Program(), fluid.Scope(), fluid.CPUPlace()
    with fluid.program_guard(main, startup):
        words, label = fluid.data("words", [None, 1], "int64", lod_level=1), fluid.data("label", [None, 1], "int64")
        last = layers.sequence_last_step(lstm(layers.embedding(words, [VOCAB, EMBED], is_sparse=True)))
        loss = layers.mean(layers.softmax_with_cross_entropy(layers.fc(last, 10), label))
        fluid.optimizer.Adagrad(1e-3).minimize(loss)
    executor, random = fluid.Executor(place), np.random.RandomState(0)
    executor.run(startup, scope=scope)

    def step(lengths):
        ids = fluid.create_lod_tensor(random.randint(0, VOCAB, (sum(lengths), 1)), [lengths], place)
        feed = {"words": ids, "label": random.randint(0, 10, (len(lengths), 1))}
        start = time.perf_counter()
        executor.run(main, feed, [loss], scope=scope, use_program_cache=True)
        return time.perf_counter() - start

    return step


def main():
    print(describe_machine())
    steps = {"built in": trainer(built_in), "DynamicRNN": trainer(by_hand)}
    usual = np.clip(np.random.RandomState(0).lognormal(np.log(30), 0.7, 64), 2, 300).astype(int).tolist()
    times = np.min([[step(usual) for step in steps.values()] for _ in range(30)], axis=0)
    for name, seconds in zip(steps, times):
        print(f"{name:12}{1e3 * seconds:8.1f} ms/step {seconds / times[0]:6.2f}x")

    batches = {
        "100 of 100": [100] * 100,
        "100 of 200": [200] * 100,
        "1 of 10000": [10000],
        "1 of 10000, 99 of 1": [10000] + [1] * 99,
    }
    for name, lengths in batches.items():
        seconds = min(steps["built in"](lengths) for _ in range(4))
        print(f"{name:22}{1e3 * seconds:8.1f} ms/step {1e6 * seconds / sum(lengths):6.1f} µs/token")


if __name__ == "__main__":
    main()
