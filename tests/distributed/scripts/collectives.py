"""One rank of a ring, which does what its argument names."""

import json
import os
import sys
import time

import numpy as np

from headrace.distributed.collectives import Kind
from headrace.distributed.ring import current_ring
from headrace.errors import PeerError, ProgramError

ring = current_ring()
own = np.array([ring.rank + 1.0, -ring.rank], "float32")


def report(value):
    print("REPORT", json.dumps(value, default=np.ndarray.tolist))


def each_kind():
    report({kind.name: ring.reduce(own, kind) for kind in (Kind.SUM, Kind.PROD, Kind.MAX, Kind.MIN)})
    report(ring.broadcast(own, root=1))
    report(ring.gather(np.full((ring.rank, 2), ring.rank)))


def in_the_background():
    """Rank 1 can finish only if rank 0's sum goes on while rank 0 waits for something else."""
    pending = ring.begin(Kind.SUM, np.ones(4_000_000, "float32"))
    while ring.rank == 0 and not os.path.exists("summed"):
        time.sleep(0.01)
    report(float(ring.wait(pending).mean()))
    open("summed", "w").close()


def unequal():
    for _ in range(ring.rank + 1):
        report([ring.reduce(own), ring.reduce(own, Kind.MIN), list(map(len, ring.gather(own)))])


def from_a_finished_rank():
    if ring.rank == 1:
        report(ring.broadcast(own, root=0))


def caught_errors():
    """Rank 1 has a bad index before its gradients leave, and then one after."""
    from headrace import fluid
    from headrace.fluid.transpiler.ring_programs import average_gradients

    weights = fluid.layers.create_parameter([3], "float32")
    fluid.optimizer.SGD(1.0).minimize(fluid.layers.mean(fluid.layers.gather(weights, fluid.data("a", [1], "int64"))))
    index = fluid.data("b", [1], "int64") + fluid.layers.argmax(weights) * 0
    updated = fluid.layers.gather(weights, index)
    average_gradients(fluid.default_main_program())
    (executor := fluid.Executor()).run(fluid.default_startup_program())
    for early, late in [(9, 0), (0, 0), (0, 9), (0, 0)]:
        try:
            executor.run(None, {"a": np.array([early * ring.rank]), "b": np.array([late * ring.rank])}, [updated])
            report("stepped")
        except (ProgramError, PeerError) as error:
            report(str(error))


def out_of_step():
    ring.reduce(np.ones(2 + ring.rank))


def forever():
    ring.barrier()
    print("running")
    while ring.rank != 1 or len(sys.argv) == 2:
        ring.reduce(np.ones(100_000))
    {"raise": lambda: 1 / 0, "exit": lambda: sys.exit(3), "sleep": lambda: time.sleep(1000)}[sys.argv[2]]()


def slow():
    time.sleep(4 * (ring.rank == 1))
    report(ring.reduce(own))


globals()[sys.argv[1]]()
