"""Inference beside ONNX Runtime, OpenVINO and Paddle 3, or in int8 beside float32, on the same cores and weights.

    PEER_PYTHON=... python benchmarks/inference.py [MODEL...]
    python benchmarks/inference.py resnet50 --peers int8

PEER_PYTHON has onnxruntime, openvino and paddlepaddle.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from workloads import describe_machine

import headrace

WORKER = Path(__file__).with_name("with_engines.py").absolute()
FILES = {"headrace": "fluid", "paddle": "fluid", "int8": "int8", "onnxruntime": "model.onnx", "openvino": "model.onnx"}
ONLY_FOR_EXPORT = {"ncnn": "model.ncnn"}
RIVALS = ("onnxruntime", "openvino")


def command(*words):
    subprocess.run([sys.executable, "-m", "headrace", *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def prepare(models, name, folder, peers):
    weights = {} if (folder / "fluid").exists() else models.save(name, folder / "fluid")
    if name == "tagger" and weights:
        (folder / "model.onnx").write_bytes(models.padded_tagger(weights).SerializeToString())
    if set(RIVALS) & set(peers) and not (folder / "model.onnx").exists():
        command("convert", folder / "fluid", "--to", "onnx", "-o", folder / "model.onnx")
    if "int8" in peers and not (folder / "int8").exists():
        np.savez(folder / "data.npz", **models.MODELS[name][1](np.random.default_rng(1), 4))
        command("quantize", folder / "fluid", "--data", folder / "data.npz", "-o", folder / "int8")


def start(contender, folder, threads):
    is_ours = contender in ("headrace", "int8")
    python = sys.executable if is_ours else os.environ.get("PEER_PYTHON", sys.executable)
    file = (FILES | ONLY_FOR_EXPORT)[contender]
    words = ["headrace" if is_ours else contender, file, "feed.npz", f"{contender}.npy", str(threads)]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    with open(folder / f"{contender}.log", "w") as log:
        return subprocess.Popen([python, WORKER, *words], cwd=folder, stderr=log, **pipes)


def turn(worker, seconds):
    """NaN if it has failed."""
    time.sleep(0.2)  # until the others' threads have stopped spinning
    with suppress(BrokenPipeError):
        os.write(worker.stdin.fileno(), f"{seconds}\n".encode())
    return next((float(line.split()[1]) for line in worker.stdout if line.startswith("seconds")), np.nan)


def compare(folder, contenders, options):
    """Seconds for each, in its best turn. Other guests of a virtual machine's host can halve its speed for seconds."""
    with ExitStack() as stack:
        workers = [stack.enter_context(start(each, folder, options.threads)) for each in contenders]
        rounds = [[turn(worker, options.seconds) for worker in workers] for _ in range(1 + options.rounds)]
    times, ours = dict(zip(contenders, np.min(rounds[1:], 0))), np.load(folder / "headrace.npy")
    for each, seconds in times.items():
        if np.isnan(seconds):
            print(f"{each} failed:", *(folder / f"{each}.log").read_text().strip().splitlines()[-3:], sep="\n  ")
        elif each != "int8":
            np.testing.assert_allclose(np.load(folder / f"{each}.npy"), ours, atol=2e-3 * abs(ours).max(), err_msg=each)
    return times


def main():
    with patch.dict(os.environ):  # in the peers' processes, `paddle` must stay Paddle
        headrace.install_aliases()
    import inference_models as models

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(models.MODELS))
    parser.add_argument("--peers", nargs="*", choices=list(FILES)[1:], default=[*RIVALS, "paddle"])
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=0.25, help="of each turn")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models between runs")
    options, ratios = parser.parse_args(), []
    print(describe_machine())
    for name in options.models:
        with tempfile.TemporaryDirectory() as temporary:
            (folder := Path(options.keep or temporary, name)).mkdir(parents=True, exist_ok=True)
            prepare(models, name, folder, options.peers)
            for batch in options.batches:
                np.savez(folder / "feed.npz", **models.MODELS[name][1](np.random.default_rng(0), batch))
                times = compare(folder, ["headrace", *options.peers], options)
                line = f"{name:9} batch {batch:2}:" + "".join(f"  {x} {1e3 * t:.3f} ms" for x, t in times.items())
                if rivals := [times[each] for each in RIVALS if each in times]:
                    ratios.append(np.min(rivals) / times["headrace"])
                    line += f"  {ratios[-1]:.2f}x"
                if "int8" in times:
                    line += f"  int8 {times['headrace'] / times['int8']:.2f}x"
                print(line, flush=True)
    if ratios:
        print(f"over the faster of {' and '.join(RIVALS)}: geometric mean {np.exp(np.log(ratios).mean()):.2f}x")


if __name__ == "__main__":
    main()
