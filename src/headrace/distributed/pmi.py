"""The part of a process manager that MPICH needs in order to start: version 1 of its PMI protocol, on a socket.

With it, ranks that a launcher, a shell loop or a cluster started one by one form an MPI job with no mpiexec or ssh.
"""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby

Exchange = Callable[[dict[str, str]], Mapping[str, str]]
"""A barrier, which takes what this rank has published and returns what all have."""
Abort = Callable[[int], object]
"""Ends the rank, with that status. MPICH leaves that to the manager, and returns to the script meanwhile."""

_FIXED_ANSWERS = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024",
    "get_appnum": "appnum rc=0 appnum=0",
    "get_my_kvsname": "my_kvsname rc=0 kvsname={job}",
    "get_universe_size": "universe_size rc=0 size={size}",
    "finalize": "finalize_ack rc=0",
}


def variables(descriptor: int, rank: int, size: int) -> dict[str, str]:
    """What the rank's environment needs, given its end of the socket."""
    return {"PMI_FD": str(descriptor), "PMI_RANK": str(rank), "PMI_SIZE": str(size)}


def answer(connection: socket.socket, job: str, hosts: Sequence[str], exchange: Exchange, abort: Abort) -> None:
    """Serve one rank until it ends. `hosts` has each rank's machine, and `job` is a word that is unique there."""
    known, published = {"PMI_process_mapping": _mapping(hosts)}, dict[str, str]()
    with suppress(OSError), connection, connection.makefile("rw", encoding="latin-1", newline="\n") as stream:
        while line := stream.readline():
            request = dict(word.partition("=")[::2] for word in line.split())
            match request.get("cmd"):
                case "put":
                    known[request["key"]] = published[request["key"]] = request["value"]
                    reply = "put_result rc=0"
                case "get" if request["key"] in known:
                    reply = f"get_result rc=0 value={known[request['key']]}"
                case "get":
                    reply = "get_result rc=-1 msg=not_found"
                case "barrier_in":
                    known.update(exchange(published))
                    published, reply = {}, "barrier_out rc=0"
                case str(command) if command in _FIXED_ANSWERS:
                    reply = _FIXED_ANSWERS[command].format(job=job, size=len(hosts))
                case "abort":
                    abort(int(request.get("exitcode", 1)) % 256 or 1)
                    continue
                case _:
                    return
            print(f"cmd={reply}", file=stream, flush=True)


def answer_ahead_of_exit(connection: socket.socket) -> None:
    """For a rank that serves itself. MPICH's last request comes as the process exits, when Python has gone."""
    os.write(os.dup(connection.fileno()), f"cmd={_FIXED_ANSWERS['finalize']}\n".encode())


def _mapping(hosts: Sequence[str]) -> str:
    """Runs of machines with equally many ranks, as (the first machine, machines, ranks on each)."""
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts))}
    runs: list[list[int]] = []
    for host, ranks in groupby(hosts):
        count = len(list(ranks))
        if runs and (runs[-1][0] + runs[-1][1], runs[-1][2]) == (numbers[host], count):
            runs[-1][1] += 1
        else:
            runs.append([numbers[host], 1, count])
    return f"(vector,{','.join('({},{},{})'.format(*run) for run in runs)})"
