"""How a job behaves over time and in company.

    headrace run benchmarks/long_jobs.py sharing [WORKLOAD...]    two jobs on the same cores keep 40% of their speed
    headrace run benchmarks/long_jobs.py sizes                    resident memory levels off over 2,000 image sizes

It exits with 1 if that is not so. Linux only.
"""

import argparse
import itertools
import multiprocessing
import re
import sys
import time
from pathlib import Path

import numpy as np
import paddle.fluid as fluid
from with_fluid import conv_bn, pooled, prepare
from workloads import BATCHES, SIZES, describe_machine

LEAST_SHARE = 0.4
MOST_GROWTH = 0.02
"""Of resident memory, over the second half of the sizes."""


def job(name, seconds, ready, rates):
    step = prepare(name, argparse.Namespace(**SIZES[name]), None)
    step(0)
    ready.wait(timeout=600)
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        step(steps % BATCHES)
        steps += 1
    rates.put(steps / elapsed)


def steps_a_second(name, jobs, seconds):
    """For each of that many processes, which start their clocks together."""
    context = multiprocessing.get_context("spawn")
    ready, rates = context.Barrier(jobs), context.SimpleQueue()
    processes = [context.Process(target=job, args=(name, seconds, ready, rates)) for _ in range(jobs)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        sys.exit(f"{name} failed")
    return [rates.get() for _ in processes]


def sharing(args):
    shares = []
    for name in args.names:
        [alone], together = (steps_a_second(name, jobs, args.seconds) for jobs in (1, 2))
        shares += [rate / alone for rate in together]
        print(f"{name:12}{alone:9.1f} steps a second alone; two keep {shares[-2]:.0%} and {shares[-1]:.0%}", flush=True)
    return min(shares) >= LEAST_SHARE


def resident_mb():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def sizes(_):
    x, label = fluid.data("x", [None, 3, None, None]), fluid.data("label", [None, 1], "int64")
    for filters, stride in [(16, 1), (32, 2), (64, 2)]:
        x = conv_bn(x, filters, 3, stride)
    loss = fluid.layers.mean(fluid.layers.softmax_with_cross_entropy(pooled(x, 10), label))
    fluid.optimizer.Momentum(1e-3, 0.9).minimize(loss)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())

    random, resident = np.random.default_rng(0), {}
    shapes = random.permutation(list(itertools.product(range(32, 132, 2), range(32, 152, 3))))
    for count, shape in enumerate(shapes, 1):
        feed = {"x": random.random((2, 3, *shape), "float32"), "label": random.integers(10, size=(2, 1))}
        executor.run(feed=feed, fetch_list=[loss])
        if count in (1, 10, 100) or count % 500 == 0:
            resident[count] = resident_mb()
            print(f"{count:5} sizes {resident[count]:7.1f} MB", flush=True)
    return resident[len(shapes)] <= (1 + MOST_GROWTH) * resident[len(shapes) // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["sharing", "sizes"])
    parser.add_argument("names", nargs="*", default=["mlp", "lenet", "resnet32", "lstm"], help="for sharing")
    parser.add_argument("--seconds", type=float, default=5.0, help="for sharing: how long each job is timed")
    args = parser.parse_args()
    if unknown := set(args.names) - set(SIZES):
        parser.error(f"no workload is called {' or '.join(sorted(unknown))}; choose from {', '.join(SIZES)}")
    print(describe_machine(), flush=True)
    sys.exit(int(not {"sharing": sharing, "sizes": sizes}[args.measure](args)))


if __name__ == "__main__":
    main()
