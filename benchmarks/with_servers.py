"""Any process of `ctr` on parameter servers, for scaling.py. Runs on the original, and under `headrace run`."""

import argparse
import json
import os
import sys
import time

import paddle.fluid as fluid
from paddle.fluid.incubate.fleet.base import role_maker
from paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler import StrategyFactory, fleet
from with_fluid import optimizer
from workloads import BATCHES, SIZES, batches

layers, size = fluid.layers, argparse.Namespace(**SIZES["ctr"])
way, steps = sys.argv[1], int(sys.argv[2])

ids, label = fluid.data("x", [None, 1], "int64"), fluid.data("label", [None, 1], "int64")
x = layers.reshape(layers.embedding(ids, [size.vocab, size.embed], is_sparse=True), [-1, size.slots * size.embed])
for _ in range(3):
    x = layers.fc(x, size.width, act="relu")
loss = layers.mean(layers.softmax_with_cross_entropy(layers.fc(x, 2), label))
executor = fluid.Executor(fluid.CPUPlace())

fleet.init(role_maker.PaddleCloudRoleMaker())
if way.startswith("fleet_"):
    strategy = getattr(StrategyFactory, "create_{}_strategy".format(way[len("fleet_") :]))()
    fleet.distributed_optimizer(optimizer("ctr"), strategy).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        sys.exit()
    fleet.init_worker()
    finish = fleet.stop_worker
else:
    optimizer("ctr").minimize(loss)
    config = fluid.DistributeTranspilerConfig()
    config.sync_mode = way == "sync"
    transpiler = fluid.DistributeTranspiler(config)
    servers = fleet.server_endpoints(to_string=True)
    transpiler.transpile(fleet.worker_index(), pservers=servers, trainers=fleet.worker_num(), sync_mode=way == "sync")
    if fleet.is_server():
        main, startup = transpiler.get_pserver_programs(fleet.server_endpoints()[fleet.server_index()])
        executor.run(startup)
        executor.run(main)
        sys.exit()
    transpiler.get_trainer_program()
    finish = executor.close

executor.run(fluid.default_startup_program())
feeds = [{"x": x.reshape(-1, 1), "label": y} for x, _, y in batches("ctr", size)]


def step(i):
    feed = feeds[(i + int(os.environ["PADDLE_TRAINER_ID"])) % BATCHES]
    return float(executor.run(feed=feed, fetch_list=[loss], use_program_cache=True)[0][0])


def loopback_bytes():
    with open("/sys/class/net/lo/statistics/tx_bytes") as counter:
        return int(counter.read())


losses = [step(i) for i in range(2 * BATCHES)]
began, before = time.perf_counter(), loopback_bytes()
losses += [step(i) for i in range(steps)]
seconds, moved = time.perf_counter() - began, loopback_bytes() - before
print(json.dumps({"seconds": seconds / steps, "bytes": moved / steps, "losses": [losses[0], losses[-1]]}), flush=True)
finish()
