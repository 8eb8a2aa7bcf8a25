"""Launchers of which mpiexec or srun has started one copy for each process of the job. Each runs just one."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from headrace.distributed import settings
from headrace.distributed.endpoints import is_loopback, split_endpoint
from headrace.distributed.launching.layout import LOOPBACK, Layout, Member, loopback_hosts, without_place
from headrace.distributed.launching.local import new_token
from headrace.distributed.launching.managed import Managed, without_manager
from headrace.distributed.launching.ports import Ports
from headrace.distributed.launching.supervisor import Logs, Supervisor
from headrace.errors import PeerError, ProgramError

if TYPE_CHECKING:
    from headrace.distributed.ring import Ring

_ROUND_SECONDS = 0.25


def launch_rank(command: Sequence[str], managed: Managed, logs: Logs | None) -> int:
    """The child takes this copy's place in the manager's MPI job."""
    managed.export_machine()
    descriptor = os.environ.get("PMI_FD", "")
    with Supervisor(command, logs) as supervisor:
        supervisor.start(managed.member(), without_place(os.environ), [int(descriptor)] if descriptor else [])
        supervisor.watch()
    return supervisor.status


def launch_role(command: Sequence[str], managed: Managed, servers: int, logs: Logs | None) -> int:
    """The copies form a ring of their own, to agree on addresses and then to tell each other how they fare."""
    from headrace.distributed.mpi import start_world
    from headrace.distributed.ring import MpiRing  # which brings NumPy

    managed.export_machine()
    start_world(managed.rank, managed.size, managed.endpoints())
    ring = MpiRing()
    with Ports() as ports:
        members = _agree_on_members(ring, servers, ports)
        token = ring.gather_json("" if settings.token() else new_token())[0]
        environment = {"HEADRACE_TOKEN": token} | without_manager(without_place(os.environ))
        supervisor = Supervisor(command, logs)
        news = _News(ring, members, supervisor)
        with supervisor:
            supervisor.start(members[ring.rank], environment)
            news.start()
            supervisor.watch()
        return news.finish(supervisor.status)


def _agree_on_members(ring: "Ring", servers: int, ports: Ports) -> list[Member]:
    """By the rank of the copy that runs each. The machines take turns to have a server."""
    machines = ring.gather_json(os.environ.get("HEADRACE_HOST") or socket.gethostname())
    turns = [machines[:rank].count(machine) for rank, machine in enumerate(machines)]
    serving = sorted(sorted(range(ring.size), key=turns.__getitem__)[:servers])
    training = [rank for rank in range(ring.size) if rank not in serving]
    if len(set(machines)) > 1:
        host = _reachable_address(machines[ring.rank])
    else:
        host = dict(zip(serving, loopback_hosts(servers))).get(ring.rank, LOOPBACK)
    # The other servers try for the first one's port, which is the only one that the older variables can give.
    own = ports.reserve([host]) if ring.rank == 0 else []
    _, port = split_endpoint(ring.gather_json(own)[0][0])
    endpoints = ring.gather_json((own or ports.reserve([host], port if ring.rank in serving else 0))[0])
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

    def __init__(self, ring: "Ring", members: Sequence[Member], supervisor: Supervisor) -> None:
        super().__init__(name="headrace-news", daemon=True)
        self._ring, self._members, self._supervisor = ring, members, supervisor
        self._own_status: int | None = None
        self._job_status = 0

    def run(self) -> None:
        try:
            while not self._is_over(self._ring.gather_json(self._own_status)):
                time.sleep(_ROUND_SECONDS)
        except PeerError as error:
            self._job_status = 1
            self._supervisor.fail(f"lost touch with the other launchers: {error}")

    def finish(self, status: int) -> int:
        """Wait for the end of the whole job, and return its status."""
        self._own_status = status
        self.join()
        return self._job_status or status

    def _is_over(self, statuses: Sequence[int | None]) -> bool:
        for member, status in zip(self._members, statuses):
            if status:
                self._job_status = status
                self._supervisor.fail(f"{member.name} failed", status)
                return True
        if all(member.is_server or status == 0 for member, status in zip(self._members, statuses)):
            self._supervisor.note_trainers_finished()
        return None not in statuses
