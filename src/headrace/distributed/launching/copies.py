"""Launchers of which mpiexec, srun or a cluster has started one copy for each process of the job. Each runs one."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import Any, Protocol

from headrace.distributed import settings
from headrace.distributed.endpoints import is_loopback, split_endpoint
from headrace.distributed.launching.layout import LOOPBACK, Layout, Member, loopback_hosts, without_place
from headrace.distributed.launching.local import new_token
from headrace.distributed.launching.managed import Managed, without_manager
from headrace.distributed.launching.ports import Ports
from headrace.distributed.launching.supervisor import Ending, Logs, Supervisor
from headrace.errors import PeerError, ProgramError

_ROUND_SECONDS = 0.25


class Copies(Protocol):
    """All of them, as one sees them."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def gather_json(self, gift: Any, /) -> list[Any]: ...


def launch_rank(command: Sequence[str], managed: Managed, logs: Logs | None) -> Ending:
    """The child takes this copy's place in the manager's MPI job."""
    managed.export_machine()
    descriptor = os.environ.get("PMI_FD", "")
    with Supervisor(command, logs) as supervisor:
        supervisor.start(managed.member(), without_place(os.environ), [int(descriptor)] if descriptor else [])
        supervisor.watch()
    return supervisor.ending()


def join_by_mpi(managed: Managed, servers: int) -> Copies:
    """The copies form a ring of their own, which uses up their places in the manager's MPI job."""
    from headrace.distributed.mpi import speaks_pmi, start_world
    from headrace.distributed.ring import MpiRing  # which brings NumPy

    if not servers and not speaks_pmi():
        hint = "start one launcher only, or use `headrace submit --to slurm`, which restarts srun itself"
        raise ProgramError(f"under mpiexec or srun, --max-restarts cannot restart Open MPI's ranks\nhint: {hint}")
    managed.export_machine()
    start_world(managed.rank, managed.size, managed.endpoints())
    return MpiRing()


def launch_role(
    command: Sequence[str], ring: Copies, servers: int, logs: Logs | None, can_meet_again: bool = False
) -> Ending:
    """The copies agree on addresses, and then tell each other how they fare. None returns before the job is over.

    Only if they `can_meet_again` is the loss of a copy something that a restart may mend.
    """
    with Ports() as ports:
        members = _agree_on_members(ring, servers, ports)
        token = ring.gather_json("" if settings.token() else new_token())[0]
        environment = {"HEADRACE_TOKEN": token} | without_manager(without_place(os.environ))
        supervisor = Supervisor(command, logs)
        news = _News(ring, members, supervisor, can_meet_again)
        with supervisor:
            supervisor.start(members[ring.rank], environment)
            news.start()
            supervisor.watch()
        own = supervisor.ending()
        return own if own.signal_number else news.finish(own)


def _agree_on_members(ring: Copies, servers: int, ports: Ports) -> list[Member]:
    """By the rank of the copy that runs each. The machines take turns to have a server."""
    machines = ring.gather_json(os.environ.get("HEADRACE_HOST") or socket.gethostname())
    turns = [machines[:rank].count(machine) for rank, machine in enumerate(machines)]
    serving = sorted(sorted(range(ring.size), key=turns.__getitem__)[:servers])
    training = [rank for rank in range(ring.size) if rank not in serving]
    if len(set(machines)) > 1:
        host = _reachable_address(machines[ring.rank])
    else:
        host = dict(zip(serving, loopback_hosts(servers))).get(ring.rank, LOOPBACK)
    # The other servers, or ranks, try for the first one's port: the only one that the older variables can give.
    own = ports.reserve([host]) if ring.rank == 0 else []
    _, port = split_endpoint(ring.gather_json(own)[0][0])
    endpoints = ring.gather_json((own or ports.reserve([host], port if ring.rank in (serving or training) else 0))[0])
    layout = Layout([endpoints[rank] for rank in training], [endpoints[rank] for rank in serving])
    members = {rank: layout.server(index) for index, rank in enumerate(serving)}
    for index, rank in enumerate(training):
        members[rank] = layout.trainer(index, sum(machines[other] == machines[rank] for other in training[:index]))
    return [members[rank] for rank in range(ring.size)]


def _reachable_address(machine: str) -> str:
    if is_loopback(machine) and not os.environ.get("HEADRACE_HOST"):
        hint = "set HEADRACE_HOST on each machine to the address by which the others reach it"
        raise ProgramError(f"this machine's name, {machine}, stands for a loopback address\nhint: {hint}")
    return str(min(socket.getaddrinfo(machine, None), key=lambda found: found[0] != socket.AF_INET)[4][0])


class _News(threading.Thread):
    """srun lets the other tasks go on when one fails, and no manager ends servers that outlive their trainers."""

    def __init__(self, ring: Copies, members: Sequence[Member], supervisor: Supervisor, can_meet_again: bool) -> None:
        super().__init__(name="headrace-news", daemon=True)
        self._ring, self._members, self._supervisor = ring, members, supervisor
        self._can_meet_again = can_meet_again
        self._own: tuple[int, str] | None = None
        self._job = Ending(0)

    def run(self) -> None:
        try:
            while not self._is_over(self._ring.gather_json(self._own)):
                time.sleep(_ROUND_SECONDS)
        except PeerError as error:
            reason = f"lost touch with the other launchers: {error}"
            self._job = Ending(1, reason if self._can_meet_again else "")
            self._supervisor.fail(reason)

    def finish(self, own: Ending) -> Ending:
        """Wait for the end of the whole job, on which all the copies agree."""
        self._own = own.status, own.cause
        self.join()
        return self._job

    def _is_over(self, reports: Sequence[tuple[int, str] | None]) -> bool:
        for member, report in zip(self._members, reports):
            if report and report[0]:
                self._job = Ending(*report)
                self._supervisor.fail(f"{member.name} failed", self._job.status)
                return True
        if all(member.is_server or report for member, report in zip(self._members, reports)):
            self._supervisor.note_trainers_finished()
        return None not in reports
