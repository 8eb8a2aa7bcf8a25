"""`headrace convert`: a model of one framework, for another."""

import argparse

from headrace.cli import flags
from headrace.cli.commands import new_command, working
from headrace.cli.parsing import AddParser
from headrace.cli.printing import report
from headrace.files import as_path


def add_command(add_parser: AddParser) -> None:
    parser = new_command(
        add_parser,
        "convert",
        _convert,
        "write a Fluid, Caffe or ONNX model as Fluid or ONNX",
        "convert model -o model.onnx",
        "convert deploy.prototxt weights.caffemodel --to fluid -o model",
        description="Write a trained model in another format. A Caffe net that becomes a Fluid model also gets\n"
        "net.py, which rebuilds it for fine-tuning.",
    )
    flags.add_quiet(parser)
    flags.add_model(parser)
    parser.add_argument("--to", metavar="FORMAT", help="fluid or onnx (default: onnx if OUT ends in .onnx, else fluid)")
    flags.add_output(parser, "OUT", "for fluid a new or empty folder, and for onnx a file", required=True)


def _convert(options: argparse.Namespace) -> None:
    from headrace.conversion import convert  # which imports NumPy

    output = as_path(options.output)
    if options.to is None:
        options.to = "onnx" if output.suffix.lower() == ".onnx" else "fluid"
    with working("converting"):
        notes = convert(list(map(as_path, options.model)), options.to, output)
    line = f"wrote {options.output}: an {'ONNX' if options.to == 'onnx' else 'inference'} model"
    if options.to == "fluid" and (output / "net.py").exists():
        line += ", and net.py for fine-tuning"
    report(options, {"output": options.output, "format": options.to}, [line], notes)
