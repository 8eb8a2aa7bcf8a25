"""One script that trains a growing table alone, on a ring or on servers."""

import argparse
import json
import os
import sys

import numpy as np
import paddle.fluid as fluid
from paddle.fluid.incubate.fleet.base.role_maker import PaddleCloudRoleMaker

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, nargs=2, default=[0, 6])
parser.add_argument("--load")
parser.add_argument("--save")
parser.add_argument("--asynchronous", action="store_true")
options = parser.parse_args()

VOCABULARY = np.random.default_rng(0).integers(-(2**63), 2**63, 60)
fluid.default_startup_program().random_seed = 1
ids, label = fluid.data("ids", [None, 5], "int64"), fluid.data("label", [None, 1])
rows = fluid.embedding(
    ids, [10**11, 4], is_distributed=True, param_attr=fluid.ParamAttr("table", fluid.initializer.Normal())
)
score = fluid.layers.fc(rows, 1)
loss = fluid.layers.mean(fluid.layers.square_error_cost(score, label))
fluid.tables.configure("table", min_count=2, evict_after=2)
testing = fluid.default_main_program().clone(for_test=True)
clip, decay = fluid.clip.GradientClipByGlobalNorm(2.0), fluid.regularizer.L2Decay(0.01)
optimizer, executor = fluid.optimizer.Adam(0.05, grad_clip=clip, regularization=decay), fluid.Executor()

own, trainers = int(os.getenv("PADDLE_TRAINER_ID", "0")), int(os.getenv("PADDLE_TRAINERS_NUM", "1"))
has_servers = "TRAINING_ROLE" in os.environ
if has_servers:
    from paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler import StrategyFactory, fleet

    strategy = StrategyFactory.create_async_strategy() if options.asynchronous else None
else:
    from paddle.fluid.incubate.fleet.collective import fleet

    strategy = None
if "PADDLE_TRAINERS_NUM" in os.environ:
    fleet.init(PaddleCloudRoleMaker(is_collective=not has_servers))
    optimizer = fleet.distributed_optimizer(optimizer, strategy)
optimizer.minimize(loss)
if has_servers and fleet.is_server():
    fleet.init_server(options.load)
    fleet.run_server()
    print("REPORT", len(fluid.tables.GrowingTable("table")))
    sys.exit()


def feed(step, share=slice(None)):
    random = np.random.default_rng(step)
    return {"ids": VOCABULARY[random.integers(0, 60, (8, 5))][share], "label": random.random((8, 1), "float32")[share]}


executor.run(fluid.default_startup_program())
if options.load and not has_servers:
    fluid.io.load_persistables(executor, options.load)
for step in range(*options.steps):
    executor.run(feed=feed(step, slice(own, None, trainers)))
    if options.save and own == 0 and step % 2:
        with fluid.tables.only_changes():
            fluid.io.save_persistables(executor, options.save)

table = fluid.tables.GrowingTable("table")
report = {"rows": len(table), "loss": executor.run(testing, feed(99), [loss])[0].item()}
report |= {name: fluid.tables.GrowingTable(name).rows(VOCABULARY).tolist() for name in ("table", "table_moment2_0")}
executor.close()
try:
    len(table)
except ValueError as error:
    report["afterwards"] = str(error)
if options.save and own == 0:
    fluid.io.load_params(fluid.Executor(), options.save)
    report["reloaded"] = len(table)
print("REPORT", json.dumps(report))
