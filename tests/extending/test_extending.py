"""An operator is one new file and a back end one new folder. Each is added to a copy of headrace, and used."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import headrace

HERE = Path(__file__).parent

TRAINING = """
import numpy as np, paddle.fluid as fluid
from headrace.execution.devices import opened

x = fluid.data("x", [None, 2])
loss = fluid.layers.reduce_sum(fluid.layers.fc(x, 1, param_attr=fluid.initializer.Constant(1), bias_attr=False))
fluid.optimizer.SGD(0.25).minimize(loss)
executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
print(*(executor.run(feed={"x": np.float32([[1, 2]])}, fetch_list=[loss])[0].item() for _ in range(2)))
print(opened("toy", 0)[0].launches > 0)
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(Path(headrace.__file__).parent, tmp_path / "headrace")


def run_module(package, *words):
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_operator_is_one_file(package):
    shutil.copy(HERE / "toy_operator.py", package / "ops")
    generic_tests = [HERE.parent / "ops" / name for name in ("test_samples.py", "test_compiled.py")]
    report = run_module(package, "pytest", "-v", "-p", "no:cacheprovider", "-k", "toy", *generic_tests)
    for check in ("its_reference", "finite_differences", "test_rejects", "test_compiled.py"):
        assert any(check in line and "PASSED" in line for line in report.splitlines()), check


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_back_end_is_one_folder(package, tmp_path):
    shutil.copytree(HERE / "toy_backend", package / "backends" / "toy")
    (script := tmp_path / "train.py").write_text(TRAINING)
    assert "toy[:NUMBER]" in run_module(package, "headrace", "run", "--help")
    assert "toy:0" in run_module(package, "headrace", "devices")
    assert run_module(package, "headrace", "run", "--device", "toy", script) == "3.0 1.75\nTrue\n"
