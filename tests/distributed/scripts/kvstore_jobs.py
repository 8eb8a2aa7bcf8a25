"""kvstore_jobs.py FUNCTION KIND [LOCAL]: one script for the workers and the servers."""

import json
import sys
from collections import Counter
from itertools import count

import numpy as np

from headrace import kvstore
from headrace.distributed.shards import Rounds
from headrace.errors import ProgramError
from headrace.kvstore import nd


def report(value):
    print("REPORT", json.dumps(value), flush=True)


def read(kv, key):
    kv.pull(key, out := nd.empty((4, 1)))
    return out.asnumpy().ravel().tolist()


def add(key, summed, stored):
    summed *= 1  # which must be allowed
    stored += summed


def counting(kv):
    """Every worker takes three turns. The server reports the requests that reached it, and the sums that it made."""
    requests, sums = Counter(), []

    def counted(method):
        return lambda *arguments: requests.update([method.__name__]) or method(*arguments)

    kv.init("key", nd.zeros((4, 1)))
    if kv.is_server:
        Rounds.push, Rounds.pull = counted(Rounds.push), counted(Rounds.pull)
        kv.set_updater(lambda key, summed, stored: sums.append(int(summed[0].asscalar())) or add(key, summed, stored))
        kv.serve()
        return report({"sums": sums, **requests})
    seen = []
    for _ in range(3):
        kv.push("key", nd.full((4, 1), 10**kv.rank))
        seen.append(read(kv, "key")[0])
    kv.barrier()
    report([*seen, read(kv, "key")[0]])


def unequal(kv):
    """Keys in different orders, and different numbers of pushes both before a barrier and before the end."""
    keys = ["a", "b"][:: -1 if kv.rank % 2 else 1]
    kv.init(keys, [nd.full((4, 1), 100 + kv.rank)] * 2)
    kv.set_updater(add)
    for _ in range(3 - kv.rank % 3):
        for key in keys:
            kv.pushpull(key, nd.ones((4, 1)))
    kv.barrier()
    report(read(kv, "a") + read(kv, "b"))
    kv.barrier()
    for _ in range(2 * kv.rank):
        kv.push(keys, [nd.ones((4, 1))] * 2)
    if kv.rank == kv.num_workers - 1:
        kv.barrier()
        report(read(kv, "a"))


def alone(kv):
    """Worker 1 is never started."""
    kv.init(0, nd.zeros((4, 1)))
    kv.set_updater(add)
    kv.push(0, nd.ones((4, 1)))
    kv.push(0, nd.ones((4, 1)))
    report(read(kv, 0))


def mistaken(kv):
    kv.init(0, nd.zeros((4, 1)))
    kv.barrier()
    for mistake in (
        lambda: kv.set_updater(add),
        lambda: kv.set_optimizer(type("Mine", (kvstore.optimizer.SGD,), {})()),
        lambda: kv.init(1, nd.zeros(2 + kv.rank)),
        lambda: kv.save_optimizer_states("states"),
        lambda: kvstore.create("dist_sync"),
    ):
        try:
            report(mistake())
        except ProgramError as error:
            report(str(error))
    kv.push(0, np.ones((4, 1), np.float32))
    kv.set_optimizer(kvstore.optimizer.Test(rescale_grad=10))
    kv.push(0, np.ones((4, 1), np.float32))
    report(read(kv, 0))


def idle(kv):
    kv.init(0, nd.zeros(1))
    report([kv.type, kv.rank, kv.num_workers, kv.is_server])


def bad_updater(kv):
    kv.init(0, nd.zeros((4, 1)))
    kv.set_updater(lambda key, summed, stored: 1 / 0)
    kv.push(0, nd.ones((4, 1)))
    read(kv, 0)


def raising(kv):
    kv.init(0, nd.zeros((4, 1)))
    kv.barrier()
    kv.push(0, nd.ones((4, 1)))
    assert kv.rank != 0
    kv.push(0, nd.ones((4, 1)))
    read(kv, 0)


def forever(kv):
    kv.init(0, nd.zeros((4, 1)))
    for turn in count():
        kv.push(0, nd.ones((4, 1)))
        read(kv, 0)
        if turn == 0:
            print("running", flush=True)


name, kind, *local = sys.argv[1:]
globals()[name](kvstore.create(kind, local=local[0] if local else None))
