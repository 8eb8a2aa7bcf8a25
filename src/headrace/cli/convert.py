"""`headrace convert`: a model of one framework, for another."""

import argparse
import sys
from collections.abc import Callable

from headrace.errors import ProgramError
from headrace.files import as_path


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "convert",
        help="turn a Caffe net into a Fluid model",
        description="Write a Caffe net as a Fluid inference model, and as Python that rebuilds it for fine-tuning.",
        epilog="example:\n  headrace convert deploy.prototxt weights.caffemodel --to fluid -o model",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sources", nargs="+", metavar="FILE", help="the prototxt, then the caffemodel")
    parser.add_argument("--to", required=True, metavar="FORMAT", help="the format to write: fluid")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="a new or empty folder")
    parser.set_defaults(command=_convert)


def _convert(options: argparse.Namespace) -> None:
    from headrace.conversion import convert  # which imports NumPy

    try:
        notes = convert(list(map(as_path, options.sources)), options.to, as_path(options.output))
    except (ProgramError, ImportError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)
    encoding = sys.stdout.encoding or "utf-8"
    report = f"wrote {options.output}: an inference model, and net.py for fine-tuning"
    print(report.encode(encoding, "backslashreplace").decode(encoding))
