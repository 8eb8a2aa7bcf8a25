import gc
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import h5py
import lmdb
import pytest

from headrace.caffe.data.prefetching import Prefetcher
from headrace.errors import ProgramError


def test_it_works_ahead_by_its_depth():
    made = []
    prefetcher = Prefetcher((made.append(at) or [at] for at in range(100)), 3)
    assert prefetcher.take() == [0]
    deadline = time.monotonic() + 10
    while len(made) < 4 and time.monotonic() < deadline:
        time.sleep(0.001)
    time.sleep(0.02)
    prefetcher.stop()
    assert made == [0, 1, 2, 3]


@pytest.mark.parametrize("has_failed", [False, True])
def test_dropping_a_net_ends_its_thread_and_closes_its_database(has_failed, pixels, database, data_net, passes):
    database([*pixels, b"\xff"] if has_failed else pixels)
    before, net = set(threading.enumerate()), data_net()
    passes(net, 2)
    threads = set(threading.enumerate()) - before
    if has_failed:
        with pytest.raises(ProgramError):
            net.forward()
    del net
    gc.collect()
    assert not any(thread.is_alive() for thread in threads)
    with lmdb.open("db"):
        assert data_net().forward()["data"].any()


@pytest.mark.usefixtures("plyvel")
def test_a_leveldb_leaves_no_temporary_folder(pixels, database, data_net, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    database(pixels, "leveldb")
    net = data_net(backend="leveldb")
    net.forward()
    assert list(Path("temporary").iterdir())
    del net
    gc.collect()
    assert not list(Path("temporary").iterdir())


FORKING = """
import os, signal, sys
from headrace import caffe

def check(net, start, end):
    for at in range(start, end):
        assert [each.item() for name, each in net.forward().items() if name.startswith("label")] == [at % 5] * 3

net = caffe.Net("net.prototxt", caffe.TEST)
for at in range(6):
    check(net, at, at + 1)
    if not os.fork():
        signal.alarm(20)
        check(net, at + 1, at + 12)
        check(caffe.Net("net.prototxt", caffe.TEST), 0, 6)
        sys.exit()
    assert os.wait()[1] == 0
check(net, 6, 20)
"""


@pytest.mark.usefixtures("plyvel")
def test_both_sides_of_a_fork_go_on_and_exit(pixels, database):
    layers = ['layer { type: "HDF5Data" top: "label" hdf5_data_param { source: "list.txt" batch_size: 1 } }']
    for backend in ("lmdb", "leveldb"):
        database(pixels, backend, backend)
        source = f'data_param {{ source: "{backend}" backend: {backend.upper()} batch_size: 1 }}'
        layers.append(f'layer {{ type: "Data" top: "{backend}" top: "label_{backend}" {source} }}')
    for label in range(5):
        with h5py.File(f"{label}.h5", "w") as file:
            file["label"] = [label]
    Path("list.txt").write_text("\n".join(f"{label}.h5" for label in range(5)))
    Path("net.prototxt").write_text("\n".join(layers))
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
