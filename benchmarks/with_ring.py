"""One rank of a workload, for scaling.py: in headrace or PyTorch, on a ring or as an independent copy.

Each line of its input is a number of steps, whose times it then prints.
"""

import argparse
import json
import math
import os
import sys
import time
from itertools import pairwise

from workloads import BATCHES, SIZES, batches

RANK, SIZE = int(os.environ["PADDLE_TRAINER_ID"]), int(os.environ["PADDLE_TRAINERS_NUM"])


def in_headrace(name, size, is_ring):
    import with_fluid
    from paddle import fluid

    from headrace.distributed.ring import current_ring

    data = list(batches(name, size))
    x, label = fluid.data("x", (None, *data[0][0].shape[1:]), data[0][0].dtype), fluid.data("label", [None, 1], "int64")
    loss = fluid.layers.mean(fluid.layers.softmax_with_cross_entropy(getattr(with_fluid, name)(x, size), label))
    with_fluid.optimizer(name).minimize(loss)
    if is_ring:
        config = fluid.DistributeTranspilerConfig(mode="nccl2")
        fluid.DistributeTranspiler(config).transpile(RANK, trainers=os.environ["PADDLE_TRAINER_ENDPOINTS"])
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    weights = sum(math.prod(each.shape) for each in fluid.default_main_program().all_parameters() if each.trainable)

    def step(i):
        return executor.run(feed={"x": data[i][0], "label": data[i][2]}, fetch_list=[loss])[0].item()

    return step, current_ring().barrier, weights


def in_torch(name, size, is_ring, compiles=False):
    import torch
    import with_torch

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.distributed.init_process_group("gloo", f"file://{os.environ['MEETING_FILE']}", rank=RANK, world_size=SIZE)
    model = with_torch.MODELS[name](size).to(memory_format=torch.channels_last)
    update = with_torch.optimizer(name, model.parameters())
    weights = sum(each.numel() for each in model.parameters())
    if is_ring:
        model = torch.nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)
    model = torch.compile(model) if compiles else model
    data = [(with_torch.tensor(x, None, ""), torch.from_numpy(y[:, 0])) for x, _, y in batches(name, size)]

    def step(i):
        update.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(data[i][0]), data[i][1])
        loss.backward()
        update.step()
        return loss.item()

    return step, torch.distributed.barrier, weights


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=SIZES)
    parser.add_argument("system", choices=["headrace", "eager", "compile"])
    parser.add_argument("topology", choices=["ring", "apart"])
    args = parser.parse_args()
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[RANK]])
    given = args.name, argparse.Namespace(**SIZES[args.name]), args.topology == "ring"
    step, barrier, weights = (
        in_headrace(*given) if args.system == "headrace" else in_torch(*given, args.system == "compile")
    )
    for i in range(3):
        step((RANK + i) % BATCHES)
    print(json.dumps({"weights": weights}), flush=True)
    for steps in sys.stdin:
        barrier()
        ends = [time.perf_counter()]
        for i in range(int(steps)):
            step((RANK + i) % BATCHES)
            ends.append(time.perf_counter())
        if args.topology == "apart":
            step(0)  # so that the other's last steps have company too
        print(json.dumps([end - start for start, end in pairwise(ends)]), flush=True)


if __name__ == "__main__":
    main()
