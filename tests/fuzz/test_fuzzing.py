"""Short runs of the fuzzer. Its `--count` makes a long one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")

QUICK = ["fluid-program", "fluid-operator", "fluid-parameters", "fluid-checkpoint", "job*", "table", "*-message"]


def fuzz(*words):
    done = subprocess.run([sys.executable, *words], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(("targets", "count"), [(QUICK, 40), pytest.param(["*"], 60, marks=pytest.mark.slow)])
def test_damaged_input_is_read_or_refused_clearly(targets, count):
    status, said = fuzz("-m", "fuzz", *targets, "--count", str(count))
    assert status == 0, said
    counts = re.findall(r"(\d+) accepted, (\d+) refused, 0 findings", said)
    assert len(counts) >= len(targets) and all(int(accepted) and int(refused) for accepted, refused in counts), said


FAULTY = """
import os, signal
from fuzz import __main__ as fuzzer, limits, targets
from headrace.errors import ProgramError

def spin():
    while True:
        pass

def refuse():
    raise ProgramError("bad")

faults = [lambda: {}[0], lambda: bytes(2**31), spin, refuse, lambda: os.kill(os.getpid(), signal.SIGSEGV), lambda: None]
limits.CPU_SECONDS = 0.1
targets.TARGETS["faulty"] = targets.Target(
    lambda random: {"file": b"-1"},
    {"*": [lambda data, random: b"%d" % random.randrange(len(faults))]},
    lambda folder: faults[int((folder / "file").read_bytes())](),
)
fuzzer.fuzz("faulty", range(40))
"""


@pytest.mark.slow
def test_each_kind_of_fault_is_found():
    _, said = fuzz("-c", FAULTY)
    for kind in ("KeyError", "MemoryError", "TooSlow", "which names no file", "the process ended: Segmentation fault"):
        assert kind in said
