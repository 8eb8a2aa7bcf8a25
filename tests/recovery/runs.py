"""A small model, and runs of a script in this process that end as a killed one's would."""

import itertools
import random
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
from fluid.programs import fresh

from headrace import fluid
from headrace.checkpoints import settings
from headrace.fluid import layers, prefetch
from headrace.fluid.recovery.automatic import script_has_own

SAMPLES, BATCH = 24, 4
STEADY_NET = """steady: unforced
DummyData -> x | dummy_data_param { shape { dim: 4 dim: 3 } data_filler { value: 1 } }
InnerProduct x -> a | inner_product_param { num_output: 4 weight_filler { type: "xavier" } }
Dropout a -> b
Reduction b -> loss | loss_weight: 1 reduction_param { operation: SUMSQ }"""


class Killed(BaseException):
    pass


@contextmanager
def new_process():
    """With the generators as a seeded script has them."""
    prefetch.settle()  # the threads of the last one would have died with it
    random.seed(1)
    np.random.seed(1)
    script_has_own.clear()
    with fresh(fluid), mock.patch.object(settings, "_models", itertools.count(1)):
        yield
    script_has_own.clear()


def inputs():
    return [fluid.data("x", [None, 3]), fluid.data("y", [None, 1])]


def model(fields=None, width=4):
    """It is ready to train. Returns its Executor."""
    fluid.default_startup_program().random_seed = fluid.default_main_program().random_seed = 1
    x, y = fields or inputs()
    hidden = layers.dropout(layers.batch_norm(layers.fc(x, width)), 0.25)
    loss = layers.mean(layers.square_error_cost(layers.fc(hidden, 1), y))
    fluid.optimizer.Momentum(layers.exponential_decay(0.05, 5, 0.5), 0.9).minimize(loss)
    for op in fluid.default_main_program()._desc.blocks[0].ops:
        op.attrs.pop("op_namescope", None)  # which is numbered within a process, so each run would be compiled anew
    (executor := fluid.Executor()).run(fluid.default_startup_program())
    return executor


def table_rows():
    """Of the growing table "table", for the id -7."""
    attribute = fluid.ParamAttr("table", fluid.initializer.Constant(1))
    return fluid.embedding(layers.fill_constant([1], "int64", -7), [9, 2], True, True, param_attr=attribute)


def samples():
    rows = np.random.RandomState(0).randn(SAMPLES, 4).astype("float32")
    return [(row[:3], row[3:]) for row in rows]


def feed(batch):
    return dict(zip("xy", map(np.stack, zip(*batch))))


def values(scope=None):
    """The bits of all that the scope holds, but for its entropy."""
    tensors = (scope or fluid.global_scope()).tensors
    found = {name: (np.array(each).tobytes(), each.lod()) for name, each in tensors.items() if each.storage}
    return found | {"@RANDOM_STATE@": found.get("@RANDOM_STATE@", [b""])[0][8:]}


def run(script, dies_in_step=None):
    """Its last values, the steps that it took, and what it returned."""
    steps, result, original = itertools.count(1), None, fluid.Executor.run

    def counted(self, program=None, *args, **kwargs):
        results = original(self, program, *args, **kwargs)
        if program is not fluid.default_startup_program() and next(steps) == dies_in_step:
            raise Killed
        return results

    with new_process(), mock.patch.object(fluid.Executor, "run", counted):
        with suppress(Killed):
            result = script()
        return values(), next(steps) - 1, result


def numbers(folder="saved"):
    """Of the checkpoints there, finished or not."""
    return sorted(int(path.name.rpartition("-")[2]) for path in Path(folder).glob("headrace-checkpoint-*"))


def checkpoint(number, folder="saved"):
    return Path(folder, f"headrace-checkpoint-{number:06}").absolute()


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
