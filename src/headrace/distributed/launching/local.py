"""Launching a job, or this machine's share of one."""

import os
import secrets
import sys
from collections.abc import Sequence

from headrace.distributed import settings
from headrace.distributed.launching import mpich, open_mpi
from headrace.distributed.launching.layout import LOOPBACK, Layout, Member, loopback_hosts, without_place
from headrace.distributed.launching.managed import without_manager
from headrace.distributed.launching.ports import Ports
from headrace.distributed.launching.supervisor import Ending, Logs, Supervisor
from headrace.distributed.launching.threads import thread_variables
from headrace.distributed.mpi import ONE_MACHINE, speaks_pmi
from headrace.errors import ProgramError
from headrace.runtime.cores import usable_cores

_DEFAULTS = {"UCX_DEBUG_SIGNO": "0"}
"""MPI's transport would take SIGHUP for a request to log more."""


def script_command(script: str, arguments: Sequence[str]) -> list[str]:
    if not os.path.exists(script):
        raise ProgramError(f"cannot open {script!r}: No such file or directory")
    return [sys.executable, "-m", "headrace", "run", script, *arguments]


def module_command(module: str, arguments: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", "headrace", "run", "-m", module, *arguments]


def new_token() -> str:
    return secrets.token_urlsafe(32)


def launch_on_loopback(command: Sequence[str], servers: int, trainers: int, logs: Logs | None) -> Ending:
    """A ring if there are no servers."""
    with Ports() as ports:
        server_endpoints = ports.reserve(loopback_hosts(servers)) if servers else []
        layout = Layout(ports.reserve_several(LOOPBACK, trainers), server_endpoints)
        return launch(command, layout, layout.members(), logs)


def launch(command: Sequence[str], layout: Layout, members: Sequence[Member], logs: Logs | None) -> Ending:
    """Run those of the layout's processes that belong here."""
    settings.patience()  # one error for a bad value, and not one from each process
    is_whole = len(members) == len(layout.servers) + len(layout.trainers)
    environment = without_manager(without_place(os.environ))
    # Trainers and servers mostly take turns, so each kind has all the cores.
    servers = sum(member.is_server for member in members)
    defaults = _DEFAULTS | thread_variables(usable_cores() // max(servers, len(members) - servers))
    if is_whole:
        defaults |= ONE_MACHINE | {"HEADRACE_TOKEN": new_token()}
    environment |= {name: value for name, value in defaults.items() if not environment.get(name, "").strip()}
    manager = None if layout.servers or not is_whole else open_mpi if _has_open_mpi() else mpich
    with Supervisor(command, logs) as supervisor:
        if manager is not None:
            manager.start_ranks(supervisor, members, environment)
        else:
            for member in members:
                supervisor.start(member, environment)
        supervisor.watch()
    return supervisor.ending()


def _has_open_mpi() -> bool:
    try:
        return not speaks_pmi()
    except (ImportError, RuntimeError):  # a script that needs MPI will say that there is none
        return False
