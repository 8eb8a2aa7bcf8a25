"""`headrace launch`: `headrace run` in each process of a ring, or of a job with parameter servers."""

import argparse
import os
from functools import partial

from headrace.cli import flags
from headrace.cli.commands import EXPECTED_ERRORS, ending_plainly, new_parser
from headrace.cli.job_options import add_job_options, checkpoint_place, require_package, servers_and_trainers
from headrace.cli.parsing import AddParser
from headrace.distributed.exits import note_exit_status
from headrace.distributed.intervals import parse_interval
from headrace.distributed.job import managed_rank
from headrace.distributed.settings import CHECKPOINT_DIR, CHECKPOINT_EVERY, checkpoint_dir
from headrace.errors import ProgramError


def add_command(add_parser: AddParser) -> None:
    parser = new_parser(
        add_parser,
        "launch",
        "train in several processes",
        "launch --nproc 2 train.py --epochs 5",
        "launch --servers 2 --trainers 4 train.py",
        "launch --nproc 4 --max-restarts 3 --checkpoint-dir saved --checkpoint-every 5m train.py",
        "launch --nproc 2 -m headrace caffe train -solver solver.prototxt",
        usage="%(prog)s [-h] (--nproc N | --servers S --trainers T) [OPTIONS] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Run a program as the ranks of a ring, or as parameter servers and their trainers.\n"
        "For several machines, let mpiexec or srun start one launcher for each process.",
    )
    add_job_options(parser)
    parser.set_defaults(command=_command)


def _command(options: argparse.Namespace) -> None:
    with ending_plainly(signed=True):
        try:
            raise SystemExit(_launch(options))
        except EXPECTED_ERRORS:
            note_exit_status(1)  # for the other copies, if there are any
            raise


def _launch(options: argparse.Namespace) -> int:
    # Here, so that the other commands start without them.
    from headrace.distributed.launching import copies, local, restarts
    from headrace.distributed.launching.managed import Managed
    from headrace.distributed.launching.supervisor import Logs

    servers, trainers = servers_and_trainers(options)
    if options.module is None:
        command = local.script_command(options.script, options.arguments)
    else:
        require_package(options.module)
        command = local.module_command(options.module, options.arguments)
    flags.use_settings(options)
    has_folder = _export_settings(options)
    logs = None if options.log_dir is None else Logs(options.log_dir)
    managed = Managed(*managed_rank() or (0, 1))
    if meeting := os.environ.pop("HEADRACE_MEETING", ""):
        from headrace.distributed.launching.pods import launch_pod  # which brings NumPy and gRPC

        attempt = partial(launch_pod, command, meeting, servers, servers + trainers)
    elif managed.size == 1:
        attempt = partial(local.launch_on_loopback, command, servers, trainers)
    elif managed.size != servers + trainers:
        raise ProgramError(
            f"mpiexec or srun has started {managed.size} launchers for a job of {servers + trainers} processes"
            "\nhint: start one for each process, or just one"
        )
    elif options.max_restarts and not has_folder:
        raise ProgramError("under mpiexec or srun, --max-restarts needs a --checkpoint-dir that every machine reaches")
    elif servers or options.max_restarts:
        attempt = partial(copies.launch_role, command, copies.join_by_mpi(managed, servers), servers)
    else:
        attempt = partial(copies.launch_rank, command, managed)
    job = partial(restarts.with_restarts, partial(attempt, logs), options.max_restarts)
    return (restarts.with_private_checkpoints(job) if options.max_restarts and not has_folder else job()).conclude()


def _export_settings(options: argparse.Namespace) -> bool:
    """Returns whether a folder for checkpoints is named."""
    from headrace.files import is_url

    folder = options.checkpoint_dir or checkpoint_dir()
    if options.checkpoint_every and not folder and not options.max_restarts:
        raise ProgramError("--checkpoint-every needs --checkpoint-dir or --max-restarts")
    if folder and not is_url(folder := checkpoint_place(folder)):
        folder = os.path.abspath(folder)  # a script may change its working folder
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise ProgramError(f"cannot keep checkpoints in {folder}, which is not a folder")
    given = {"HEADRACE_TIMEOUT": options.timeout, CHECKPOINT_DIR: folder, CHECKPOINT_EVERY: options.checkpoint_every}
    os.environ.update({name: value for name, value in given.items() if value})
    if interval := os.environ.get(CHECKPOINT_EVERY, "").strip():
        parse_interval(interval)  # one error for a bad value, and not one from each process
    return bool(folder)
