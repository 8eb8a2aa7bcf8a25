"""Exported libraries: their size and memory, their speed beside `headrace.load` and ncnn, and their results on ARM.

    PEER_PYTHON=... python benchmarks/export.py [MODEL...]
    python benchmarks/export.py --peers --arm

PEER_PYTHON has ncnn and pnnx. `--arm` needs qemu-user and both cross compilers.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import inference
import numpy as np
from workloads import describe_machine

import headrace
from headrace.backends.llvm.triples import resolve_triple
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.compiler.sections import buffers_of
from headrace.deploying.model import exportable

HOST = f"{platform.machine()}-linux-gnu"
TOOLS = {
    HOST: ["cc"],
    "aarch64-linux-gnu": ["aarch64-linux-gnu-gcc", "qemu-aarch64"],
    "armv7-linux-gnueabihf": ["arm-linux-gnueabihf-gcc", "qemu-arm"],
}
FOR_NCNN = ("mobilenet", "resnet50")


def output_of(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Exported:
    """A library for one image, and its example program."""

    def __init__(self, folder, target, x, threads):
        self.folder, (compiler, *emulator), sizes = folder / target, TOOLS[target], ",".join(map(str, x.shape))
        options = ["--target", target, "--name", "net", "--shape", f"x={sizes}", "--threads", threads]
        inference.command("export", folder / "fluid", *options, "-o", self.folder)
        x.tofile(self.folder / "x.bin")
        static = ["-static"] * len(emulator)
        output_of(
            compiler, "-O2", *static, "example.c", "libnet.a", "-lm", "-pthread", "-o", "example", cwd=self.folder
        )
        self._program, self._files = [*emulator, "./example", "-t", threads], ["net.weights", f"x.bin:{sizes}"]
        said = self._run("-o", "out")
        self.arena = int(re.search(r"arena: (\d+)", said)[1])
        self.code, self.weights = ((self.folder / each).stat().st_size for each in ("libnet.a", "net.weights"))

    def _run(self, *options):
        return output_of(*self._program, *options, *self._files, cwd=self.folder)

    def seconds(self, runs):
        return float(re.search(r"median: (\S+)", self._run("-r", runs))[1]) / 1e3

    def error_from(self, wanted):
        """As a share of the largest value."""
        errors = []
        for number, array in enumerate(wanted):
            found = np.fromfile(self.folder / f"out{number}.bin", array.dtype).reshape(array.shape)
            errors.append(np.abs(found - array).max() / np.abs(array).max())
        assert max(errors) < 1e-4, errors
        return max(errors)


def largest_live_set(folder, target, x):
    """The bytes of the tensors that one wave has alive, without inputs, weights or those sized by the data."""
    [variant] = exportable([folder / "fluid"], None, {"x": x.shape}).variants
    section = lower(variant.computation, lowering := Lowering(resolve_triple(target)[0]))
    stored = {*section.inputs, *lowering.constants.values()}
    stored.update(buffer for wave in lowering.once for launch in wave for buffer in buffers_of(launch))
    uses = [{buffer for launch in wave for buffer in buffers_of(launch)} - stored for wave in section.waves]
    uses.append(set(section.outputs))
    alive = (set().union(*uses[: at + 1]) & set().union(*uses[at:]) for at in range(len(uses)))
    return max(sum(buffer.bytes for buffer in each if isinstance(buffer.bytes, int)) for each in alive)


def prepare_ncnn(folder, x):
    inference.command("convert", folder / "fluid", "--to", "onnx", "-o", folder / "model.onnx")
    python = os.environ.get("PEER_PYTHON", sys.executable)
    package = output_of(python, "-c", "import importlib.util as u; print(u.find_spec('pnnx').origin)").strip()
    converter, shape = Path(package).with_name("pnnx"), str(list(x.shape)).replace(" ", "")
    output_of(converter, "model.onnx", f"inputshape={shape}", "fp16=0", cwd=folder, stderr=subprocess.DEVNULL)


def compare(folder, exported, contenders, options):
    """Seconds for each, in its best turn."""
    with ExitStack() as stack:
        workers = [stack.enter_context(inference.start(each, folder, options.threads)) for each in contenders]
        rounds = []
        for _ in range(1 + options.rounds):
            times = [inference.turn(worker, options.seconds) for worker in workers]
            time.sleep(0.2)
            rounds.append([exported.seconds(max(3, int(options.seconds / times[0]))), *times])
    if "ncnn" in contenders:
        ours = np.load(folder / "headrace.npy")
        np.testing.assert_allclose(np.load(folder / "ncnn.npy").reshape(ours.shape), ours, atol=2e-3 * ours.max())
    return dict(zip(["exported", "load", *contenders[1:]], np.min(rounds[1:], 0)))


def report(name, folder, x, options):
    results = headrace.load(folder / "fluid").run({"x": x}).values()
    wanted = [
        np.asarray(a) for y in results for a in ([y.rows, *y.levels] if isinstance(y, headrace.Sequences) else [y])
    ]
    for target in TOOLS if options.arm else [HOST]:
        exported, live = Exported(folder, target, x, options.threads), largest_live_set(folder, target, x)
        print(
            f"{name:9} {target:22} code {exported.code / 1e3:.0f} KB  weights {exported.weights / 1e6:.1f} MB",
            f" arena {exported.arena / 1e6:.2f} MB ({exported.arena / live:.2f}x live)",
            f" error {exported.error_from(wanted):.1e}",
            flush=True,
        )
        if target == HOST and options.rounds:
            peers = options.peers if name in FOR_NCNN else []
            if peers:
                prepare_ncnn(folder, x)
            np.savez(folder / "feed.npz", x=x)
            times = compare(folder, exported, ["headrace", *peers], options)
            shown = (f"{each} {1e3 * t:.3f} ms ({t / times['exported']:.2f}x)" for each, t in times.items())
            print(f"{name:9}", "  ".join(shown), flush=True)


def main():
    with patch.dict(os.environ):
        headrace.install_aliases()
    import inference_models as models

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["mobilenet", "ssd", "crnn"])
    parser.add_argument("--peers", nargs="*", choices=["ncnn"], default=["ncnn"])
    parser.add_argument("--arm", action="store_true", help="also export for both ARM targets, and run under qemu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=10, help="of timing; 0 times nothing")
    parser.add_argument("--seconds", type=float, default=0.25, help="of each turn")
    options = parser.parse_args()
    print(describe_machine())
    for name in options.models:
        with tempfile.TemporaryDirectory() as temporary:
            models.save(name, (folder := Path(temporary)) / "fluid")
            report(name, folder, models.EVERY_MODEL[name][1](np.random.default_rng(0), 1)["x"], options)


if __name__ == "__main__":
    main()
