import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from compiler.test_random_graphs import GRAPHS, random_function
from gpus.on_device import KINDS, check, compiled, kernels
from gpus.schedules import every_schedule
from graphs import BATCH, Function

from headrace import graph as g
from headrace.backends.c import print_kernel
from headrace.backends.opencl.dialect import OPENCL

needs_oclgrind = pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")


@pytest.mark.any_gpu
@pytest.mark.parametrize("kind", ["phone", *(pytest.param(each, marks=pytest.mark.slow) for each in list(KINDS)[1:])])
def test_every_schedule_matches_the_interpreter(kind):
    check(every_schedule(), KINDS[kind], batches=(5, 0, 2, 67))


@pytest.mark.any_gpu
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(GRAPHS // 25))
def test_random_graphs(seed):
    check(random_function(seed, "float64" if seed % 7 == 6 else "float32"), [*KINDS.values()][seed % 3], (5, 6, 43))


def test_a_tile_uses_local_memory_and_vectors():
    [kernel] = kernels(Function(lambda a, b: g.matmul(a, b), (BATCH, 32), (32, 64)), KINDS["phone"])
    text = print_kernel(kernel, OPENCL)
    assert all(word in text for word in ("__local", "barrier(", "vload4", "const float4", "fma("))


@pytest.mark.any_gpu
def test_float64_is_left_to_the_processor_where_the_device_has_none():
    function = Function(lambda x, y: (g.exp(x), g.exp(y)), ((BATCH, 3), "float64"), (BATCH, 4))
    assert sorted(kernel.items for kernel in kernels(function, KINDS["phone"])) == [0, 64]
    check(function, KINDS["phone"])


@pytest.mark.any_gpu
def test_integers_wrap_and_divide_as_in_numpy_and_nan_is_kept():
    def build(a, b, x):
        return a * b, -a, g.floor_divide(a, b), g.fmod(a, b), g.maximum(x, 0), g.minimum(1, x), g.cast(x, "bool")

    a, b = np.meshgrid(*[np.int32([-(2**31), -7, -1, 0, 2, 2**31 - 1])] * 2)
    arrays = [a.ravel(), b.ravel(), np.float32([np.nan, np.inf, -np.inf, 0])]
    function = Function(build, ((36,), "int32"), ((36,), "int32"), (4,))
    with np.errstate(all="ignore"):
        np.testing.assert_equal(compiled(function, KINDS["phone"])(arrays), function.interpreted(arrays))


def under_oclgrind(*arguments):
    """It exits with 0 whatever it finds."""
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tests), *sys.path]), "PYOPENCL_NO_CACHE": "1"}
    command = ["oclgrind", "--data-races", sys.executable, tests / "gpus/schedules.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@needs_oclgrind
@pytest.mark.parametrize("kind", ["phone", pytest.param("card", marks=pytest.mark.slow)])
def test_oclgrind_finds_nothing(kind):
    ended = under_oclgrind(kind)
    assert (ended.stdout, re.sub(r"\d+ warnings? generated.\n", "", ended.stderr)) == ("matches\n", "")


@needs_oclgrind
@pytest.mark.slow
def test_oclgrind_would_find_a_race():
    assert "data race" in under_oclgrind("phone", "without barriers").stderr
