"""Starting MPI: under a process manager, or among processes that know only each other's addresses."""

import ctypes
import os
import re
import secrets
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from headrace.distributed import pmi, settings
from headrace.distributed.endpoints import is_loopback, split_endpoint
from headrace.distributed.exits import on_exit
from headrace.distributed.roster import lateness
from headrace.errors import PeerError, user_line
from headrace.extras import library

_MANAGED = ("PMI_FD", "PMI_PORT", "PMIX_RANK")

ONE_MACHINE = {"UCX_TLS": "sm,self", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
"""Shared memory only. By default both MPIs also listen on every interface."""


@cache
def mpi() -> Any:
    """`mpi4py.MPI`, loaded but not started."""
    options = library("mpi4py", "distributed").rc
    options.initialize = options.finalize = False
    return library("mpi4py.MPI", "distributed")


def speaks_pmi() -> bool:
    """Whether `pmi.py` can start it. Open MPI needs its own mpiexec, or srun."""
    return bool(mpi().get_vendor()[0] != "Open MPI")


def has_manager() -> bool:
    """Whether a process manager will introduce the ranks to each other. By default srun does not."""
    return any(map(os.environ.get, _MANAGED))


def start_world(rank: int, size: int, endpoints: Sequence[str]) -> None:
    """`endpoints` are used only if no process manager started this process."""
    world = mpi().COMM_WORLD
    if not mpi().Is_initialized():
        own = {} if has_manager() else _stand_in_for_manager(endpoints, rank, size)
        os.environ.update(own)
        _call("MPI_Init_thread", None, None, mpi().THREAD_MULTIPLE, ctypes.byref(ctypes.c_int()))
        for name in own:
            del os.environ[name]
    if (world.rank, world.size) != (rank, size):
        found = f"rank {world.rank} of {world.size} in {mpi().get_vendor()[0]}"
        hint = "start as many processes as the script expects, with the mpiexec of the MPI that mpi4py loads"
        raise user_line().error(f"this process should be rank {rank} of {size}, but is {found}", hint)
    if mpi().Query_thread() < mpi().THREAD_SERIALIZED:
        raise user_line().error("MPI was started for one thread only, and the ring needs MPI_THREAD_SERIALIZED")


def unlink_shared_memory() -> None:
    """For when every rank has mapped MPICH's files. It would leave them for good if the job failed."""
    with suppress(OSError):
        for path in set(re.findall(r"/dev/shm/mpich_\w+$", Path("/proc/self/maps").read_text("latin-1"), re.MULTILINE)):
            Path(path).unlink(missing_ok=True)


def end_world() -> None:
    _call("MPI_Finalize")


def _call(function: str, *arguments: object) -> None:
    """Not through mpi4py, which would keep the GIL from the alarm and from the thread that answers PMI."""
    alarm = threading.Timer(settings.patience() + 1, lambda: _die(f"{lateness('some rank')} in {function}"))
    alarm.daemon = True
    alarm.start()
    getattr(ctypes.CDLL(mpi().__file__), function)(*arguments)
    alarm.cancel()


def _die(reason: object) -> NoReturn:
    """Those two functions cannot be interrupted."""
    print(f"headrace: {reason}", file=sys.stderr, flush=True)
    os._exit(1)


def _stand_in_for_manager(endpoints: Sequence[str], rank: int, size: int) -> dict[str, str]:
    """The ranks meet at rank 0's endpoint whenever MPI asks for a barrier. Returns the variables that tell MPI so."""
    from headrace.distributed.client import Link  # which brings NumPy, as a launcher should not
    from headrace.distributed.server import Server

    if len(endpoints) != size or not speaks_pmi():
        lack = f"{len(endpoints)} addresses are known" if speaks_pmi() else "Open MPI must start them itself"
        hint = "start the script with `headrace launch --nproc`, mpiexec or srun"
        raise user_line().error(f"the {size} ranks cannot find each other: {lack}", hint)
    hosts = [split_endpoint(endpoint)[0] for endpoint in endpoints]
    hosts = ["localhost" if is_loopback(host) else host for host in hosts]
    if len(set(hosts)) == 1:
        os.environ.update({**ONE_MACHINE, **os.environ})
    server = Server(endpoints[0], range(size), noun="rank") if rank == 0 else None
    link = Link(endpoints[0], rank, f"rank 0 at {endpoints[0]}")
    ours, theirs = socket.socketpair()

    def exchange(published: dict[str, str]) -> dict[str, str]:
        try:
            return {key: value for gift, _ in link.gather(published).values() for key, value in gift.items()}
        except PeerError as error:
            _die(error)

    def part(is_well: bool) -> None:
        if mpi().Is_finalized():
            pmi.answer_ahead_of_exit(ours)
            with suppress(PeerError):  # the work is done
                link.leave()
                if server is not None:
                    server.finish()
        link.close()
        if server is not None:
            server.stop()

    on_exit(part)
    if server is not None:
        server.start()
    link.attend(size)
    job, _ = link.gather(secrets.token_hex(8))[0]
    arguments = ours, job, hosts, exchange, os._exit
    threading.Thread(target=pmi.answer, args=arguments, name="headrace-pmi", daemon=True).start()
    return pmi.variables(theirs.detach(), rank, size)
