"""A process of a job that trains with checkpoints. Its one argument, in JSON, says how."""

import hashlib
import json
import os
import resource
import sys
import warnings

import numpy as np

from headrace import fluid
from headrace.distributed.job import current_job
from headrace.fluid import layers
from headrace.fluid.incubate.fleet.base.role_maker import PaddleCloudRoleMaker

warnings.simplefilter("ignore")  # as so many scripts do
given, job, executor = json.loads(sys.argv[1]), current_job(), fluid.Executor()
main, startup = fluid.default_main_program(), fluid.default_startup_program()
main.random_seed = startup.random_seed = 1
hidden = layers.dropout(layers.batch_norm(layers.fc(fluid.data("x", [None, 8]), 8)), 0.25)
loss = layers.mean(layers.square(hidden - 1))
fluid.optimizer.Adam(layers.exponential_decay(0.05, 5, 0.5)).minimize(loss)

program = main
if job.servers:
    transpiler = fluid.DistributeTranspiler(
        fluid.DistributeTranspilerConfig(min_block_size=16, **given.get("mode", {}))
    )
    transpiler.transpile(job.index, pservers=job.servers, trainers=job.trainers)
    if job.is_server:
        serving, preparing = transpiler.get_pserver_programs(job.servers[job.index])
        executor.run(preparing)
        if "loads" in given:
            fluid.io.load_persistables(executor, given["loads"], serving)
        executor.run(serving)
        sys.exit()
else:
    strategy = fluid.BuildStrategy(num_trainers=job.trainers, trainer_id=job.index)
    program = fluid.CompiledProgram(main).with_data_parallel(loss.name, strategy)
executor.run(startup)


def report(moment):
    kept = {x.name: fluid.global_scope().find(x.name) for x in fluid.io.get_program_persistable_vars(main)}
    bits = {name: hashlib.sha256(np.array(x).tobytes()).hexdigest()[:8] for name, x in kept.items() if x is not None}
    os.write(1, f"REPORT {json.dumps([moment, bits])}\n".encode())


def batches(count):
    return lambda: ({"x": np.random.rand(4, 8).astype("float32")} for _ in range(count))


np.random.seed(job.index)
if "unchanged" in given:
    for _ in range(given["unchanged"]):
        executor.run(program, {"x": np.random.RandomState(job.index).rand(4, 8).astype("float32")})
    if job.index == 0:
        fluid.io.save_persistables(executor, f"after-{given['unchanged']}", main)
    sys.exit(report("last"))

checkpoints = fluid.Checkpoints(given.get("folder"), program, given.get("every", 2), keep=100)
if checkpoints.restore() is not None and given.get("only_restores"):
    sys.exit(report(checkpoints.step))
if job.index == given.get("cannot_write"):
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))
try:
    for _ in checkpoints.epochs(given.get("epochs", 2)):
        for batch in checkpoints.batches(batches(given.get("batches", [4, 4])[job.index])):
            if [job.index, checkpoints.step] == given.get("raises"):
                raise ValueError("bad data")
            if job.index == 0 or batch["x"][0, 0] > given.get("skips", 0):
                executor.run(program, batch)
        if given.get("has_barriers"):
            PaddleCloudRoleMaker().barrier_worker()
except ValueError:
    report(checkpoints.step)
    executor.close()
    if not given.get("forgives"):
        raise
    sys.exit()
if given.get("saves"):
    try:
        checkpoints.save()
    except OSError as error:
        print("caught:", error)
report(checkpoints.step)
