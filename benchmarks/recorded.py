"""Time the programs that were recorded from Fluid beside the original, compilation included.

    FLUID_PYTHON=... python benchmarks/recorded.py ../shared/fluid/cases [NAME...]

The start is from reading a program to the end of its three batches: for headrace, with a cold and a warm code cache.
Fluid gets `use_program_cache`, and the better of one thread and all. It exits with 1 if any of our steps is slower.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from workloads import describe_machine

SCRIPT = Path(__file__).with_name("with_recorded.py")


def timed(command, folder, threads, **settings):
    settings |= dict.fromkeys(["HEADRACE_THREADS", "OMP_NUM_THREADS", "FLAGS_paddle_num_threads"], str(threads))
    done = subprocess.run([*command, SCRIPT, folder], env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{folder.name} failed under {command[0]}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(folder, threads):
    with tempfile.TemporaryDirectory() as cache:
        ours = [sys.executable, "-m", "headrace", "run"]
        cold, warm = (timed(ours, folder, threads, HEADRACE_CACHE_DIR=cache) for _ in range(2))
    runs = [timed([os.environ["FLUID_PYTHON"]], folder, count) for count in {1, threads}]
    step, original = min(cold["step_ms"], warm["step_ms"]), min(run["step_ms"] for run in runs)
    starts = cold["first_s"], warm["first_s"], min(run["first_s"] for run in runs)
    print(f"{folder.name:24}{step:10.3f}{original:10.3f}{original / step:8.2f}x", *(f"{each:8.2f}" for each in starts))
    return original / step, *starts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{describe_machine()}, {args.threads} threads")
    print(
        f"{'':24}{'ms a step':>10}{'Fluid':>10}{'speed':>9}", *(f"{each:>8}" for each in ("cold s", "warm s", "Fluid"))
    )
    names = args.names or sorted(each.parent.name for each in args.cases.glob("*/case.json"))
    speeds, *starts = zip(*(compare(args.cases / name, args.threads) for name in names))
    print(f"Speed: geometric mean {geometric_mean(speeds):.2f}x, least {min(speeds):.2f}x")
    for title, seconds in zip(("cold", "warm", "Fluid's"), starts):
        print(f"Start, {title}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")
    sys.exit(int(min(speeds) < 1))


if __name__ == "__main__":
    main()
