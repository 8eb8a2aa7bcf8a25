"""The `headrace` command."""

import argparse
import sys

from headrace import __version__
from headrace.cli import (
    caffe,
    check,
    convert,
    devices,
    evaluate,
    export,
    job_options,
    launch,
    predict,
    quantize,
    run,
    serve,
    show,
    submit,
    train,
)


def main() -> None:
    options = parsed(sys.argv[1:])
    options.command(options)


def parsed(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="headrace",
        description="A compiled deep-learning framework that runs Fluid, Caffe and Theano programs unchanged.",
        epilog="example:\n  headrace run train.py --epochs 5",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"headrace {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", prog="headrace", required=True)
    run.add_command(commands.add_parser)
    launch.add_command(commands.add_parser)
    submit.add_command(commands.add_parser)
    check.add_command(commands.add_parser)
    devices.add_command(commands.add_parser)
    caffe.add_command(commands.add_parser)
    train.add_command(commands.add_parser)
    evaluate.add_command(commands.add_parser)
    predict.add_command(commands.add_parser)
    convert.add_command(commands.add_parser)
    quantize.add_command(commands.add_parser)
    export.add_command(commands.add_parser)
    serve.add_command(commands.add_parser)
    show.add_command(commands.add_parser)

    splitters = {"caffe": caffe, "launch": job_options, "submit": job_options, "train": train}
    ours, others = splitters.get("".join(words[:1]), run).split_arguments(words)
    return parser.parse_args(ours, argparse.Namespace(arguments=others))
