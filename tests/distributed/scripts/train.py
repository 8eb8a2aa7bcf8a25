"""Any process of a job that trains one of the small models. It reads the variables that old scripts do."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import paddle.fluid as fluid

sys.path.insert(0, str(Path(__file__).parents[1]))
import models

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("optimizer")
parser.add_argument("--config", type=json.loads, default={})
parser.add_argument("--strategy", type=json.loads, help="run through a CompiledProgram")
parser.add_argument("--steps", default=str(models.STEPS), help="for all, or for each trainer")
parser.add_argument("--first-step", type=int, default=0)
parser.add_argument("--load")
parser.add_argument("--fate", help="what becomes of trainer 1 after its steps")
options = parser.parse_args()

own, trainers = int(os.getenv("PADDLE_TRAINER_ID", "0")), int(os.environ["PADDLE_TRAINERS_NUM"])
servers, executor = os.getenv("PADDLE_PSERVERS_IP_PORT_LIST"), fluid.Executor(fluid.CPUPlace())
is_server = os.getenv("TRAINING_ROLE") == "PSERVER"

loss = models.build(options.model, seed=1 if is_server or (own == 0 and not servers) else 2 + own)
models.OPTIMIZERS[options.optimizer]().minimize(loss)
main, config = fluid.default_main_program(), fluid.DistributeTranspilerConfig()
config.min_block_size, config.mode = 16, "pserver" if servers else "nccl2"
for name, value in options.config.items():
    setattr(config, name, value)
transpiler = fluid.DistributeTranspiler(config)
transpiler.transpile(own, pservers=servers, trainers=trainers if servers else os.environ["PADDLE_TRAINER_ENDPOINTS"])

if is_server:
    endpoint = f"{os.environ['POD_IP']}:{os.environ['PADDLE_PORT']}"
    serving = transpiler.get_pserver_program(endpoint)
    executor.run(transpiler.get_startup_program(endpoint, serving))
    if options.load:
        fluid.io.load_persistables(executor, options.load, serving)
    executor.run(serving)
    sys.exit()

print("starting")
executor.run(fluid.default_startup_program())
if options.load and not servers and own == 0:
    fluid.io.load_persistables(executor, options.load)
program = transpiler.get_trainer_program()
if options.strategy is not None:
    program = fluid.CompiledProgram(main).with_data_parallel(loss.name, fluid.BuildStrategy(**options.strategy))

losses, counts = [], options.steps.split(",")
for step in range(options.first_step, options.first_step + int(counts[own % len(counts)])):
    losses.append(executor.run(program, models.feed(models.batch(step)[own::trainers], main), [loss])[0].mean().item())
    if len(losses) == 2:
        print("running")

if own == 1 and options.fate == "bad data":
    executor.run(program, models.feed([each | {"label": 7} for each in models.batch(0)], main), [loss])
if own == 1 and options.fate == "sleep":
    time.sleep(1000)
executor.close()
if own == 0 or not servers:
    fluid.io.save_persistables(executor, f"saved{own}")
sys.stdout.write("REPORT " + json.dumps(losses) + "\n")  # at once, for mpiexec
