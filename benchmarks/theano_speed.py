"""Time one Theano script on headrace and on PyTensor's faster back end, on the same cores.

    python benchmarks/theano_speed.py [MODEL...] [--dtypes float64,float32] [--modes CVM,NUMBA] [--cold]

PEER_PYTHON has pytensor and numba. Its C back end (CVM) needs g++, and a BLAS: name a folder that has
libopenblas.so in PEER_BLAS, unless PyTensor finds one itself. A workload whose costs differ counts as 0.

PyTensor takes minutes to compile all of this, so it keeps its cache between runs, and its first result is
timed from an empty cache only on the first workload, unless --cold is given. Ours always is.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from workloads import describe_machine

PEER = os.environ.get("PEER_PYTHON", sys.executable)
BLAS = os.environ.get("PEER_BLAS")
THREADS = str(len(os.sched_getaffinity(0)))
SCRIPT = Path(__file__).with_name("with_theano.py")
TOLERANCES = {"float64": 1e-9, "float32": 1e-4}


def run(mode, arguments, cache=None):
    """`mode` is "headrace" or one of PyTensor's."""
    settings = dict.fromkeys(["HEADRACE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], THREADS)
    if mode == "headrace":
        command = [sys.executable, "-m", "headrace", "run", SCRIPT]
        settings["HEADRACE_CACHE_DIR"] = cache
    else:
        command, flags = [PEER, SCRIPT, f"--pytensor={mode}"], [os.environ.get("PYTENSOR_FLAGS")]
        flags += [cache and f"base_compiledir={cache}", BLAS and f"blas__ldflags=-L{BLAS} -lopenblas"]
        settings.update(PYTENSOR_FLAGS=",".join(filter(None, flags)), LD_RUN_PATH=BLAS or "")
        settings.update(MALLOC_MMAP_THRESHOLD_=str(4 << 30), MALLOC_TRIM_THRESHOLD_=str(8 << 30))  # as in compare.py
    done = subprocess.run([*command, *arguments], env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{mode} failed on {' '.join(arguments)}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(model, dtype, is_cold, args):
    """Only the peer's faster mode goes on after the first round."""
    arguments = [model, dtype, f"--seconds={args.seconds}", *["--cpu-time"] * args.cpu_time]
    with tempfile.TemporaryDirectory() as folder:
        peer_cache = f"{folder}/peer" if is_cold else None
        ours = [run("headrace", arguments, folder)]
        tried = {mode: run(mode, arguments, peer_cache) for mode in args.modes.split(",")}
        best = min(tried, key=lambda mode: tried[mode]["step"])
        theirs = [tried[best]]
        for _ in range(args.rounds - 1):
            ours.append(run("headrace", arguments, folder))
            theirs.append(run(best, arguments, peer_cache))
    agrees = np.allclose(ours[0]["costs"], theirs[0]["costs"], rtol=TOLERANCES[dtype], atol=0)
    step, peer_step = (1e3 * np.median([each["step"] for each in runs]) for runs in (ours, theirs))
    soonest = min(each["first"] for each in tried.values())
    print(
        f"{model:5} {dtype}  step: {step:6.2f} ms, {best:5} {peer_step:7.2f} ms, {agrees * peer_step / step:5.2f}x"
        f"  first result: {ours[0]['first']:.2f} s cold, PyTensor {soonest:.2f} s {'cold' if is_cold else 'cached'}"
        + ("" if agrees else f"  the costs differ: {ours[0]['costs']} and {theirs[0]['costs']}"),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["mlp", "wide", "lenet", "lstm"])
    parser.add_argument("--dtypes", default="float64,float32")
    parser.add_argument("--modes", default="CVM,NUMBA")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="time steps by the process's clock, on a busy machine")
    args = parser.parse_args()
    print(describe_machine())
    for at, (model, dtype) in enumerate(product(args.models, args.dtypes.split(","))):
        compare(model, dtype, args.cold or at == 0, args)


if __name__ == "__main__":
    main()
