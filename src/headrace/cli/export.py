"""`headrace export`: a model as a library for C."""

import argparse
import sys
from typing import TYPE_CHECKING

from headrace.cli import flags
from headrace.cli.commands import new_command, working
from headrace.cli.parsing import AddParser, named_sizes
from headrace.cli.printing import report
from headrace.files import as_path

if TYPE_CHECKING:
    from headrace.deploying.c_files import Written

_FOR_PROCESSORS, _FOR_OPENCL = ("isa", "threads", "shared"), ("half", "fpga")


def add_command(add_parser: AddParser) -> None:
    parser = new_command(
        add_parser,
        "export",
        _export,
        "compile a model into a library for C, for a phone, a device or a server",
        "export model --target aarch64-linux-android --shape image=1,3,224,224 -o android",
        "export crnn.onnx --target x86_64-linux-gnu --shared -o server",
        "export model --target opencl --half -o mali",
        description="Write a library that holds only a model's own kernels, with its header, its weights, an example\n"
        "program and a CMake file. It needs no Python.",
    )
    add = parser.add_argument
    flags.add_quiet(parser)
    flags.add_model(parser)
    add("--target", required=True, metavar="TRIPLE", help="such as aarch64-linux-gnu or arm64-apple-ios; or opencl")
    flags.add_output(parser, "DIR", "a new or empty folder", required=True)
    add("--name", help="what its files and its names in C begin with (default: the model's name)")
    add(
        "--shape",
        action="append",
        default=[],
        type=named_sizes(may_vary=True),
        metavar="NAME=1,3,48,-1",
        help="an input's sizes; -1 varies",
    )
    add(
        "--levels",
        action="append",
        default=[],
        type=_levels,
        metavar="NAME=1",
        help="an input's levels of offsets, where a Fluid model declares the wrong lod_level",
    )
    add("--isa", help="the instruction set (default: this machine's best for x86-64, and plain NEON for ARM)")
    add("--threads", type=int, metavar="N", help="how many threads to split the work for (default: 4)")
    add("--shared", action="store_true", help="link a .so with $CC, and let batches and the sizes of images vary")
    add("--half", action="store_true", help="for opencl: store weights and temporaries in half precision")
    add("--fpga", action="store_true", help="for opencl: write single work-item kernels, to be compiled offline")


def _levels(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if name and count.isdecimal():
        return name, int(count)
    raise argparse.ArgumentTypeError(f"expected an input's name and a number, as in words=1, got {text!r}")


def _written(options: argparse.Namespace) -> "Written":
    from headrace.deploying.cpu import library as cpu  # which imports NumPy
    from headrace.deploying.opencl import library as opencl

    sources, folder = list(map(as_path, options.model)), as_path(options.output)
    common = sources, folder, options.name, dict(options.shape), dict(options.levels)
    if options.target == "opencl":
        return opencl.export(*common, is_half=options.half, is_fpga=options.fpga)
    threads = 4 if options.threads is None else options.threads
    return cpu.export(*common, cpu.Options(options.target, options.isa, threads, options.shared))


def _export(options: argparse.Namespace) -> None:
    is_opencl = options.target == "opencl"
    for flag in _FOR_PROCESSORS if is_opencl else _FOR_OPENCL:
        if vars(options)[flag] is not None and vars(options)[flag] is not False:
            sys.exit(f"--{flag} is {'not' if is_opencl else 'only'} for --target opencl")
    for flag in ("shape", "levels"):
        names = [name for name, _ in vars(options)[flag]]
        if repeated := [name for name in names if names.count(name) > 1]:
            sys.exit(f"--{flag} is given twice for {repeated[0]}")
    with working("compiling"):
        written = _written(options)
    result: dict[str, object] = {"output": options.output, "target": written.description, "bytes": written.sizes}
    lines = [f"wrote {options.output}, for {written.description}"]
    lines += [f"  {name}: {size:,} bytes" for name, size in written.sizes.items()]
    for kind, ports in (("input", written.interface.inputs), ("output", written.interface.outputs)):
        result[f"{kind}s"] = [{"name": x.name, "dtype": x.dtype.name, "shape": x.shape} for x in ports]
        lines += [f"{kind} {at}: {port.name}, {port.dtype}{list(port.shape)}" for at, port in enumerate(ports)]
    report(options, result, lines, written.notes)
