"""Role makers, which tell a process what it is in its job."""

import socket
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from headrace.arguments import require_among
from headrace.distributed.endpoints import endpoint_list, join_endpoint
from headrace.distributed.job import Job, current_job
from headrace.distributed.ring import current_ring, join_ring
from headrace.errors import user_line
from headrace.fluid.missing import missing_names
from headrace.fluid.remote.sessions import session_with
from headrace.runtime.scope import Array

__all__ = [
    *("GeneralRoleMaker", "MPISymetricRoleMaker", "PaddleCloudRoleMaker", "Role", "RoleMakerBase"),
    *("UserDefinedCollectiveRoleMaker", "UserDefinedRoleMaker"),
]

_REDUCTIONS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class Role:
    WORKER, SERVER = 1, 2


class RoleMakerBase:
    """Unlike Fluid, in which most role makers only print a warning, all have a working barrier and reduction."""

    _found: Job | None = None
    _role_is_generated = False

    def _find(self) -> Job:
        return current_job()

    @property
    def _job(self) -> Job:
        if self._found is None:
            self._found = self._find()
        return self._found

    def generate_role(self) -> None:
        _ = self._job
        self._role_is_generated = True

    # A script's own role maker sets these four, as Fluid's do.
    @cached_property
    def _role(self) -> int:
        return Role.SERVER if self._job.is_server else Role.WORKER

    @cached_property
    def _current_id(self) -> int:
        return self._job.index

    @cached_property
    def _worker_endpoints(self) -> list[str]:
        return list(self._job.trainer_endpoints)

    @cached_property
    def _server_endpoints(self) -> list[str]:
        return list(self._job.servers)

    def is_worker(self) -> bool:
        return self._role == Role.WORKER

    def is_server(self) -> bool:
        return self._role == Role.SERVER

    def is_first_worker(self) -> bool:
        return self.is_worker() and self.worker_index() == 0

    def worker_num(self) -> int:
        return self._job.trainers

    def server_num(self) -> int:
        return len(self.get_pserver_endpoints())

    def worker_index(self) -> int:
        """As in Fluid, this and `server_index` both give the process's number among those of its own kind."""
        return self._current_id

    def server_index(self) -> int:
        return self._current_id

    def get_trainer_endpoints(self) -> list[str]:
        return list(self._worker_endpoints)

    def get_pserver_endpoints(self) -> list[str]:
        return list(self._server_endpoints)

    def to_string(self) -> str:
        return str(self._job)

    def all_gather(self, input: ArrayLike) -> list[Any]:
        """From each worker, its number or array of numbers."""
        return [each.tolist() if not isinstance(input, np.ndarray) else each for each in self._gathered(input)]

    def all_reduce_worker(self, input: ArrayLike, output: Any, mode: str = "sum") -> None:
        require_among("mode", mode, _REDUCTIONS)
        if self.is_worker():
            total = _REDUCTIONS[mode].reduce(self._gathered(input))
            output[:] = total if isinstance(output, np.ndarray) else total.tolist()

    def barrier_worker(self) -> None:
        if self.is_worker():
            self._gathered(0)

    def barrier_all(self) -> None:
        """Workers wait for each other, and for the servers to serve."""
        self.barrier_worker()

    # Scripts call these by their private names too, for metrics over all the workers.
    _all_reduce, _worker_gather = all_reduce_worker, all_gather
    _barrier_worker, _barrier_all = barrier_worker, barrier_all
    _worker_num, _server_num = worker_num, server_num

    def _gathered(self, given: ArrayLike) -> list[Array]:
        array, own, count = np.asarray(given), self.worker_index(), self.worker_num()
        if array.dtype.kind not in "biuf" or self.is_server():
            raise user_line().error(f"only numbers can be gathered, and only by workers: got {array.dtype}")
        if servers := self.get_pserver_endpoints():
            gifts = session_with(servers, own, count).gather(None, {"input": array})
            return [np.array(values["input"]) for _, values in gifts.values()]
        parts = join_ring(own, count, self.get_trainer_endpoints()).gather(array[None], "fleet")
        return [np.asarray(part[0]) for part in parts if len(part)]


class PaddleCloudRoleMaker(RoleMakerBase):
    """It reads the variables that launchers set."""

    def __init__(self, is_collective: bool = False) -> None:
        self._is_collective = is_collective

    def _find(self) -> Job:
        job = current_job()
        if self._is_collective and job.servers:
            raise user_line().error("the script trains on a ring, but has servers", "use `headrace launch --nproc N`")
        return job


class GeneralRoleMaker(RoleMakerBase):
    """As PaddleCloudRoleMaker. Its arguments say where Fluid's processes meet, and have no effect."""

    def __init__(self, **kwargs: Any) -> None:
        pass


class UserDefinedRoleMaker(RoleMakerBase):
    def __init__(
        self, current_id: int = 0, role: int = 1, worker_num: int = 0, server_endpoints: Sequence[str] | None = None
    ) -> None:
        servers = endpoint_list(server_endpoints or ())
        if role not in (Role.WORKER, Role.SERVER):
            raise user_line().error(f"role must be Role.WORKER or Role.SERVER, got {role!r}")
        if not servers or worker_num < 1:
            raise user_line().error(f"a job needs servers and workers, got {list(servers)} and {worker_num}")
        if current_id not in range(count := len(servers) if role == Role.SERVER else worker_num):
            raise user_line().error(f"current_id must be a number below {count}, got {current_id!r}")
        self._found = Job(current_id, worker_num, role == Role.SERVER, servers)


class UserDefinedCollectiveRoleMaker(RoleMakerBase):
    def __init__(self, current_id: int = 0, worker_endpoints: Sequence[str] | None = None) -> None:
        endpoints = endpoint_list(worker_endpoints or ())
        if current_id not in range(len(endpoints)):
            raise user_line().error(f"there is no worker {current_id!r} among the endpoints {list(endpoints)}")
        self._found = Job(current_id, len(endpoints), trainer_endpoints=endpoints)


class MPISymetricRoleMaker(RoleMakerBase):
    """Under mpiexec, the even ranks are servers and the odd ones workers."""

    def _find(self) -> Job:
        if (job := current_job()).servers:
            return job
        ring = current_ring()
        if ring.size % 2:
            hint = "use `mpiexec -n 2`, or `headrace launch --servers 1 --trainers 1`"
            raise user_line().error(f"a server for each worker takes an even number of ranks, not {ring.size}", hint)
        host = "127.0.0.1" if len(set(ring.gather_json(socket.gethostname()))) == 1 else socket.gethostname()
        with socket.create_server((host, 0)) as free:
            endpoints = ring.gather_json(join_endpoint(host, free.getsockname()[1]))
        ring.leave()
        return Job(ring.rank // 2, ring.size // 2, ring.rank % 2 == 0, tuple(endpoints[::2]), tuple(endpoints[1::2]))


__getattr__ = missing_names("paddle.fluid.incubate.fleet.base.role_maker")
