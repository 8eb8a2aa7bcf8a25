"""Time training in several processes on this machine, and estimate it on many.

    python benchmarks/scaling.py ring [WORKLOAD] [--runs 10] [--peers eager,compile]
    python benchmarks/scaling.py servers [--runs 5]
    python benchmarks/scaling.py estimate

PEER_PYTHON has torch, and FLUID_PYTHON has Fluid 1.8.5. A peer that is not given is left out.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from workloads import SIZES, describe_machine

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


def run_job(command, roles, reporters, threads=1):
    """The last line of each of the first few processes. The rest are ended then: Fluid's servers may never exit."""
    settings = dict.fromkeys(["HEADRACE_THREADS", "OMP_NUM_THREADS", "FLAGS_paddle_num_threads"], str(threads))
    if command[: len(PRODUCT)] != PRODUCT:  # as in compare.py
        settings.update(MALLOC_MMAP_THRESHOLD_=str(4 << 30), MALLOC_TRIM_THRESHOLD_=str(8 << 30))
    with ExitStack() as stack:
        settings["MEETING_FILE"] = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "meeting")
        settings["GLOO_SOCKET_IFNAME"] = "lo"
        processes, log = [], stack.enter_context(tempfile.TemporaryFile("w+"))
        for role in roles:
            process = subprocess.Popen(command, env=os.environ | settings | role, stdout=subprocess.PIPE, stderr=log)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        lines = [next((line for line in each.stdout if line.startswith(b"{")), None) for each in processes[:reporters]]
        if None in lines:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
        return list(map(json.loads, lines))


def on_two_ranks(name, system, topology, steps):
    shared = {"PADDLE_TRAINERS_NUM": "2", "PADDLE_TRAINER_ENDPOINTS": ",".join(free_endpoints(2))}
    command = [
        *(PRODUCT if system == "headrace" else [PEER]),
        HERE / "with_ring.py",
        name,
        system,
        topology,
        str(steps),
    ]
    return run_job(command, [shared | {"PADDLE_TRAINER_ID": str(rank)} for rank in range(2)], 2)


def steps_a_second(reports):
    return sum(1 / np.mean(each["seconds"]) for each in reports)


def ring(options):
    peers = options.peers.split(",") if PEER and options.peers else []
    rates = defaultdict(list)
    for run in range(options.runs):
        contenders = [("headrace", "apart"), ("headrace", "ring")][:: -1 if run % 2 else 1]
        for system, topology in contenders + [(peer, "ring") for peer in peers]:
            steps = options.steps if system == "headrace" else options.steps // 3
            rates[system, topology].append(steps_a_second(on_two_ranks(options.workload, system, topology, steps)))
        print(f"run {run + 1}:", *(f"{' '.join(key)} {2000 / each[-1]:.1f} ms;" for key, each in rates.items()))
    ours = np.array(rates["headrace", "ring"])
    for key, theirs in rates.items():
        ratios = ours / theirs
        line = f"{np.median(ratios):.3f} (from {ratios.min():.3f} to {ratios.max():.3f})"
        print(f"{' '.join(key):16} {2000 / np.median(theirs):7.1f} ms a step; our ring over it: {line}")


def on_servers(python, way, servers, trainers, steps, threads=1):
    endpoints = free_endpoints(servers)
    shared = {"PADDLE_PSERVERS_IP_PORT_LIST": ",".join(endpoints), "PADDLE_TRAINERS_NUM": str(trainers), "CPU_NUM": "1"}
    roles = [{"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": str(number)} for number in range(trainers)]
    roles += [{"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1", "PADDLE_PORT": x.split(":")[1]} for x in endpoints]
    command = [*python, HERE / "with_servers.py", way, str(steps)]
    return run_job(command, [shared | role for role in roles], trainers, threads)


def servers(options):
    """Fluid's time is its best, with one thread or two, through the transpiler or the fleet."""
    print(f"{'':28}{'samples/s':>10}{'Fluid':>8}{'ratio':>7}{'MB a step':>11}{'Fluid':>7}")
    for count, mode in [(1, "sync"), (1, "async"), (2, "sync"), (2, "async")]:

        def measure(python, way, threads, count=count):
            reports = on_servers(python, way, count, count, options.steps, threads)
            rate = sum(SIZES["ctr"]["batch"] / each["seconds"] for each in reports)
            return rate, reports[0]["bytes"] / count / 1e6

        ways = [([FLUID], way, threads) for way in (mode, f"fleet_{mode}") for threads in (1, 2)] if FLUID else []
        best = max(ways, key=lambda way: measure(*way), default=None)
        runs = np.array(
            [[measure(PRODUCT, mode, 1), measure(*best) if best else (np.nan,) * 2] for _ in range(options.runs)]
        )
        (ours, our_bytes), (theirs, their_bytes) = np.median(runs, 0)
        ratio = np.median(runs[:, 0, 0] / runs[:, 1, 0])
        label = f"{count} + {count} processes, {mode}"
        print(
            f"{label:28}{ours:10.0f}{theirs:8.0f}{ratio:7.2f}{our_bytes:11.2f}{their_bytes:7.2f}  {best and best[1:]}"
        )


def slowest_of(times, count):
    """The mean time of the slowest of so many machines, if each one's step is drawn from `times`."""
    shares = (np.arange(len(times) + 1) / len(times)) ** count
    return np.sort(times) @ np.diff(shares)


def estimate(options):
    """No transfer is taken to overlap the backward pass. A ring sends 2 (N - 1) / N times the gradients' bytes."""
    print(f"{'':44}", *(f"{count:5}" for count in MACHINES))
    for name, steps in [("resnet32", 60), ("resnet50", 15), ("transformer", 30)]:
        apart, together = (on_two_ranks(name, "headrace", topology, steps) for topology in ("apart", "ring"))
        times, size = np.concatenate([each["seconds"] for each in apart]), 4 * apart[0]["weights"]
        overhead = max(2 / steps_a_second(together) - slowest_of(times, 2), 0)
        for gigabits in GIGABITS:

            def efficiency(count, gigabits=gigabits, times=times, size=size, overhead=overhead):
                travel = 2 * (count - 1) / count * size * 8e-9 / gigabits
                waits = BUCKETS * 2 * np.log2(count) * LATENCY_SECONDS
                return times.mean() / (slowest_of(times, count) + overhead + travel + waits)

            label = (
                f"{name}, {1e3 * times.mean():.0f} + {1e3 * overhead:.0f} ms, {size / 1e6:.1f} MB, {gigabits} Gbit/s"
            )
            print(f"{label:44}", *(f"{efficiency(count):5.0%}" for count in MACHINES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["ring", "servers", "estimate"])
    parser.add_argument("workload", nargs="?", default="resnet32", choices=[name for name in SIZES if name != "lstm"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--peers", default="eager,compile")
    chosen = parser.parse_args()
    print(describe_machine())
    globals()[chosen.what](chosen)
