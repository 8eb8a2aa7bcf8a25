"""Run all the checks and benchmarks of the CUDA back end, on a GPU, in ten minutes at most.

    python tools/check_gpu.py [--shared ../shared] [--logs build/gpu]

It needs headrace's own dependencies, the extras `cuda` and `caffe`, PyTorch, and pytest with xdist and hypothesis.
The clone need not be installed.
The checks run side by side and fill the compilers' caches. The benchmarks then have the machine to themselves.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = "resnet50", "mobilenet", "resnet32", "transformer", "lenet", "mlp", "ctr", "lstm"
"""Those that take longest to compile come first."""
WITH_LSTM_BUG = "semantic_roles", "sentiment_stacked_lstm", "seq2seq_attention"
PYTHON = sys.executable


def checks(shared):
    """By name, a command and what it adds to the environment."""
    yield "tests", [PYTHON, "-m", "pytest", "-q", "-n", "4", "-m", "cuda or any_gpu", "tests/gpus"], {}
    if shutil.which("compute-sanitizer"):
        for tool in ("memcheck", "racecheck", "synccheck"):
            sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
            # NVIDIA's own libraries probe the driver with calls that fail. Ours raise an exception anyway.
            sanitizer += ["--report-api-errors", "no"] * (tool == "memcheck")
            yield tool, [*sanitizer, PYTHON, "tests/gpus/schedules.py", "card"], {}
    else:
        print("not run: compute-sanitizer is not on PATH")
    if not shared.is_dir():
        yield "recorded_cases", [PYTHON, "-c", "import sys; sys.exit(sys.argv[1])", f"there is no {shared}"], {}
        return
    run = [PYTHON, "-m", "headrace", "run", "--device", "cuda"]
    for case in sorted(path.name for path in (shared / "fluid/cases").iterdir()):
        wrapper, settings = [".ci/with_pad_bug.py"] * (case == "icnet"), {}
        if case in WITH_LSTM_BUG:
            settings = {"HEADRACE_IMITATE_LSTM_BUG": "1"}
        yield case, [*run, *wrapper, shared / "fluid/check_cases.py", shared / "fluid/cases", case], settings
    for kind in sorted({path.name.split("_")[0] for path in (shared / "caffe/cases").iterdir()}):
        yield f"caffe_{kind}", [*run, shared / "caffe/check_cases.py", shared / "caffe/cases", f"{kind}_*"], {}


def finished(name, command, settings, logs, deadline):
    """Says whether it passed, and prints that."""
    start, log = time.monotonic(), logs / f"{name}.log"
    outcome = "not reached"
    if start < deadline:
        with log.open("w") as file:
            environment = os.environ | settings
            child = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=ROOT, env=environment, start_new_session=True
            )
            try:
                outcome = "FAILED" if child.wait(deadline - start) else "passed"
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                outcome = "out of time"
    print(f"{name}: {outcome}, after {time.monotonic() - start:.0f} s", flush=True)
    if outcome == "FAILED":
        print(*log.read_text(errors="replace").splitlines()[-6:], sep="\n", flush=True)
    return outcome == "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="the folder of recorded cases")
    parser.add_argument("--logs", type=Path, default=ROOT / "build/gpu")
    parser.add_argument("--seconds", type=float, default=570, help="in all, of which the checks may take half")
    parser.add_argument("--only", choices=["checks", "benchmarks"])
    options, start = parser.parse_args(), time.monotonic()
    options.logs.mkdir(parents=True, exist_ok=True)
    paths = [str(ROOT / "src"), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(PYTHONPATH=os.pathsep.join(paths), HEADRACE_TEST_DEVICE="cuda")
    if subprocess.run([PYTHON, "-m", "headrace", "run", "--device", "cuda", "-m", "headrace", "devices"]).returncode:
        sys.exit(1)

    with tempfile.TemporaryDirectory() as caches, ThreadPoolExecutor(os.cpu_count()) as pool:
        compare = [PYTHON, "benchmarks/compare.py", "--device", "cuda", "--rounds", "1", "--caches", caches]
        jobs = [(f"compiling_{x}", [*compare, "--at-least", "1e-9", x], {}) for x in WORKLOADS]
        jobs = jobs * (options.only != "checks") + [*checks(options.shared.resolve())] * (options.only != "benchmarks")
        deadline = start + options.seconds / (1 if options.only == "checks" else 2)
        results = list(pool.map(lambda job: finished(*job, options.logs, deadline), jobs))
        if options.only != "checks":
            results.append(finished("benchmarks", compare, {}, options.logs, start + options.seconds))
            print((options.logs / "benchmarks.log").read_text())
    print(f"{sum(results)} of {len(results)} passed. The logs are in {options.logs}")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
