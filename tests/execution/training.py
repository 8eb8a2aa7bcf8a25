"""A small net with every kind of state. As a script, it trains and reports the result and what that took, in JSON."""

import hashlib
import json
import os
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from headrace import fluid
from headrace.backends.llvm import backend, machine
from headrace.execution import native
from headrace.fluid import layers

CLASSES = 5


class Trainable:
    """A subclass has `main`, `startup`, `loss` and `executor`."""

    def new_scope(self):
        scope = fluid.Scope()
        self.executor.run(self.startup, scope=scope)
        return scope

    def step(self, scope, feed):
        return self.executor.run(self.main, feed, [self.loss], scope=scope)[0].item()


class Classifier(Trainable):
    """It has weights, batch-norm statistics, Adam's moments and a random stream."""

    def __init__(self, data=fluid.data, batch_axis=(None,)):
        self.main, self.startup = fluid.Program(), fluid.Program()
        self.main.random_seed = self.startup.random_seed = 3
        with fluid.program_guard(self.main, self.startup), fluid.unique_name.guard():
            image, label = data("image", [*batch_axis, 2, 9, 9]), data("label", [*batch_axis, 1], dtype="int64")
            hidden = layers.batch_norm(layers.conv2d(image, 7, 3, bias_attr=False), act="relu")
            self.logits = layers.fc(layers.dropout(hidden, 0.25), CLASSES)
            self.loss = layers.mean(layers.softmax_with_cross_entropy(self.logits, label))
            fluid.optimizer.Adam(0.01).minimize(self.loss)
        self.executor = fluid.Executor(fluid.CPUPlace())

    def train(self, seed=0, steps=4):
        """The losses and a digest of the state, on batches of several sizes that are worth sharing among threads."""
        scope = self.new_scope()
        losses = [self.step(scope, batch(300 + 7 * step + seed, seed)) for step in range(steps)]
        return {"losses": losses, "state": hashlib.sha256(repr(state(self.main, scope)).encode()).hexdigest()}


def batch(rows, seed=0):
    random = np.random.default_rng(seed)
    return {"image": random.random((rows, 2, 9, 9), "float32"), "label": random.integers(CLASSES, size=(rows, 1))}


def state(program, scope):
    """The bytes of every persistable variable."""
    names = sorted(var.name for var in program.list_vars() if var.persistable)
    return {name: np.array(scope.find_var(name).get_tensor()).tobytes() for name in names}


@contextmanager
def counting_work():
    """Counts the steps traced for the compiler, the objects compiled and the plans loaded, once the block ends."""
    watched = {"traced": (native, "trace"), "compiled": (machine, "compile_object"), "loaded": (backend, "Executable")}
    work = Counter()
    with ExitStack() as stack:
        spies = {
            kind: stack.enter_context(mock.patch.object(module, name, wraps=getattr(module, name)))
            for kind, (module, name) in watched.items()
        }
        yield work
        work.update({kind: spy.call_count for kind, spy in spies.items() if spy.called})


def count_threads():
    return len(os.listdir("/proc/self/task"))


def main():
    threads = count_threads()
    with counting_work() as work:
        result = Classifier().train()
    workers = count_threads() - threads
    print(json.dumps({"result": result, "work": work, "workers": workers, "target": native.backend().target.name}))


if __name__ == "__main__":
    main()
