"""The job that recovery.py kills: dropout, batch norm, Adam, a schedule, a growing table and a shuffling reader.

Each process prints its id, and each trainer its steps and at the end a digest of every variable.
"""

# ruff: noqa: E402
import os
import sys

print("process", os.getpid(), flush=True)  # before the slow imports, so that those can be killed too

import hashlib
import json
import random

import numpy as np

from headrace import fluid
from headrace.fluid import layers, paddle
from headrace.fluid.incubate.fleet import collective
from headrace.fluid.incubate.fleet.parameter_server import distribute_transpiler
from headrace.fluid.tables import GrowingTable

EPOCHS, SAMPLES, BATCH = int(sys.argv[1]), 96, 8
IDS = np.random.default_rng(0).integers(-(2**63), 2**63, 500)

fleet = distribute_transpiler.fleet if "PADDLE_PSERVERS_IP_PORT_LIST" in os.environ else collective.fleet
fleet.init()

fluid.default_startup_program().random_seed = fluid.default_main_program().random_seed = 1
ids, x, y = fluid.data("ids", [None, 3], "int64"), fluid.data("x", [None, 512]), fluid.data("y", [None, 1])
rows = fluid.embedding(ids, [1000, 8], is_sparse=True, is_distributed=True)
hidden = layers.fc([x, layers.reshape(rows, [-1, 24])], 512)
loss = layers.mean(layers.square_error_cost(layers.fc(layers.dropout(layers.batch_norm(hidden, "relu"), 0.2), 1), y))
fleet.distributed_optimizer(fluid.optimizer.Adam(layers.exponential_decay(0.002, 50, 0.8))).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()

random.seed(fleet.worker_index())
np.random.seed(fleet.worker_index())
features = np.random.randn(SAMPLES, 512).astype("float32")


def samples():
    for row in features:
        yield np.random.choice(IDS, 3), row, row[:1]


executor, feeder = fluid.Executor(), fluid.DataFeeder([ids, x, y], fluid.CPUPlace())
fleet.init_worker()
executor.run(fleet.startup_program)
checkpoints = fluid.Checkpoints()
for _, batch in checkpoints.resume(paddle.batch(paddle.reader.shuffle(samples, 40), BATCH), EPOCHS):
    feed = feeder.feed(batch)
    feed["y"] = np.array(feed["y"]) + np.float32(np.random.randn() / 100)
    executor.run(fleet.main_program, feed)
    print("step", checkpoints.step, flush=True)

fleet.barrier_worker()
values = {
    var.name: GrowingTable(var).rows(IDS)
    if var.type == fluid.core.VarDesc.VarType.SELECTED_ROWS
    else np.array(fluid.global_scope().find_var(var.name).get_tensor())
    for var in fluid.io.get_program_persistable_vars(fluid.default_main_program())
}
print("bits", json.dumps({name: hashlib.sha256(each.tobytes()).hexdigest() for name, each in values.items()}))
fleet.stop_worker()
