"""The arguments that several commands take, each with one name and one meaning."""

import argparse
import os

from headrace.backends import DEVICE_NAMES
from headrace.cli.parsing import Parser, between

_MOST_THREADS = 1024
_SETTINGS = ("threads", "device", "half", "tf32", "quiet")
_READING = {
    "encoding": "of text files that have no byte-order mark; by default the run's",
    "columns": "which columns of a table to read; by default the run's",
}


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each result")


def add_quiet(parser: Parser) -> None:
    parser.add_shared("-q", "--quiet", action="store_true", help="show no progress: only results and problems")


def add_model(parser: Parser, other_kinds: str = "") -> None:
    about = f"a Fluid, Caffe or ONNX model's folder or file, and then any file of weights{other_kinds}"
    parser.add_argument("model", nargs="+", metavar="MODEL", help=about)


def add_output(parser: Parser, metavar: str, about: str, required: bool = False) -> None:
    parser.add_argument("-o", "--output", required=required, metavar=metavar, help=about)


def add_threads(parser: Parser, default: str = "one for each core") -> None:
    about = f"how many threads work on a step (default: {default})"
    parser.add_shared("--threads", type=between(1, _MOST_THREADS), metavar="N", help=about)


def add_machine(parser: Parser, default_threads: str = "one for each core") -> None:
    add_quiet(parser)
    parser.add_shared("--device", help=f"{DEVICE_NAMES}, or auto to time each step on all")
    parser.add_shared("--half", action="store_true", help="mixed precision: bfloat16 on CUDA, float16 on OpenCL")
    parser.add_shared("--tf32", action="store_true", help="on CUDA, let large products round their factors to TF32")
    add_threads(parser, default_threads)


def variables(options: argparse.Namespace) -> dict[str, str]:
    given = {name: value for name in _SETTINGS if (value := vars(options).get(name)) not in (None, False)}
    return {f"HEADRACE_{name.upper()}": "1" if value is True else str(value) for name, value in given.items()}


def use_quiet(options: argparse.Namespace) -> None:
    if vars(options).get("quiet"):
        os.environ["HEADRACE_QUIET"] = "1"


def use_settings(options: argparse.Namespace) -> None:
    """For this process and those that it starts. A device that is not here is an error now, before any work."""
    os.environ.update(given := variables(options))
    if given.keys() - {"HEADRACE_THREADS", "HEADRACE_QUIET"}:
        from headrace.execution.devices import usual_device  # which imports NumPy

        usual_device()


def add_reading(parser: Parser) -> None:
    for name, text in _READING.items():
        parser.add_argument(f"--{name}", help=text)


def reading(options: argparse.Namespace) -> dict[str, str]:
    return {name: value for name in _READING if (value := getattr(options, name)) is not None}
