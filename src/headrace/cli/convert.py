"""`headrace convert`: a model of one framework, for another."""

import argparse
from collections.abc import Callable

from headrace.cli.commands import new_command, report
from headrace.files import as_path


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = new_command(
        add_parser,
        "convert",
        _convert,
        "write a Fluid, Caffe or ONNX model as Fluid or ONNX",
        "convert model --to onnx -o model.onnx",
        "convert deploy.prototxt weights.caffemodel --to fluid -o model",
        description="Write a trained model in another format. A Caffe net that becomes a Fluid model also gets\n"
        "net.py, which rebuilds it for fine-tuning.",
    )
    parser.add_argument("sources", nargs="+", metavar="MODEL", help="its folder or file, and then any file of weights")
    parser.add_argument("--to", required=True, metavar="FORMAT", help="the format to write: fluid or onnx")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="for fluid a new or empty folder, and for onnx a file"
    )


def _convert(options: argparse.Namespace) -> None:
    from headrace.conversion import convert  # which imports NumPy

    output = as_path(options.output)
    notes = convert(list(map(as_path, options.sources)), options.to, output)
    line = f"wrote {options.output}: an {'ONNX' if options.to == 'onnx' else 'inference'} model"
    if options.to == "fluid" and (output / "net.py").exists():
        line += ", and net.py for fine-tuning"
    report(options, {"output": options.output, "format": options.to}, [line], notes)
