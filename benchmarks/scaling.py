"""Time training in several processes on this machine, and estimate it on many.

    python benchmarks/scaling.py ring [WORKLOAD] [--peers eager,compile]
    python benchmarks/scaling.py servers --runs 5 --steps 100
    python benchmarks/scaling.py estimate --runs 5

PEER_PYTHON has torch, and FLUID_PYTHON has Fluid 1.8.5. A peer that is not given is left out.
"""

import argparse
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import timeit
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from workloads import SIZES, describe_machine

from headrace.distributed.client import Link
from headrace.distributed.server import Server

HERE = Path(__file__).parent
PRODUCT = [sys.executable, "-m", "headrace", "run"]
PEER, FLUID = os.environ.get("PEER_PYTHON"), os.environ.get("FLUID_PYTHON")

MACHINES = (4, 16, 64, 256)
GIGABITS = (1, 10, 100)
LATENCY_SECONDS = 50e-6
BUCKETS = 4


def free_endpoints(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


class Job(ExitStack):
    """Its processes are ended with the `with` block, since Fluid's servers may never exit."""

    def __init__(self, command, roles, threads=1):
        super().__init__()
        settings = dict.fromkeys(["HEADRACE_THREADS", "OMP_NUM_THREADS", "FLAGS_paddle_num_threads"], str(threads))
        if command[: len(PRODUCT)] != PRODUCT:  # as in compare.py
            settings.update(MALLOC_MMAP_THRESHOLD_=str(4 << 30), MALLOC_TRIM_THRESHOLD_=str(8 << 30))
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        settings |= {"MEETING_FILE": str(folder / "meeting"), "GLOO_SOCKET_IFNAME": "lo"}
        self._log, self._processes = folder / "log", []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.enter_context(self._log.open("w"))}
        for role in roles:
            process = subprocess.Popen(command, env=os.environ | settings | role, text=True, bufsize=1, **pipes)
            self._processes.append(self.enter_context(process))
            self.callback(process.kill)
            threading.Thread(target=self._end_all_if_it_fails, args=[process], daemon=True).start()

    def _end_all_if_it_fails(self, process):
        for each in self._processes if process.wait() else ():
            each.kill()

    def reports(self, count):
        """The next line of JSON from each of the first few processes."""
        lines = [next((line for line in each.stdout if line[0] in "{["), None) for each in self._processes[:count]]
        if None in lines:
            raise ChildProcessError(f"{self._processes[0].args} failed:\n{self._log.read_text()[-3000:]}")
        return list(map(json.loads, lines))


class TwoRanks(Job):
    """They stay loaded between runs, so that the runs of different jobs can follow each other closely."""

    def __init__(self, name, system, topology):
        shared = {"PADDLE_TRAINERS_NUM": "2", "PADDLE_TRAINER_ENDPOINTS": ",".join(free_endpoints(2))}
        command = [*(PRODUCT if system == "headrace" else [PEER]), HERE / "with_ring.py", name, system, topology]
        super().__init__(command, [shared | {"PADDLE_TRAINER_ID": str(rank)} for rank in range(2)])
        self.weights = self.reports(2)[0]["weights"]

    def run(self, steps):
        """The seconds of each rank's steps."""
        for process in self._processes:
            print(steps, file=process.stdin)
        return np.array(self.reports(2))


def steps_a_second(times):
    return np.sum(1 / times.mean(1))


def ring(options):
    peers = options.peers.split(",") if PEER and options.peers else []
    contenders = [("headrace", "apart"), ("headrace", "ring"), *((peer, "ring") for peer in peers)]
    rates = defaultdict(list)
    with ExitStack() as stack:
        jobs = {key: stack.enter_context(TwoRanks(options.workload, *key)) for key in contenders}
        for run in range(options.runs):
            for key in contenders[:: -1 if run % 2 else 1]:
                times = jobs[key].run(options.steps // (1 if "headrace" in key else 3))
                rates[key].append(steps_a_second(times))
                if "apart" in key:  # a ring that cost nothing would still wait for the slower rank in each step
                    rates["headrace", "slower of two"].append(2 / times.max(0).mean())
            print(f"run {run + 1}:", *(f"{' '.join(key)} {2000 / each[-1]:.1f} ms;" for key, each in rates.items()))
    ours = np.array(rates["headrace", "ring"])
    for key, theirs in rates.items():
        ratios = ours / theirs
        line = f"{np.median(ratios):.3f} (from {ratios.min():.3f} to {ratios.max():.3f})"
        print(f"{' '.join(key):24} {2000 / np.median(theirs):7.1f} ms a step; our ring over it: {line}")


def on_servers(python, way, threads, trainers, steps):
    """With as many servers as trainers: samples a second, and the megabytes that each trainer's step moves."""
    endpoints = free_endpoints(trainers)
    shared = {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(endpoints), "PADDLE_TRAINERS_NUM": str(trainers), "CPU_NUM": "1"}
    roles = [{"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": str(number)} for number in range(trainers)]
    roles += [{"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1", "PADDLE_PORT": x.split(":")[1]} for x in endpoints]
    with Job([*python, HERE / "with_servers.py", way, str(steps)], [shared | role for role in roles], threads) as job:
        reports = job.reports(trainers)
    return sum(SIZES["ctr"]["batch"] / each["seconds"] for each in reports), reports[0]["bytes"] / trainers / 1e6


def fluids_best(mode, count, steps):
    """Through the transpiler or the fleet, and with one thread or two."""
    rates = {}
    for way, threads in itertools.product((mode, f"fleet_{mode}"), (1, 2)):
        try:
            rates[way, threads], _ = on_servers([FLUID], way, threads, count, steps)
        except ChildProcessError:
            print(f"  Fluid failed: {way}, with {threads} threads")
    return max(rates, key=rates.get)


def servers(options):
    print(f"{'':24}{'samples/s':>10}{'Fluid':>8}{'ratio':>7}{'MB a step':>11}{'Fluid':>7}")
    for count, mode in itertools.product((1, 2), ("sync", "async")):
        threads = max(len(os.sched_getaffinity(0)) // count, 1)  # as `headrace launch` gives
        best = fluids_best(mode, count, options.steps) if FLUID else ()
        runs = np.full((options.runs, 2, 2), np.nan)
        for run in runs:
            run[0] = on_servers(PRODUCT, mode, threads, count, options.steps)
            run[1] = on_servers([FLUID], *best, count, options.steps) if FLUID else np.nan
        (ours, our_bytes), (theirs, their_bytes) = np.median(runs, 0)
        ratios, label = runs[:, 0, 0] / runs[:, 1, 0], f"{count} + {count} processes, {mode}"
        figures = f"{ours:10.0f}{theirs:8.0f}{np.median(ratios):7.2f}{our_bytes:11.2f}{their_bytes:7.2f}"
        print(f"{label:24}{figures}  ratios from {ratios.min():.2f} to {ratios.max():.2f}; Fluid's best:", *best)


def slowest_of(times, count):
    """The mean time of the slowest of so many machines, if each one's step is drawn from `times`."""
    shares = (np.arange(len(times) + 1) / len(times)) ** count
    return np.sort(times) @ np.diff(shares)


def estimate(options):
    print(f"{'':44}", *(f"{count:5}" for count in MACHINES))
    estimate_rings(options)
    estimate_servers(options)


def estimate_rings(options):
    """No transfer is taken to overlap the backward pass. A ring sends 2 (N - 1) / N times the gradients' bytes."""
    for name, steps in [("resnet32", 10), ("resnet50", 3), ("transformer", 6)]:
        with TwoRanks(name, "headrace", "apart") as apart, TwoRanks(name, "headrace", "ring") as together:
            runs = np.array([[job.run(steps) for job in (apart, together)] for _ in range(options.runs)])
        times, size = runs[:, 0].ravel(), 4 * apart.weights
        overhead = max(np.median(runs[:, 1].mean((1, 2)) - runs[:, 0].max(1).mean(1)), 0)
        for gigabits in GIGABITS:

            def efficiency(count, gigabits=gigabits, times=times, size=size, overhead=overhead):
                travel = 2 * (count - 1) / count * size * 8e-9 / gigabits
                waits = BUCKETS * 2 * np.log2(count) * LATENCY_SECONDS
                return times.mean() / (slowest_of(times, count) + overhead + travel + waits)

            label = (
                f"{name}, {1e3 * times.mean():.0f} + {1e3 * overhead:.0f} ms, {size / 1e6:.1f} MB, {gigabits} Gbit/s"
            )
            print(f"{label:44}", *(f"{efficiency(count):5.0%}" for count in MACHINES))


def call_seconds():
    """Of an empty request to a server."""
    server = Server("127.0.0.1:0", range(1))
    server.start()
    link = Link(server.endpoint, 0)
    seconds = np.median(timeit.repeat(link.gather, number=1, repeat=500))
    link.close()
    server.stop()
    return seconds


def estimate_servers(options):
    """Synchronous `ctr`, with the best share of the machines as servers. A trainer calls each twice in a step."""
    with Job([*PRODUCT, HERE / "with_fluid.py", "ctr"], [{}], threads=2) as job:
        alone = job.reports(1)[0]["step_ms"] / 1e3
    rate, megabytes = on_servers(PRODUCT, "sync", 2, 1, 10 * options.steps)
    exchange, call = SIZES["ctr"]["batch"] / rate - alone, call_seconds()
    for gigabits in GIGABITS:

        def efficiency(count, gigabits=gigabits):
            servers = np.arange(1, count)
            trainers = count - servers
            moving = np.maximum(trainers / servers, 1) * (exchange + megabytes * 8e-3 / gigabits)
            return np.max(trainers / count * alone / (alone + moving + 2 * call * np.maximum(trainers, servers)))

        label = f"ctr, {1e3 * alone:.0f} + {1e3 * exchange:.0f} ms, {megabytes:.1f} MB, {gigabits} Gbit/s"
        print(f"{label:44}", *(f"{efficiency(count):5.0%}" for count in MACHINES), f" a call: {1e3 * call:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["ring", "servers", "estimate"])
    parser.add_argument("workload", nargs="?", default="resnet32", choices=[name for name in SIZES if name != "lstm"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--steps", type=int, default=21)
    parser.add_argument("--peers", default="eager,compile")
    chosen = parser.parse_args()
    print(describe_machine())
    globals()[chosen.what](chosen)
