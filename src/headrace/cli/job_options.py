"""The options that `headrace launch` and `headrace submit` share."""

import argparse
import importlib.util
import math
import os
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from headrace.cli import flags
from headrace.cli.parsing import Parser, between
from headrace.distributed.intervals import parse_interval
from headrace.errors import ProgramError
from headrace.legacy.aliases import real_name

_LOST_WITH_THE_JOB = ("memory", "local")


def add_job_options(parser: Parser) -> None:
    add, count, whole = parser.add_argument, between(1), between(0)
    counts = parser.add_mutually_exclusive_group(required=True)
    counts.add_argument("--nproc", type=count, metavar="N", help="the ranks of a ring or, with --servers, the trainers")
    counts.add_argument("--trainers", type=count, metavar="T", help="the trainers, with --servers")
    add("--servers", type=count, default=0, metavar="S", help="the parameter servers")
    add("--timeout", type=_seconds, metavar="SECONDS", help="how long a process may be silent (180)")
    add("--log-dir", type=Path, metavar="FOLDER", help="write each process's output to a file there")
    add("--max-restarts", type=whole, default=0, metavar="N", help="start the whole job again after a failure (0)")
    add("--checkpoint-dir", type=_place, metavar="FOLDER_OR_URL", help="save the training state there, and resume")
    add("--checkpoint-every", type=_interval, metavar="INTERVAL", help="steps, or a time such as 30s or 2h (10m)")
    flags.add_machine(parser, "each process's share of the cores")
    parser.add_program("the file to run")


def servers_and_trainers(options: argparse.Namespace) -> tuple[int, int]:
    if options.trainers and not options.servers:
        raise ProgramError("--trainers needs --servers; for a ring, give --nproc")
    return options.servers, options.trainers or options.nproc


def checkpoint_place(text: str) -> str:
    """A URL or a local path, if checkpoints can last there. No error repeats a URL that may hold a password."""
    from headrace.files import as_path, is_url  # here, so that the other commands start without them

    if not is_url(text):
        if "://" in (path := text.removeprefix("file://")) or not path:
            raise ProgramError("checkpoints need a folder, or a URL of one protocol, as in s3://bucket/saved")
        return os.path.expanduser(path)
    if (protocol := text.partition(":")[0].lower()) in _LOST_WITH_THE_JOB:
        raise ProgramError(f"cannot keep checkpoints at {protocol}://, which other processes and machines do not see")
    try:
        with suppress(ImportError):  # the job may run where the protocol's library is installed
            as_path(text)
    except ProgramError as error:
        raise ProgramError(f"cannot keep checkpoints there: {str(error).partition(': ')[2]}") from None
    return text


def require_package(module: str) -> None:
    """Only the outermost, since looking inside would run its code."""
    name = module.partition(".")[0]
    if not name or not (real_name(name) or PathFinder.find_spec(name, [os.getcwd()]) or importlib.util.find_spec(name)):
        raise ProgramError(f"there is no module named {name!r}")


def _seconds(text: str) -> str:
    try:
        if 0 < float(text) < math.inf:
            return text
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a positive number, not {text!r}")


def _place(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("must name a folder or a URL")
    return text


def _interval(text: str) -> str:
    try:
        parse_interval(text, "it")
    except ProgramError as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("it ")) from None
    return text
