"""What a process that mpiexec or srun has started needs in its environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from headrace.distributed.endpoints import join_endpoint
from headrace.distributed.job import current_job
from headrace.distributed.launching import slurm
from headrace.distributed.launching.layout import LOOPBACK, Layout, Member
from headrace.distributed.launching.threads import managed_share, thread_variables
from headrace.distributed.mpi import ONE_MACHINE, has_manager

_FIRST_PORT = 6170
_LOCAL_RANKS = (("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"), ("MPI_LOCALRANKID", "MPI_LOCALNRANKS"))
_PREFIXES = ("PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_", "OMPI_COMM_WORLD_", "MPI_LOCAL", "MPI_APPNUM")
_SLURM_NAMES = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")


@dataclass(frozen=True)
class Managed:
    rank: int
    size: int

    def local_rank(self) -> tuple[int, int]:
        """Among the ranks on this machine, and their number. Under an unknown manager it is taken to be alone."""
        for names in _LOCAL_RANKS:
            rank, size = (os.environ.get(name, "") for name in names)
            if rank.isdecimal() and size.isdecimal():
                return int(rank), int(size)
        if "MPI_APPNUM" in os.environ:  # MPICH's gforker, which knows only one machine
            return self.rank, self.size
        if hosts := slurm.step_hosts(self.rank, self.size):
            return hosts[: self.rank].count(hosts[self.rank]), hosts.count(hosts[self.rank])
        return 0, 1

    def endpoints(self) -> list[str]:
        """Where the manager introduces the ranks to each other, these are only names, and nothing listens on them."""
        hosts = slurm.step_hosts(self.rank, self.size)
        if has_manager() and not hosts:
            return [join_endpoint(LOOPBACK, _FIRST_PORT + rank) for rank in range(self.size)]
        return slurm.step_endpoints(hosts)

    def member(self) -> Member:
        return Layout(self.endpoints()).trainer(self.rank, self.local_rank()[0])

    def export_machine(self) -> None:
        """Take a share of the cores, and keep MPI off the network if the job needs none."""
        _, local_ranks = self.local_rank()
        if local_ranks > 1:
            _export(thread_variables(managed_share(local_ranks)))
        if local_ranks == self.size:
            _export(ONE_MACHINE)

    def export_place(self) -> None:
        """Unless something has given this process its place already."""
        if os.environ.get("PADDLE_TRAINER_ID") or (job := current_job()).is_server or job.trainers != self.size:
            return
        layout = Layout(
            job.trainer_endpoints if len(job.trainer_endpoints) == self.size else self.endpoints(), job.servers
        )
        _export(layout.trainer(self.rank, self.local_rank()[0]).variables)


def without_manager(environment: Mapping[str, str]) -> dict[str, str]:
    """For a process that must not take itself for one of the manager's ranks."""
    return {
        name: value
        for name, value in environment.items()
        if name not in _SLURM_NAMES and not name.startswith(_PREFIXES)
    }


def _export(defaults: Mapping[str, str]) -> None:
    os.environ.update({name: value for name, value in defaults.items() if not os.environ.get(name)})
