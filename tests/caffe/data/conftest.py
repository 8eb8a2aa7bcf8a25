import itertools
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from headrace import caffe
from headrace.caffe.data.writing import write_database
from headrace.caffe.logs import logger
from headrace.program.caffe.schema import pb


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caffe.set_random_seed(1)


@pytest.fixture
def plyvel():
    return pytest.importorskip("plyvel", reason="plyvel has no wheels from Python 3.13")


@pytest.fixture(params=["lmdb", "leveldb"])
def backend(request):
    if request.param == "leveldb":
        request.getfixturevalue("plyvel")
    return request.param


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    caplog.set_level("INFO", "caffe")
    return caplog


@pytest.fixture
def pixels():
    """Five colour images, with their channels first."""
    return np.random.default_rng(0).integers(0, 256, (5, 3, 6, 8), np.uint8)


@pytest.fixture
def image_files(pixels):
    """`list.txt` names them, with the labels 0 to 4."""
    for label, image in enumerate(pixels):
        cv2.imwrite(f"{label}.png", image.transpose(1, 2, 0))
    Path("list.txt").write_text("".join(f"{label}.png {label}\n" for label in range(5)))


@pytest.fixture
def database():
    """Writes arrays, labelled by position, or the very bytes."""

    def record(item, label):
        if isinstance(item, bytes):
            return item
        values = {"data": item.tobytes()} if item.dtype == np.uint8 else {"float_data": item.ravel().tolist()}
        sizes = dict(zip(("channels", "height", "width"), item.shape))
        return pb.Datum(label=label, **sizes, **values).SerializeToString()

    def write(items, backend="lmdb", path="db"):
        write_database(path, backend, [[(b"%05d" % at, record(item, at)) for at, item in enumerate(items)]])

    return write


@pytest.fixture
def net_of():
    """A net of one layer, with the tops `data` and `label`."""

    def build(kind, fields, phase=caffe.TEST):
        Path("net.prototxt").write_text(f'layer {{ name: "in" type: "{kind}" top: "data" top: "label" {fields} }}')
        return caffe.Net("net.prototxt", phase)

    return build


@pytest.fixture
def data_net(net_of):
    def build(fields="batch_size: 2", transform="", backend="lmdb", phase=caffe.TEST):
        source = f'data_param {{ source: "db" backend: {backend.upper()} {fields} }}'
        return net_of("Data", f"{source} transform_param {{ {transform} }}", phase)

    return build


@pytest.fixture
def passes():
    """The data and the labels of so many passes, joined."""

    def run(net, count):
        results = [{name: x.copy() for name, x in net.forward().items()} for _ in range(count)]
        labels = itertools.chain.from_iterable(each["label"].tolist() for each in results)
        return np.concatenate([each["data"] for each in results]), list(labels)

    return run


@pytest.fixture
def real_caffe():
    """Runs one of its programs, such as `python`."""
    if not (python := os.environ.get("CAFFE_PYTHON")):
        pytest.skip("CAFFE_PYTHON is not set")

    def run(program, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [Path(python).with_name(program), *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr

    return run
