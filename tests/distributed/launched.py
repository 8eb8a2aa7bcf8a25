"""What the launcher's tests share: a second MPI, and ways to look at a job from outside."""

import json
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from distributed.jobs import MOST_SECONDS, SCRIPTS, headrace

MEMBER = SCRIPTS / "member.py"
COLLECTIVES = SCRIPTS / "collectives.py"
PROGRAMS = Path(sys.executable).parent
"""Where the mpich wheel has put its own."""


@pytest.fixture
def open_mpi():
    """The variables under which mpi4py loads Open MPI, and `mpiexec` is that MPI's own."""
    if not (prefix := os.environ.get("HEADRACE_TEST_OPENMPI")):
        pytest.skip("needs `make openmpi`, and HEADRACE_TEST_OPENMPI set to .venv/openmpi")
    prefix = Path(prefix).resolve()
    return {"MPI4PY_LIBMPI": str(prefix / "lib/libmpi.so.40"), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}


@pytest.fixture(params=["mpich", "openmpi"])
def any_mpi(request):
    """The variables for each MPI in turn."""
    return request.getfixturevalue("open_mpi") if request.param == "openmpi" else {}


def launch(options, *program):
    return headrace("launch", *options.split(), *program)


def reports_by_name(process):
    """What each of a launched job's processes printed after `REPORT `. The job must end well."""
    assert process.status() == 0, process.output
    found = {}
    for name, report in re.findall(r"^\[(\w+ \d+)\] REPORT (.*)$", process.output, re.MULTILINE):
        found.setdefault(name, []).append(json.loads(report))
    return found


def wait_until(condition):
    deadline = time.monotonic() + MOST_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_in(folder):
    """The live ones that work there, as all of a test's do."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == folder:
                found.append(int(process.name))
    return found


def listening(processes):
    """The TCP addresses on which they listen, as /proc writes them."""
    files = set()
    for descriptor in (each for process in processes for each in Path(f"/proc/{process}/fd").iterdir()):
        with suppress(FileNotFoundError):
            files.add(os.readlink(descriptor))
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in files]
