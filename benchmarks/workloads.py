"""Sizes, data and timing common to every framework's version of the workloads (Python 3.7+)."""

import argparse
import json
import os
import platform
import re
import resource
import time
from pathlib import Path

import numpy as np

SIZES = {
    "mlp": dict(batch=64, width=200),
    "lenet": dict(batch=64, filters=20),
    "resnet32": dict(batch=64, image=32, width=16),
    "resnet50": dict(batch=8, image=224, width=64),
    "mobilenet": dict(batch=16, image=224, width=32),
    "lstm": dict(batch=64, vocab=20000, embed=128, width=256, median=30),
    "transformer": dict(batch=32, vocab=8000, length=64, width=256, heads=4, depth=4),
    "ctr": dict(batch=512, vocab=1000000, slots=26, embed=10, width=400),
}
MOBILENET = [(2, 1), (4, 2), (4, 1), (8, 2), (8, 1), (16, 2)] + [(16, 1)] * 5 + [(32, 2), (32, 1)]
BATCHES = 8


def describe_machine():
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return f"{names[0] if names else platform.processor() or platform.machine()}, {os.cpu_count()} logical cores"


def batches(name, size):
    """Synthetic batches as (inputs, lengths or None, labels). Lengths differ in every batch."""
    random = np.random.RandomState(0)
    n = size.batch
    for _ in range(BATCHES):
        lengths, classes = None, 10
        if name == "lstm":
            lengths = np.clip(random.lognormal(np.log(size.median), 0.7, n), 2, 300).astype("int64")
            x = random.randint(0, size.vocab, (lengths.sum(), 1))
        elif name == "transformer":
            x = random.randint(0, size.vocab, (n, size.length))
        elif name == "ctr":
            x, classes = random.zipf(1.1, (n, size.slots)) % size.vocab, 2
        else:
            shape = (3, size.image, size.image) if hasattr(size, "image") else (1, 28, 28)
            x = random.standard_normal((n, *shape)).astype("float32")
        yield x, lengths, random.randint(0, classes, (n, 1))


def measure(prepare):
    """Time `step(i)`, from `prepare(name, size, args)`, and print the figures as one JSON line.

    If `step` has a `changes()`, what it returns after the first step is printed too. So is its `flops()`.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=SIZES)
    parser.add_argument("sizes", nargs="*", metavar="KEY=N")
    parser.add_argument("--mode", default="")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    overrides = {key: int(n) for key, n in (pair.split("=") for pair in args.sizes)}
    size = argparse.Namespace(**dict(SIZES[args.name], **overrides))

    start = time.perf_counter()
    step = prepare(args.name, size, args)
    losses = [step(0)]
    first_step = time.perf_counter() - start
    changes = getattr(step, "changes", dict)()
    losses += [step(1), step(2)]

    times = [[] for _ in range(BATCHES)]
    deadline, i = time.perf_counter() + args.seconds, 0
    while i < (2 * BATCHES if args.name == "lstm" else 3) or time.perf_counter() < deadline:
        start = time.perf_counter()
        step(i % BATCHES)
        times[i % BATCHES if args.name == "lstm" else 0].append(time.perf_counter() - start)
        i += 1
    print(
        json.dumps(
            {
                "step_ms": 1e3 * np.mean([np.percentile(t, 25) for t in times if t]),
                "first_step_s": first_step,
                "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                "losses": losses,
                "changes": changes,
                "flops": getattr(step, "flops", int)(),
            }
        )
    )
