"""A table in files that is several times larger than the memory which its process may use, page cache included."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "tables.py"


@pytest.mark.slow
@pytest.mark.skipif(not os.access("/sys/fs/cgroup/memory", os.W_OK), reason="it needs to make a memory cgroup")
def test_it_trains_to_the_same_bits_as_in_memory():
    sizes = "--rows 4e5 --width 256 --optimizer Adagrad --cap-mb 240 --batch 2048 --batches 10"
    output = subprocess.check_output([sys.executable, BENCHMARK, "files", *sizes.split()], text=True, timeout=300)
    in_memory, in_files = re.findall(r"checksum: (.*)", output)
    assert in_memory == in_files
    assert min(float(size) for size in re.findall(r"MiB: (.*)", output)) > 3 * 240
