"""`headrace caffe`: Caffe's own programs, with their flags and their logs."""

import argparse
import os
import sys
from typing import NoReturn

from headrace.cli.caffe.flags import AddParser, without_switch_values
from headrace.distributed.exits import note_exit_status
from headrace.legacy import activation, python_layers, versions
from headrace.legacy.evidence import Module


def add_command(add_parser: AddParser) -> None:
    """Its arguments are parsed apart, since gflags lets them come before the tool's name."""
    parser = add_parser("caffe", help="train, test and time Caffe nets, and make their databases", add_help=False)
    parser.set_defaults(command=_run)


def split_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    return words[:1], words[1:]


def _parsed(words: list[str]) -> argparse.Namespace:
    # Imported here, so that the other commands start no later.
    from headrace.cli.caffe import databases, examples, features, linking, nets, retired, upgrades

    parser = argparse.ArgumentParser(
        prog="headrace caffe",
        description="Caffe's programs. A flag may be written -name x or --name=x.",
        epilog="example:\n  headrace caffe train -solver solver.prototxt",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    tools = parser.add_subparsers(title="tools", metavar="TOOL", required=True)
    for module in (nets, databases, examples, features, upgrades, retired, linking):
        module.add_commands(tools.add_parser)
    at = next((at for at, word in enumerate(words) if word in tools.choices), None)
    if at is None:
        return parser.parse_args(words)
    tool = tools.choices[words[at]]
    if refusal := tool.get_default("refusal"):  # whatever its arguments
        raise SystemExit(refusal)
    return tool.parse_intermixed_args(without_switch_values(tool, words[:at] + words[at + 1 :]))


def _run(given: argparse.Namespace) -> None:
    options = _parsed(given.arguments)
    if "minloglevel" not in options:  # `link` is not Caffe's, and keeps no log
        options.tool(options)
        return
    activation.activate(old_habits=True)  # for Python layers
    sys.path.append(os.getcwd())
    _decide_on_python(options)
    from headrace.caffe import logs
    from headrace.caffe.parallel.places import is_root

    logs.init_log(options.minloglevel)
    try:
        logs.keep_quiet(options.is_parallel and not is_root())
        if folder := options.log_dir or os.environ.get("GLOG_log_dir"):  # noqa: SIM112
            logs.log_to_folder(folder)
        with logs.logging_warnings():
            options.tool(options)
    except Exception as error:
        logs.logger.critical("%s", error, exc_info=True)
        _fail(1)
    except KeyboardInterrupt:
        _fail(130)


def _decide_on_python(options: argparse.Namespace) -> None:
    """From all the Python layers at once, as if a script imported them: the first may well suit either version."""
    files = filter(None, map(vars(options).get, ("solver", "model")))
    if names := python_layers.in_files(files):
        versions.decide([Module(f"import {', '.join(names)}".encode(), "<Python layers>")])


def _fail(status: int) -> NoReturn:
    note_exit_status(status)  # or the other solvers would go on without this one
    sys.exit(status)
