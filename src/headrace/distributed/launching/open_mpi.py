"""A ring under Open MPI, whose ranks can find each other only through its own mpiexec.

What mpiexec starts are stand-ins, each of which hands its environment to the launcher and waits. The ranks that get
those environments are the launcher's own children, so their output, signals and statuses are treated as any others.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from headrace.distributed import settings
from headrace.distributed.launching.layout import Member
from headrace.distributed.launching.supervisor import Supervisor
from headrace.distributed.roster import silence
from headrace.errors import ProgramError

_STAND_IN = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as launcher:
    launcher.connect(sys.argv[1])
    launcher.sendall(json.dumps(dict(os.environ)).encode() + b"\\n")
    launcher.recv(1)
"""
_POLL_SECONDS = 0.1
_PARTING_SECONDS = 2
_STRANDED_SECONDS = 5
_ESTABLISHED = "01"


def start_ranks(supervisor: Supervisor, ranks: Sequence[Member], environment: Mapping[str, str]) -> None:
    size = len(ranks)
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--host", f"localhost:{size}"]
    # Inside an allocation, mpiexec would look for the other nodes.
    own = {name: value for name, value in environment.items() if not name.startswith("SLURM_")}
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := os.path.join(folder, "ranks"))
        listener.listen(size)
        mpiexec = subprocess.Popen(
            [_find_mpiexec(), *options, "-n", str(size), sys.executable, "-I", "-S", "-c", _STAND_IN, address],
            env={**own, supervisor.warden.mark: "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # it must outlast ranks that are saving their work after Ctrl-C
        )
        assert mpiexec.stdout is not None
        supervisor.relay.copy(mpiexec.stdout, 2, "mpiexec")
        stand_ins = [_accept(listener, mpiexec) for _ in ranks]
    ended = SimpleQueue[Member]()
    for connection in stand_ins:
        with supervisor.enter_context(connection).makefile("rb") as stream:
            given = json.loads(stream.readline())
        member = ranks[int(given["OMPI_COMM_WORLD_RANK"])]
        supervisor.start(member, {**environment, **given}, on_end=partial(ended.put, member))
    port = given.get("PMIX_SERVER_URI2", "").rpartition(":")[2]
    if port.isdecimal():
        threading.Thread(target=_watch_for_stranded, args=(supervisor, ended, int(port)), daemon=True).start()

    @supervisor.callback
    def stop_mpiexec() -> None:
        """Before its stand-ins go, for which it would blame the script."""
        mpiexec.terminate()
        with suppress(subprocess.TimeoutExpired):
            mpiexec.wait(_PARTING_SECONDS)


def _watch_for_stranded(supervisor: Supervisor, ended: "SimpleQueue[Member]", port: int) -> None:
    """Ranks finish MPI together. So once one has gone, any that stays connected to mpiexec is waiting for it."""
    gone, last_idle = ended.get(), time.monotonic()
    with suppress(OSError):
        while time.monotonic() - last_idle < _STRANDED_SECONDS:
            time.sleep(_STRANDED_SECONDS / 10)
            rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
            if not any(row[2].endswith(f"0100007F:{port:04X}") and row[3] == _ESTABLISHED for row in rows):
                last_idle = time.monotonic()
        supervisor.fail(f"{gone.name} ended without starting or finishing MPI, and the others wait for that")


def _accept(listener: socket.socket, mpiexec: "subprocess.Popen[bytes]") -> socket.socket:
    listener.settimeout(_POLL_SECONDS)
    deadline = time.monotonic() + settings.timeout()
    while mpiexec.poll() is None:
        with suppress(TimeoutError):
            return listener.accept()[0]
        if time.monotonic() > deadline:
            raise ProgramError(silence("Open MPI's mpiexec"))
    raise ProgramError(f"Open MPI's mpiexec exited with status {mpiexec.returncode} before it had started the ranks")


def _find_mpiexec() -> str:
    for path in _candidates():
        with suppress(OSError, subprocess.TimeoutExpired):
            version = subprocess.run([path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
            if b"open-mpi.org" in version.stdout or b"Open MPI" in version.stdout:
                return path
    raise ProgramError("mpi4py has loaded Open MPI, but its mpiexec is neither beside the library nor on PATH")


def _candidates() -> Iterator[str]:
    """The first mpiexec on PATH may well be MPICH's."""
    folders = os.get_exec_path()
    with suppress(OSError, StopIteration):
        mapped = Path("/proc/self/maps").read_text(errors="replace").splitlines()
        library = next(line.split(maxsplit=5)[-1] for line in mapped if "/libmpi.so" in line)
        folders.insert(0, str(Path(library).parent.parent / "bin"))
    for folder in folders:
        yield from filter(None, (shutil.which(name, path=folder) for name in ("mpiexec.openmpi", "mpiexec")))
