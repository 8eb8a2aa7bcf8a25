"""`headrace export`: a model as a library for C."""

import argparse
import sys
from collections.abc import Callable

from headrace.errors import ProgramError
from headrace.files import as_path

_EXAMPLES = """examples:
  headrace export model --target aarch64-linux-android --shape image=1,3,224,224 -o android
  headrace export crnn.onnx --target x86_64-linux-gnu --shared -o server"""


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "export",
        help="compile a model into a library for C, for a phone, a device or a server",
        description="Write a library that holds only a model's own kernels, with its header, its weights, an example\n"
        "program and a CMake file. It needs no Python.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sources", nargs="+", metavar="MODEL", help="its folder or file, and then any file of weights")
    add("--target", required=True, metavar="TRIPLE", help="such as aarch64-linux-gnu or arm64-apple-ios")
    add("-o", "--output", required=True, metavar="DIR", help="a new or empty folder")
    add("--name", help="what its files and its names in C begin with (default: the model's name)")
    add(
        "--shape",
        action="append",
        default=[],
        type=_shape,
        metavar="NAME=1,3,48,-1",
        help="an input's sizes; -1 varies",
    )
    add("--isa", help="the instruction set (default: this machine's best for x86-64, and plain NEON for ARM)")
    add("--threads", type=int, default=4, metavar="N", help="how many threads to split the work for (default: 4)")
    add("--shared", action="store_true", help="link a .so with $CC, and let batches and the sizes of images vary")
    parser.set_defaults(command=_export)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    try:
        if name:
            return name, tuple(map(int, sizes.split(",")))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected an input's name and its sizes, as in image=1,3,48,-1, got {text!r}")


def _export(options: argparse.Namespace) -> None:
    from headrace.deploying.cpu.library import Options, export  # which imports NumPy

    names = [name for name, _ in options.shape]
    if repeated := [name for name in names if names.count(name) > 1]:
        sys.exit(f"--shape is given twice for {repeated[0]}")
    try:
        sources, output = list(map(as_path, options.sources)), as_path(options.output)
        chosen = Options(options.target, options.isa, options.threads, options.shared)
        written = export(sources, output, options.name, dict(options.shape), chosen)
    except (ProgramError, ImportError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    for note in written.notes:
        print(f"warning: {note}", file=sys.stderr)
    lines = [f"wrote {options.output}, for {written.description}"]
    lines += [f"  {name}: {size:,} bytes" for name, size in written.sizes.items()]
    for kind, ports in (("input", written.interface.inputs), ("output", written.interface.outputs)):
        lines += [f"{kind} {at}: {port.name}, {port.dtype}{list(port.shape)}" for at, port in enumerate(ports)]
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
