import json
import os
import re
import subprocess
import sys

import pytest

SCRIPT = """
import sys, numpy, paddle.fluid as fluid
from headrace.execution.devices import opened
y = fluid.data("x", [2]) * 3
print(*fluid.Executor(fluid.CPUPlace()).run(feed={"x": numpy.float32([1, 2])}, fetch_list=[y]), *sys.argv[1:])
print(opened.cache_info().currsize)
"""


def headrace(*words, **environment):
    command = [sys.executable, "-m", "headrace", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    return path


def test_an_unchanged_script_runs_on_the_device(script):
    assert headrace("run", "--device", "opencl", script, "--device", "x").stdout == "[3. 6.] --device x\n1\n"


def test_devices_are_listed():
    listed = [*map(json.loads, headrace("devices", "--json").stdout.splitlines())]
    assert listed[0]["device"] == "cpu" and "opencl:0" in [each["device"] for each in listed]
    assert listed[-1]["name"] in headrace("devices").stdout


def test_with_no_driver_opencl_is_an_error_and_auto_is_the_cpu(script, tmp_path):
    none = {"OCL_ICD_VENDORS": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    refused = headrace("run", "--device=opencl", script, **none)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "no OpenCL device was found" in refused.stderr and "pocl-opencl-icd" in refused.stderr
    assert headrace("run", "--device", "auto", script, **none).stdout == "[3. 6.]\n0\n"
    listed = headrace("devices", **none)
    assert (listed.returncode, len(listed.stdout.splitlines())) == (0, 2) and "no OpenCL device" in listed.stderr


def test_without_pyopencl_the_extra_is_named(script, tmp_path):
    (tmp_path / "pyopencl.py").write_text("raise ModuleNotFoundError(\"No module named 'pyopencl'\")")
    without = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    assert "headrace[opencl]" in headrace("run", "--device", "opencl", script, **without).stderr


def test_without_a_gpu_cuda_is_an_error_that_names_what_is_missing(script):
    refused = headrace("run", "--device", "cuda", script, CUDA_VISIBLE_DEVICES="")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert re.search(r"cannot use cuda: .*(headrace\[cuda\]|libcuda.so.1|finds no GPU)", refused.stderr)
