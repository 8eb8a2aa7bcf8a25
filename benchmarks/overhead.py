"""What a small job waits for: the import, the first step with a cold and a warm code cache, and each Executor.run.

    headrace run benchmarks/overhead.py
    $FLUID_PYTHON benchmarks/overhead.py

Every figure is the best of several new processes. The original has no code cache, so its two first steps are alike.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

CALLS = 2000


def import_seconds():
    """With NumPy's own import, as a script sees it."""
    return timeit.timeit(lambda: importlib.import_module("paddle.fluid"), number=1)


def first_step_seconds(name):
    """From an empty program to the first loss."""
    from with_fluid import prepare
    from workloads import SIZES

    start = time.perf_counter()
    prepare(name, argparse.Namespace(**SIZES[name]), None)(0)
    return time.perf_counter() - start


def run_seconds():
    """One feed, one operator and one fetch."""
    import numpy as np
    import paddle.fluid as fluid

    doubled = fluid.layers.scale(fluid.data("x", [None, 1]), 2.0)
    executor, feed = fluid.Executor(fluid.CPUPlace()), {"x": np.ones((1, 1), "float32")}
    timer = timeit.Timer(lambda: executor.run(feed=feed, fetch_list=[doubled], use_program_cache=True))
    return min(timer.repeat(5, CALLS)) / CALLS


def in_new_process(cache, measure, *arguments):
    code = f"import overhead; print(overhead.{measure.__name__}(*{arguments!r}))"
    environment = dict(os.environ, HEADRACE_CACHE_DIR=cache)
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment))


def measure_all(names):
    """The label, the value and the unit of each figure."""
    with tempfile.TemporaryDirectory() as folder:
        yield "Executor.run, trivial program", 1e6 * in_new_process(folder, run_seconds), "us"
        yield "import paddle.fluid", 1e3 * in_new_process(folder, import_seconds), "ms"
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for cache in ("cold", "warm"):
                yield (
                    f"first step of {name}, {cache} cache",
                    1e3 * in_new_process(folder, first_step_seconds, name),
                    "ms",
                )


def main():
    from workloads import describe_machine  # not at the top, where it would import NumPy before the clock starts

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["mlp", "lenet"], help="workloads whose first step to time")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(describe_machine(), flush=True)
    for results in zip(*(measure_all(args.names) for _ in range(args.rounds))):
        label, value, unit = min(results)
        print(f"{label:40}{value:9.1f} {unit}", flush=True)


if __name__ == "__main__":
    main()
