"""Handwritten digits, with either fleet. Each pixel's position and shade is a word, so that the table is sparse."""

import json
import os
import sys

import numpy as np
import paddle.fluid as fluid
from paddle.fluid.incubate.fleet import collective
from paddle.fluid.incubate.fleet.base import role_maker
from paddle.fluid.incubate.fleet.parameter_server import distribute_transpiler
from paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler.distributed_strategy import StrategyFactory

mode, epochs, layers = sys.argv[1], int(sys.argv[2]), fluid.layers
if mode in ("ring", "local_sgd"):
    fleet, strategy = collective.fleet, collective.DistributedStrategy()
    strategy.use_local_sgd = mode == "local_sgd"
    fleet.init(role_maker.PaddleCloudRoleMaker(is_collective=True))
else:
    fleet = distribute_transpiler.fleet
    strategy = getattr(StrategyFactory, f"create_{mode}_strategy")(*[5] * (mode == "geo"))
    fleet.init(None if os.getenv("PMI_RANK") else role_maker.PaddleCloudRoleMaker())

fluid.default_startup_program().random_seed = 1
words, label = fluid.data("words", [None, 64], "int64"), fluid.data("label", [None, 1], "int64")
bag = layers.reduce_sum(fluid.embedding(words, [64 * 3, 96], is_sparse=True), 1)
scores = layers.fc(layers.relu(bag * 0.25), 10)
loss = layers.mean(layers.softmax_with_cross_entropy(scores, label))
test_program = fluid.default_main_program().clone(for_test=True)
fleet.distributed_optimizer(fluid.optimizer.Adagrad(0.03), strategy).minimize(loss)

if fleet.is_server():
    fleet.init_server(*sys.argv[3:])
    fleet.run_server()
    sys.exit()

digits = np.load("digits.npz")
ids, labels = np.arange(64) * 3 + digits["pixels"].astype("int64") // 6, digits["labels"].astype("int64")[:, None]
is_test = np.arange(len(ids)) % 5 == 0
batches = fleet.split_files(np.array_split(np.flatnonzero(~is_test), 45))

executor = fluid.Executor(fluid.CPUPlace())
fleet.init_worker()
executor.run(fleet.startup_program)
for _ in range(epochs):
    for batch in batches[: None if fleet.server_num() else 45 // fleet.worker_num()]:
        executor.run(fleet.main_program, {"words": ids[batch], "label": labels[batch]})
    fleet.barrier_worker()

[found] = executor.run(test_program, {"words": ids[is_test], "label": labels[is_test]}, [scores])
count = np.zeros(1, "int64")
fleet.all_reduce_worker(np.array([len(batches)]), count)
if fleet.is_first_worker():
    fleet.save_persistables(executor, "checkpoint")
    fleet.save_inference_model(executor, "model", ["words"], [scores])
    np.savez("predicted.npz", words=ids[is_test], scores=found)
fleet.stop_worker()
sys.stdout.write(
    "REPORT " + json.dumps({"accuracy": np.mean(found.argmax(1) == labels[is_test, 0]), "batches": count.item()}) + "\n"
)  # at once, for mpiexec
