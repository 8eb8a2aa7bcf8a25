"""`headrace submit`: the job that `headrace launch` would run, on Kubernetes or Slurm."""

import argparse
import os
import posixpath
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.cli import flags
from headrace.cli.commands import ending_plainly, new_command
from headrace.cli.job_options import add_job_options, checkpoint_place, require_package, servers_and_trainers
from headrace.cli.parsing import AddParser, between
from headrace.cli.printing import report
from headrace.distributed.intervals import parse_seconds
from headrace.distributed.settings import checkpoint_dir
from headrace.errors import ProgramError

if TYPE_CHECKING:
    from headrace.distributed.clusters.request import Request

_ONLY_KUBERNETES = ("image", "namespace", "workdir", "volume", "secret")
_LONGEST_NAME = 52
"""A pod's host name adds its index, and may have 63 characters."""
_MEBIBYTES = {"M": 1, "G": 2**10, "T": 2**20}
_SET_BY_THE_JOB = ("TOKEN", "RESTARTS", "ATTEMPT", "MEETING", "NAMESPACE", "HOST", "CHECKPOINT_DIR")


def add_command(add_parser: AddParser) -> None:
    parser = new_command(
        add_parser,
        "submit",
        _submit,
        "train on Kubernetes or Slurm",
        "submit --to slurm --nproc 8 --cpus 4 --time 12h --max-restarts 3 --dry-run train.py --epochs 5",
        "submit --to kubernetes --image example.com/ranker:1 --volume saved:/saved \\\n"
        "      --servers 2 --trainers 4 --memory 16G --max-restarts 3 train.py",
        usage="%(prog)s [-h] --to CLUSTER (--nproc N | --servers S --trainers T) [OPTIONS]"
        " (SCRIPT | -m MODULE) [ARGS ...]",
        description="Write a job for a cluster, and hand it to kubectl or sbatch.",
    )
    add, count = parser.add_argument, between(1)
    add("--to", required=True, choices=("kubernetes", "k8s", "slurm"), help="the kind of cluster")
    add_job_options(parser)
    add("--name", type=_name, help="the job's name (the program's, with a random ending)")
    add("--queue", help="Kueue's local queue, or Slurm's partition")
    add("--cpus", type=count, default=1, metavar="N", help="the cores of each process (1)")
    add("--memory", type=_mebibytes, metavar="SIZE", help="the memory of each process, such as 512M or 16G")
    add("--gpus", type=count, metavar="N", help="the GPUs of each process")
    add("--time", type=_duration, help="the longest that the job may run, such as 90m, 12h or 3d")
    add("--env", type=_variable, action="append", default=[], metavar="NAME=VALUE", help="a variable; may be repeated")
    add("--dry-run", action="store_true", help="print the job, and do not submit it")
    flags.add_output(parser, "FILE", "write the job there; with --dry-run, only there")
    add = parser.add_argument_group("only for Kubernetes").add_argument
    add("--image", help="the container image, which has headrace")
    add("--namespace", help="where the job goes (kubectl's current one)")
    add("--workdir", metavar="FOLDER", help="the working folder in each pod (the image's)")
    add("--volume", type=_volume, action="append", metavar="CLAIM:FOLDER", help="mount a PersistentVolumeClaim")
    add("--secret", action="append", metavar="NAME", help="take variables from a Secret that exists")


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", text) or len(text) > _LONGEST_NAME:
        rule = f"at most {_LONGEST_NAME} lower-case letters, digits and inner hyphens, starting with a letter"
        raise argparse.ArgumentTypeError(f"must be {rule}, not {text!r}")
    return text


def _mebibytes(text: str) -> int:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,8})([MGT])i?B?", text)):
        raise argparse.ArgumentTypeError(f"must be a whole number with M, G or T, not {text!r}")
    return int(found[1]) * _MEBIBYTES[found[2]]


def _duration(text: str) -> float:
    if not (seconds := parse_seconds(text)):
        raise argparse.ArgumentTypeError(f"must be a time such as 90m, 12h or 3d, not {text!r}")
    return seconds


def _variable(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", text, re.ASCII | re.DOTALL)):
        raise argparse.ArgumentTypeError("must be NAME=VALUE, with a name in letters, digits and underscores")
    if found[1] in ("JOB_COMPLETION_INDEX", *(f"HEADRACE_{each}" for each in _SET_BY_THE_JOB)):
        raise argparse.ArgumentTypeError(f"cannot set {found[1]}, which the job sets itself")
    return found[1], found[2]


def _volume(text: str) -> tuple[str, str]:
    claim, _, folder = text.partition(":")
    if not posixpath.isabs(folder) or ":" in folder:
        raise argparse.ArgumentTypeError(f"must be a claim and an absolute path, as in saved:/saved, not {text!r}")
    return claim, posixpath.normpath(folder)


@ending_plainly(signed=True)
def _submit(options: argparse.Namespace) -> None:
    # Here, so that the other commands start without them.
    from headrace.distributed.clusters.kubernetes import Kubernetes
    from headrace.distributed.clusters.slurm import Slurm
    from headrace.files import atomic_write

    request = _request(options)
    cluster: Kubernetes | Slurm
    if options.to == "slurm":
        if given := [name for name in _ONLY_KUBERNETES if getattr(options, name) is not None]:
            raise ProgramError(f"--{given[0]} is for Kubernetes, and does not apply to Slurm")
        if options.script is not None and not os.path.exists(options.script):
            raise ProgramError(f"cannot open {options.script!r}: No such file or directory")
        if options.module is not None:
            require_package(options.module)
        cluster = Slurm(request)
    else:
        volumes, secrets = options.volume or [], options.secret or []
        cluster = Kubernetes(request, options.image, options.namespace, options.workdir, volumes, secrets)
    text = cluster.text()
    if options.output is not None:
        try:
            with atomic_write(Path(options.output), 0o600) as file:  # a manifest holds its Secret
                file.write(text.encode())
        except OSError as error:
            raise ProgramError(f"cannot write {options.output}: {error.strerror}") from None
    result = {"name": request.name, "output": options.output}
    if not options.dry_run:
        follow, cancel = cluster.submit(text)
        lines = [f"submitted {request.name}", f"follow it: {follow}", f"cancel it: {cancel}"]
        report(options, result | {"follow": follow, "cancel": cancel}, lines)
    elif options.json:
        report(options, result | {"job": text}, [])
    elif options.output is None:
        sys.stdout.buffer.write(text.encode())


def _request(options: argparse.Namespace) -> "Request":
    from headrace.distributed.clusters.request import Request

    servers, trainers = servers_and_trainers(options)
    passed_on = {
        "servers": servers,
        "trainers" if servers else "nproc": trainers,
        "timeout": options.timeout,
        "log-dir": options.log_dir,
        "checkpoint-every": options.checkpoint_every,
    }
    program = [options.script] if options.module is None else ["-m", options.module]
    folder = options.checkpoint_dir or (checkpoint_dir() if options.to == "slurm" else "")  # which inherits variables
    return Request(
        name=options.name or _new_name(options.module or Path(options.script or "").stem),
        processes=servers + trainers,
        launch_words=[*(f"--{key}={value}" for key, value in passed_on.items() if value), *program, *options.arguments],
        max_restarts=options.max_restarts,
        checkpoint_dir=checkpoint_place(folder) if folder else None,
        wants_checkpoints=bool(options.max_restarts or options.checkpoint_every),
        environment=dict(options.env) | flags.variables(options),
        queue=options.queue,
        seconds=options.time,
        cpus=options.cpus,
        mebibytes=options.memory,
        gpus=options.gpus,
    )


def _new_name(program: str) -> str:
    """Not the program's alone, or a new job would go on from an old one's checkpoints."""
    stem = "-".join(re.findall(r"[a-z][a-z0-9]*", program.lower()))[: _LONGEST_NAME - 7].rstrip("-")
    return f"{stem or 'job'}-{os.urandom(3).hex()}"
