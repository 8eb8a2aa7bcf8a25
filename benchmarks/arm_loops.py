"""Print the share of the peak rate of multiply-adds that llvm-mca expects of the matmul loops for ARM.

Each layer is compiled for inference at the triple's defaults, and its main loop is cut out of the assembly.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from headrace import graph as g
from headrace.backends.llvm.machine import Machine, assembly
from headrace.backends.llvm.printer import print_kernel
from headrace.backends.llvm.triples import resolve_triple
from headrace.compiler import Computation
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.graph.closed import traced_graph
from headrace.graph.facts import Facts, recording
from headrace.graph.sources import Input
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.sizes import Symbol, typical

BATCH = Symbol("batch")
PASSES = 200
Weights = Callable[..., g.Value]
Layer = Callable[[Weights], tuple[g.Value, g.Value]]
"""Gives its input and its output."""


@dataclass(frozen=True)
class Core:
    name: str
    triple: str
    instruction: str
    """A multiply-add of four floats."""
    peak: float
    """How many of those the model can start in a cycle."""


CORES = [
    Core("cortex-a53", "aarch64-linux-gnu", "fmla", 1),
    Core("neoverse-n1", "aarch64-linux-gnu", "fmla", 2),
    Core("cortex-a9", "armv7-linux-gnueabihf", "vmla.f32", 1),  # LLVM cannot simulate most 32-bit cores
]


def convolution(channels: int, filters: int, side: int, taps: int = 1, stride: int = 1) -> Layer:
    """It follows a small one, so that it finds its input as it would inside a model."""

    def layer(weights: Weights) -> tuple[g.Value, g.Value]:
        y = x = Input("x", (1, 2, side, side), g.FLOAT32)()
        for shape, step in (((channels, 2, 1, 1), 1), ((filters, channels, taps, taps), stride)):
            y = g.convolve(y, weights(*shape), (step, step), [(shape[2] // 2,) * 2] * 2, (1, 1))
            y = g.maximum(y + weights(1, shape[0], 1, 1), 0)
        return x, y

    return layer


def first_layer(weights: Weights) -> tuple[g.Value, g.Value]:
    x = Input("x", (1, 3, 224, 224), g.FLOAT32)()
    return x, g.convolve(x, weights(32, 3, 3, 3), (2, 2), [(1, 1)] * 2, (1, 1))


def dense(rows: int | Symbol, inputs: int, outputs: int) -> Layer:
    def layer(weights: Weights) -> tuple[g.Value, g.Value]:
        x = Input("x", (rows, inputs), g.FLOAT32)()
        return x, g.matmul(x, weights(inputs, outputs)) + weights(1, outputs)

    return layer


LAYERS = {
    "1x1, 32 to 64 at 112x112": convolution(32, 64, 112),
    "1x1, 128 to 128 at 56x56": convolution(128, 128, 56),
    "1x1, 256 to 256 at 28x28": convolution(256, 256, 28),
    "1x1, 512 to 512 at 14x14": convolution(512, 512, 14),
    "1x1, 1024 to 1024 at 7x7": convolution(1024, 1024, 7),
    "3x3, 64 to 64 at 56x56": convolution(64, 64, 56, taps=3),
    "3x3, 128 to 256, stride 2": convolution(128, 256, 28, taps=3, stride=2),
    "3x3, RGB to 32, stride 2": first_layer,
    "dense, 1024 to 1000, any batch": dense(BATCH, 1024, 1000),
    "dense, 1024 to 1000, one row": dense(1, 1024, 1000),
}


def heaviest_kernel(layer: Layer, target: Target) -> Kernel:
    steady: list[g.Value] = []

    def weights(*shape: int) -> g.Value:
        steady.append(Input(f"weights{len(steady)}", shape, g.FLOAT32)())
        return steady[-1]

    with recording(Facts({BATCH: 8})) as facts:
        x, y = layer(weights)
        graph = traced_graph([x, *steady], [y])
    section = lower(Computation(graph, [""], [BATCH], facts.guards, steady), Lowering(target))
    kernels = [each for wave in section.waves for each in wave if isinstance(each, Kernel)]
    return max(kernels, key=lambda kernel: typical(kernel.flops))


def inner_loops(kernel: Kernel, machine: Machine) -> Iterator[list[str]]:
    """The instructions of each block that jumps back to its own start."""
    parts = re.split(r"^(\.LBB\w+):", assembly(print_kernel(kernel, machine.address_bits), machine), flags=re.MULTILINE)
    for label, block in zip(parts[1::2], parts[2::2]):
        lines = re.findall(r"^\t([a-z].*?)\s*(?:(?://|@).*)?$", block, re.MULTILINE)
        if ends := [number for number, line in enumerate(lines) if line.endswith(label)]:
            yield lines[: ends[0] + 1]


def count(loop: list[str], instruction: str) -> int:
    return sum(line.split()[0] == instruction for line in loop)


def share_of_peak(mca: str, loop: list[str], core: Core, machine: Machine) -> float:
    command = [mca, f"-mtriple={machine.triple}", f"-mcpu={core.name}", "-mattr=+neon", f"-iterations={PASSES}"]
    command += ["-all-views=false", "-summary-view"]  # its table of resources crashes on some loops for the A9
    report = subprocess.run(command, input="\n".join(loop), stdout=subprocess.PIPE, text=True, check=True).stdout
    [cycles] = re.findall(r"Total Cycles:\s+(\d+)", report)
    return PASSES * count(loop, core.instruction) / int(cycles) / core.peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mca", default=shutil.which("llvm-mca-19") or "llvm-mca", help="the program to run")
    parser.add_argument("--show", action="store_true", help="print the loops too")
    options = parser.parse_args()
    if not shutil.which(options.mca):
        sys.exit(f"there is no {options.mca}: install llvm-19, or give --mca")

    print(f"{'':32}", *(f"{core.name:>12}" for core in CORES))
    for name, layer in LAYERS.items():
        shares, loops = [], {}
        for core in CORES:
            target, machine = resolve_triple(core.triple)
            # The others are for the last rows and columns, and have fewer products or more loads.
            loop = loops[core.triple] = loops.get(core.triple) or max(
                inner_loops(heaviest_kernel(layer, target), machine),
                key=lambda each: (count(each, core.instruction), -len(each)),
            )
            shares.append(share_of_peak(options.mca, loop, core, machine))
        print(f"{name:32}", *(f"{share:12.1%}" for share in shares))
        for loop in loops.values() if options.show else ():
            print(*loop, "", sep="\n")


if __name__ == "__main__":
    main()
