"""Where the records go, and that they arrive whatever becomes of the script."""

import errno
import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from visualdl.logs import read, scalars

from headrace.cli.checking import reports
from headrace.visualdl import LogWriter, events

KILLED = """
import os, signal, visualdl
from visualdl import LogWriter

assert visualdl.__name__ == "headrace.visualdl"
with LogWriter("log", sync_cycle=10000).mode("train") as logger:
    loss = logger.scalar("loss")
loss.add_record(0, 0)
child = os.fork()
for step in range(1 if child else 2, 200, 2):
    loss.add_record(step, step)
if child:
    os.waitpid(child, 0)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_an_old_script_that_forks_and_is_killed_loses_nothing(tmp_path):
    (tmp_path / "train.py").write_text(KILLED)
    done = subprocess.run([sys.executable, "-m", "headrace", "run", "train.py"], cwd=tmp_path, timeout=120)
    assert done.returncode == -signal.SIGKILL
    assert sorted(scalars(tmp_path / "log/train", "loss")) == [(step, step) for step in range(200)]


def test_a_resumed_run_follows_one_that_ends_in_half_a_record(tmp_path):
    with LogWriter(tmp_path, file_name="vdlrecords.log", filename_suffix=".a") as first:
        first.add_scalar("loss", 1, 0)
    first.add_scalar("loss", 2, 1)
    first.add_scalar("loss", 9, 2)
    assert first.file_name.endswith(".vdlrecords.log.a")
    os.truncate(first.file_name, os.path.getsize(first.file_name) - 5)
    LogWriter(tmp_path, file_name=first.file_name).add_scalar("loss", 3, 2)
    assert scalars(tmp_path, "loss") == [(0, 1), (1, 2), (2, 3)]


def test_logging_goes_on_after_a_full_disk(tmp_path, monkeypatch):
    writer, write = LogWriter(tmp_path), os.write

    def fill(file, data):
        write(file, data[:9])
        raise OSError(errno.ENOSPC, "full")

    writer.add_scalar("loss", 0, 0)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="tfevents"):
        patch.setattr(os, "write", fill)
        writer.add_scalar("loss", 1, 1)
    writer.add_scalar("loss", 2, 2)
    assert scalars(tmp_path, "loss") == [(0, 0), (2, 2)]


def test_threads_and_copies_share_a_writer(tmp_path):
    writer = LogWriter(tmp_path)
    writers = [writer, pickle.loads(pickle.dumps(writer))]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: writers[step % 2].add_scalar("a", 1, step), range(100)))
    assert sorted(scalars(tmp_path, "a")) == [(step, 1) for step in range(100)]


def test_the_default_folder_outlives_chdir_and_removal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = LogWriter(comment="a")
    writer.add_scalar("old", 1, 0)
    monkeypatch.chdir(tmp_path.parent)
    shutil.rmtree(tmp_path / "runs")
    writer.add_scalar("new", 1, 0)
    [folder] = tmp_path.glob("runs/*.a")
    assert read(folder).Tags()["scalars"] == ["new"]


def test_no_name_leaves_the_folder_or_meets_another(tmp_path):
    log = tmp_path / "a/b/log"
    writer = LogWriter(log, filename_suffix="/../../x")
    names = [".", "..", "../../x", str(tmp_path / "x"), "a/b", "a%2Fb", "a\0", "长" * 200, "长" * 201]
    for name in names:
        writer.as_mode(name).add_scalar(name, 1, 0)
        writer.add_scalars("a", {name: 1}, 0)
        writer.add_embeddings(name, [[1]])
    assert all(log in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert len(list(log.glob("*/events.*"))) == len(list(log.glob("projector/*.bytes"))) == len(names)


def test_nothing_is_written_if_so_asked(tmp_path):
    writer = LogWriter(tmp_path / "log", write_to_disk=False)
    writer.add_scalars("a", {"b": 1}, 0)
    writer.add_embeddings("a", [[1]])
    assert not list(tmp_path.iterdir())


def test_a_missing_library_is_named_at_once(tmp_path, monkeypatch):
    events.proto.cache_clear()
    monkeypatch.setitem(sys.modules, "tensorboardX.proto.event_pb2", None)
    with pytest.raises(ModuleNotFoundError, match=r"headrace\[visualdl\]"):
        LogWriter(tmp_path)


CHECKED = """\
from visualdl import LogReader, LogWriter
import visualdl.server.app
with LogWriter("log", sync_cycle=10).mode("train") as logger:
    logger.scalar("loss").add_record(1, 2, 3)
    logger.add_scalar(tag="loss", value=1, step=0)
    logger.add_scalar("loss", 1, global_step=0)
LogWriter(log_dir="log")
"""


def test_check_knows_the_calls(tmp_path):
    (tmp_path / "train.py").write_text(CHECKED)
    found = [problem.partition("train.py:")[2] for problem in reports([tmp_path])[tmp_path / "train.py"].problems]
    assert found == [
        "1: visualdl.LogReader is not provided by headrace",
        "2: visualdl.server is not provided by headrace",
        "4: ScalarWriter.add_record: too many positional arguments",
        "6: LogWriter.add_scalar: got an unexpected keyword argument 'global_step'",
        "7: visualdl.LogWriter: got an unexpected keyword argument 'log_dir'",
    ]
