"""`headrace launch`: `headrace run` in each process of a ring, or of a job with parameter servers."""

import argparse
import importlib.util
import math
import os
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path

from headrace.distributed.exits import note_exit_status
from headrace.distributed.job import managed_rank
from headrace.errors import PeerError, ProgramError
from headrace.legacy.aliases import real_name

_EXAMPLES = """\
Everything after SCRIPT or MODULE goes to the program.

examples:
  headrace launch --nproc 4 train.py --epochs 5
  headrace launch --servers 2 --trainers 4 train.py
  headrace launch --nproc 2 -m headrace caffe train -solver solver.prototxt
  mpiexec -n 6 headrace launch --servers 2 --trainers 4 train.py"""


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "launch",
        help="train in several processes",
        usage="%(prog)s [-h] (--nproc N | --servers S --trainers T) [OPTIONS] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Run a program as the ranks of a ring, or as parameter servers and their trainers.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    counts = parser.add_mutually_exclusive_group(required=True)
    counts.add_argument(
        "--nproc", type=_count, metavar="N", help="the ranks of a ring or, with --servers, the trainers"
    )
    counts.add_argument("--trainers", type=_count, metavar="T", help="the trainers, with --servers")
    parser.add_argument("--servers", type=_count, default=0, metavar="S", help="the parameter servers")
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="how long a process may be silent (180)")
    parser.add_argument("--log-dir", type=Path, metavar="FOLDER", help="write each process's output to a file there")
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("script", nargs="?", metavar="SCRIPT", help="the file to run")
    program.add_argument("-m", dest="module", metavar="MODULE", help="run a module, as `python -m` does")
    parser.set_defaults(command=_command)


def split_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    """Cut a command line after the script or module. Every long option takes a value."""
    end = 1
    while end < len(words) and words[end].startswith("--"):
        end += 1 if "=" in words[end] or words[end] == "--" else 2
    end += 2 if words[end : end + 1] == ["-m"] else 1
    return words[:end], words[end:]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not {text!r}")
    return int(text)


def _seconds(text: str) -> str:
    try:
        if 0 < float(text) < math.inf:
            return text
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a positive number, not {text!r}")


def _command(options: argparse.Namespace) -> None:
    try:
        status = _launch(options)
    except (ProgramError, PeerError, ModuleNotFoundError, OSError) as error:
        note_exit_status(1)  # for the other copies, if there are any
        raise SystemExit(f"headrace: {str(error).removeprefix('<unknown>: ')}") from None
    raise SystemExit(status)


def _launch(options: argparse.Namespace) -> int:
    # Here, so that the other commands start without them.
    from headrace.distributed.launching import copies, local
    from headrace.distributed.launching.managed import Managed
    from headrace.distributed.launching.supervisor import Logs

    servers, trainers = options.servers, options.trainers or options.nproc
    if options.trainers and not servers:
        raise ProgramError("--trainers needs --servers; for a ring, give --nproc")
    if options.module is None:
        command = local.script_command(options.script, options.arguments)
    else:
        _require_package(options.module.partition(".")[0])
        command = local.module_command(options.module, options.arguments)
    if options.timeout is not None:
        os.environ["HEADRACE_TIMEOUT"] = options.timeout
    logs = None if options.log_dir is None else Logs(options.log_dir)
    managed = Managed(*managed_rank() or (0, 1))
    if managed.size == 1:
        return local.launch_on_loopback(command, servers, trainers, logs)
    if managed.size != servers + trainers:
        raise ProgramError(
            f"mpiexec or srun has started {managed.size} launchers for a job of {servers + trainers} processes"
            "\nhint: start one for each process, or just one"
        )
    return (
        copies.launch_role(command, managed, servers, logs) if servers else copies.launch_rank(command, managed, logs)
    )


def _require_package(name: str) -> None:
    """Only the outermost, since looking inside would run its code."""
    if not name or not (real_name(name) or PathFinder.find_spec(name, [os.getcwd()]) or importlib.util.find_spec(name)):
        raise ProgramError(f"there is no module named {name!r}")
