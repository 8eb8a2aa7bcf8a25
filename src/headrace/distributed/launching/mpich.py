"""The launcher as MPICH's process manager. The ranks talk to it on socket pairs, so nothing listens on a port."""

import secrets
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from headrace.distributed import pmi
from headrace.distributed.launching.layout import Member
from headrace.distributed.launching.supervisor import Supervisor
from headrace.distributed.roster import Meeting, Roster, named
from headrace.errors import PeerError

_MEET_AT_START = {"MPIR_CVAR_INIT_SKIP_PMI_BARRIER": "0"}
"""Otherwise the ranks wait for each other in shared memory, where the launcher cannot see who is missing."""


def start_ranks(supervisor: Supervisor, ranks: Sequence[Member], environment: Mapping[str, str]) -> None:
    job, size = secrets.token_hex(8), len(ranks)
    roster = Roster(range(size), "rank")
    meeting = Meeting[dict[str, str]](roster)
    have_met: set[int] = set()

    def exchange(rank: int, published: dict[str, str]) -> dict[str, str]:
        try:
            gifts = meeting.gather(rank, published)
            if gone := roster.members - gifts.keys():
                step = "finishing" if gone <= have_met else "starting"
                raise PeerError(f"{named('rank', gone)} ended without {step} MPI, and the others wait for that")
        except PeerError as error:
            supervisor.fail(str(error))
            threading.Event().wait()  # until the rank is ended: MPICH crashes if a barrier fails
        have_met.update(gifts)
        return {key: value for gift in gifts.values() for key, value in gift.items()}

    def serve(rank: int, connection: socket.socket, kill: Callable[[], None]) -> None:
        def abort(status: int) -> None:
            supervisor.fail(f"rank {rank} called MPI_Abort with {status}", status)
            kill()

        pmi.answer(connection, job, ["localhost"] * size, partial(exchange, rank), abort)

    for rank in range(size):
        roster.arrive(rank)  # the supervisor would know of a death
    for rank, member in enumerate(ranks):
        ours, theirs = socket.socketpair()
        with theirs:
            own = {**environment, **_MEET_AT_START, **pmi.variables(theirs.fileno(), rank, size)}
            process = supervisor.start(member, own, [theirs.fileno()], on_end=partial(roster.leave, rank))
        threading.Thread(target=serve, args=(rank, ours, process.kill), name="headrace-pmi", daemon=True).start()
