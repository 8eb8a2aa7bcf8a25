"""The `headrace` command."""

import argparse
import os
import sys

from headrace import __version__
from headrace.cli import (
    caffe,
    check,
    convert,
    devices,
    evaluate,
    export,
    launch,
    predict,
    quantize,
    run,
    serve,
    show,
    submit,
    train,
)
from headrace.cli.parsing import Parser, suggestion

_IN_ORDER = run, check, caffe, launch, submit, devices, train, evaluate, predict, serve, convert, quantize, export, show


def main() -> None:
    options = parsed(sys.argv[1:])
    options.command(options)


def parsers() -> tuple[Parser, dict[str, Parser]]:
    """That of `headrace` itself, and each command's."""
    parser = Parser(
        prog="headrace",
        description="A compiled deep-learning framework that runs Fluid, Caffe and Theano programs unchanged.",
        examples=["run train.py --epochs 5", "serve model", "convert --help"],
    )
    parser.add_argument("--version", action="version", version=f"headrace {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", prog="headrace", required=True)
    for module in _IN_ORDER:
        module.add_command(commands.add_parser)
    return parser, dict(commands.choices)


def parsed(words: list[str]) -> argparse.Namespace:
    parser, commands = parsers()
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if not words:
        parser.exit(2, parser.format_help())
    name = words[0]
    if name.startswith("-"):
        return parser.parse_args(words, argparse.Namespace(arguments=[]))
    if name not in commands:
        as_script = f"\nhint: to run that file, write `headrace run {name}`" * os.path.isfile(name)
        hint = as_script or suggestion(name, commands) or "\nhint: `headrace --help` lists them"
        parser.error(f"there is no command {name!r}{hint}")
    ours, others = caffe.split_arguments(words) if name == "caffe" else commands[name].split(words)
    return commands[name].parse_args(ours[1:], argparse.Namespace(arguments=others))
