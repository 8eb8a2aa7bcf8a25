"""What one process leaves in the code cache for the next, and the environment variables that each reads."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from execution import training
from legacy.launching import PYTHON, launch, printed

from headrace.backends.llvm.machine import host_targets

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")

DEFAULTS = {"HEADRACE_THREADS": "3", "HEADRACE_TARGET": "", "HEADRACE_INTERPRET": "", "HEADRACE_CACHE_MB": ""}


def train_in_a_new_process(cache, python=PYTHON, **variables):
    [report] = printed(None, *python, training.__file__, **DEFAULTS | {"HEADRACE_CACHE_DIR": str(cache)} | variables)
    return json.loads(report)


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("first") / "new" / "cache"


@pytest.fixture(scope="module")
def first(filled_cache):
    return train_in_a_new_process(filled_cache)


@pytest.fixture
def cache(first, filled_cache, tmp_path):
    """A copy of what the first process left."""
    return shutil.copytree(filled_cache, tmp_path / "cache")


def test_a_second_process_compiles_and_traces_nothing(first, cache):
    second = train_in_a_new_process(cache, PYTHONHASHSEED="1")
    assert first["work"]["traced"] and first["work"]["compiled"]
    assert (second["work"], second["result"]) == ({"loaded": 1}, first["result"])


def test_a_folder_that_cannot_be_written_costs_only_speed(first, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert train_in_a_new_process(tmp_path / "file" / "cache")["result"] == first["result"]


def test_a_full_folder_costs_only_speed(first, tmp_path):
    with_small_files = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *PYTHON, "-B"]
    assert train_in_a_new_process(tmp_path, with_small_files)["result"] == first["result"]
    assert not list(tmp_path.glob(".*")), "a draft was left behind"


def test_damaged_entries_cost_only_speed_and_are_replaced(first, cache):
    damages = [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]]
    for number, entry in enumerate(sorted(cache.iterdir())):
        entry.write_bytes(damages[number % len(damages)](entry.read_bytes()))
    assert train_in_a_new_process(cache) == first
    assert train_in_a_new_process(cache)["work"] == {"loaded": 1}


KILLED_WHILE_WRITING = """if True:
    import os, runpy, signal, sys
    from headrace.runtime.cache import Cache

    def replace_or_die(draft, entry, replace=os.replace, fates=[False, False, True]):
        if fates.pop(0):
            os.truncate(draft, 40)
            os.kill(os.getpid(), signal.SIGKILL)
        replace(draft, entry)

    Cache.get = lambda *_: None  # so that it has something to write, however far ahead the others are
    os.replace = replace_or_die
    runpy.run_path(sys.argv[1], run_name="__main__")
"""


@pytest.mark.parametrize("count", [3, pytest.param(16, marks=pytest.mark.slow)])
def test_processes_may_fill_one_folder_at_once_while_one_is_killed(first, tmp_path, count):
    def start(*arguments):
        environment = os.environ | DEFAULTS | {"HEADRACE_CACHE_DIR": str(tmp_path)}
        return subprocess.Popen([*PYTHON, *arguments, training.__file__], env=environment, stdout=subprocess.PIPE)

    racers = [start("-c", KILLED_WHILE_WRITING), *(start() for _ in range(count - 1))]
    _, *reports = [racer.communicate()[0] for racer in racers]
    assert [racer.returncode for racer in racers] == [-signal.SIGKILL] + [0] * (count - 1)
    assert [json.loads(report)["result"] for report in reports] == [first["result"]] * (count - 1)
    assert len(list(tmp_path.glob(".*"))) == 1, "only the one that was killed leaves a draft"
    assert train_in_a_new_process(tmp_path)["work"] == {"loaded": 1}


def test_the_cache_is_the_users_by_default_and_keeps_to_its_limit(tmp_path):
    folder = tmp_path / "headrace"
    folder.mkdir()
    (folder / ("0" * 64)).write_bytes(bytes(1 << 20))
    train_in_a_new_process("", XDG_CACHE_HOME=str(tmp_path), HEADRACE_CACHE_MB="1")
    assert 0 < sum(entry.stat().st_size for entry in folder.iterdir()) < 1 << 20


def test_the_number_of_threads_can_be_set(first, cache):
    alone = train_in_a_new_process(cache, HEADRACE_THREADS="1")
    assert (first["workers"], alone["workers"]) == (2, 0)
    assert alone["result"]["losses"] == pytest.approx(first["result"]["losses"], rel=1e-5)


def test_the_target_can_be_set(first, cache):
    best, *lesser = host_targets()
    assert first["target"] == best
    if not lesser:
        pytest.skip("this processor runs one target")
    other = train_in_a_new_process(cache, HEADRACE_TARGET=lesser[-1])
    assert (other["target"], other["work"]["loaded"]) == (lesser[-1], 1) and other["work"]["compiled"]
    assert other["result"]["losses"] == pytest.approx(first["result"]["losses"], rel=1e-5)


def test_the_interpreter_can_be_chosen(first, tmp_path):
    interpreted = train_in_a_new_process(tmp_path, HEADRACE_INTERPRET="1")
    assert not interpreted["work"] and not list(tmp_path.iterdir())
    assert interpreted["result"]["losses"] == pytest.approx(first["result"]["losses"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "value"), [("HEADRACE_THREADS", "0"), ("HEADRACE_CACHE_MB", "1GB"), ("HEADRACE_TARGET", "vax")]
)
def test_a_bad_setting_is_named(name, value):
    status, _, errors = launch(None, *PYTHON, training.__file__, **DEFAULTS | {name: value})
    last_line = errors.splitlines()[-1]
    assert status == 1 and name in last_line and repr(value) in last_line


def test_a_gpu_script_runs_on_the_cpu_after_one_warning():
    script = """if True:
        from headrace import fluid
        doubled = fluid.data("x", [1]) * 2
        for number in range(2):
            print(fluid.Executor(fluid.CUDAPlace(number)).run(feed={"x": [number]}, fetch_list=[doubled])[0])
    """
    status, output, errors = launch(None, *PYTHON, "-W", "always", "-c", script)
    assert (status, output.split(), errors.count("runs on the CPU")) == (0, ["[0.]", "[2.]"], 1)
