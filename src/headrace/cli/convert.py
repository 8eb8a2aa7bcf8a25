"""`headrace convert`: a model of one framework, for another."""

import argparse
import sys
from collections.abc import Callable

from headrace.errors import ProgramError
from headrace.files import as_path


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "convert",
        help="write a Fluid, Caffe or ONNX model as Fluid or ONNX",
        description="Write a trained model in another format. A Caffe net that becomes a Fluid model also gets\n"
        "net.py, which rebuilds it for fine-tuning.",
        epilog="examples:\n  headrace convert model --to onnx -o model.onnx\n"
        "  headrace convert deploy.prototxt weights.caffemodel --to fluid -o model",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sources", nargs="+", metavar="MODEL", help="its folder or file, and then any file of weights")
    parser.add_argument("--to", required=True, metavar="FORMAT", help="the format to write: fluid or onnx")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="for fluid a new or empty folder, and for onnx a file"
    )
    parser.set_defaults(command=_convert)


def _convert(options: argparse.Namespace) -> None:
    from headrace.conversion import convert  # which imports NumPy

    try:
        output = as_path(options.output)
        notes = convert(list(map(as_path, options.sources)), options.to, output)
    except (ProgramError, ImportError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)
    encoding = sys.stdout.encoding or "utf-8"
    report = f"wrote {options.output}: an {'ONNX' if options.to == 'onnx' else 'inference'} model"
    if options.to == "fluid" and (output / "net.py").exists():
        report += ", and net.py for fine-tuning"
    print(report.encode(encoding, "backslashreplace").decode(encoding))
