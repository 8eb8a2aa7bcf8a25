"""`caffe.NCCL`, with which a script joins the solvers of processes that it has started. They form a ring."""

import socket

from headrace.caffe.net import Averaging
from headrace.caffe.parallel.ring import RingTeam
from headrace.caffe.solver import Solver
from headrace.distributed.endpoints import join_endpoint
from headrace.distributed.ring import join_ring
from headrace.errors import user_line

_HOST = "127.0.0.1"


class NCCL(Averaging):
    """From now on the solver averages its gradients with those of the others."""

    def __init__(self, solver: Solver, uid: str | bytes) -> None:
        address = uid.decode(errors="replace") if isinstance(uid, bytes) else uid
        if not (isinstance(solver, Solver) and isinstance(address, str) and address.startswith(f"{_HOST}:")):
            raise user_line().error("caffe.NCCL takes a solver, and a uid from caffe.NCCL.new_uid()")
        self._solver, share = solver, solver._share
        if solver._team.is_alone and share.count > 1:
            solver._join(RingTeam(join_ring(share.rank, share.count, [address] * share.count)))

    @staticmethod
    def new_uid() -> str:
        """A free address on this machine, at which the processes will meet."""
        with socket.create_server((_HOST, 0)) as probe:
            return join_endpoint(_HOST, probe.getsockname()[1])

    def bcast(self) -> None:
        """Give every solver the weights of rank 0."""
        self._solver._follow_root()
