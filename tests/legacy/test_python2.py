"""Each program in `python2/` prints what it did under Python 2.7.

To record them again, run this file with PYTHON2 naming a Python 2.7 that has NumPy, Pillow, lmdb, protobuf and six.
The pickles, the array and the picture in `python2/data` were written by that Python.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("python2")
PROGRAMS = sorted(path.stem for path in FOLDER.glob("*.py2"))


def output(command, name, folder, **variables):
    shutil.copytree(FOLDER / "data", folder, dirs_exist_ok=True)
    shutil.copy(FOLDER / f"{name}.py2", folder / "program.py")
    environment = os.environ | {"LC_ALL": "C.UTF-8"} | variables
    words, typed = [*command, "program.py", "参数"], "第一\n第二\r\n".encode()
    done = subprocess.run(words, input=typed, capture_output=True, cwd=folder, env=environment, timeout=120)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    assert (folder / "program.py").read_bytes() == (FOLDER / f"{name}.py2").read_bytes()
    return done.stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_prints_what_python_2_did(tmp_path, name):
    found = output([sys.executable, "-m", "headrace", "run"], name, tmp_path)
    assert found.split(b"\n") == (FOLDER / f"{name}.out").read_bytes().split(b"\n")
    assert not list(tmp_path.rglob("*.pyc"))


def write_messages(folder):
    """Caffe's, for Python 2's protobuf."""
    from headrace.caffe.proto import caffe_pb2

    (folder / "caffe/proto").mkdir(parents=True)
    for package in ("caffe", "caffe/proto"):
        (folder / package / "__init__.py").touch()
    (folder / "caffe/proto/caffe_pb2.py").write_text(f"""
from google.protobuf import descriptor_pb2, message_factory
file = descriptor_pb2.FileDescriptorProto.FromString({caffe_pb2.DESCRIPTOR.serialized_pb!r})
globals().update((name.split(".")[-1], made) for name, made in message_factory.GetMessages([file]).items())
""")


if __name__ == "__main__":
    for name in PROGRAMS:
        with tempfile.TemporaryDirectory() as temporary, tempfile.TemporaryDirectory() as packages:
            write_messages(Path(packages))
            printed = output([os.environ["PYTHON2"], "-W", "ignore"], name, Path(temporary), PYTHONPATH=packages)
            (FOLDER / f"{name}.out").write_bytes(printed)
