"""Exports for OpenCL, run on its first device."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from deploying import nets
from deploying.nets import normal, saved, utterances
from deploying.running import STRICT, assert_close, call, expected, export, run_example, tool
from deploying.test_targets import CASES, model_of

from headrace import fluid
from headrace.backends.c.plain import PLAIN
from headrace.backends.opencl.driver import devices
from headrace.deploying.interface import Status
from headrace.execution.devices import count_of
from headrace.fluid import layers

INPUTS = CASES | {"acoustic": [utterances(9), utterances(5, 0, 12, 7)]}
QUICK = {("mobilenet", ""), ("acoustic", "--fpga")}


@pytest.fixture(autouse=True)
def device():
    if not count_of("opencl") or not Path("/usr/include/CL/cl.h").exists():
        pytest.skip("needs pocl-opencl-icd and ocl-icd-opencl-dev")


def exported(model, *options, source="example.c", flags=()):
    """The command that runs the program, and its folder."""
    folder = export(model, model.with_name("out"), *options, target="opencl")
    sources = folder / source, folder / "net_host.c"
    call(tool("cc"), "-std=c99", *STRICT, *flags, "-I", folder, *sources, "-lOpenCL", "-lm", "-o", folder / "run")
    if "--fpga" in options:
        compile_offline(folder)
    return [folder / "run"], folder


def compile_offline(folder):
    import pyopencl as cl

    program = cl.Program(cl.Context(devices()[:1]), (folder / "net.cl").read_text()).build("-w", cache_dir=False)
    (folder / "net.bin").write_bytes(program.binaries[0])
    (folder / "net.cl").unlink()


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        pytest.param(kind, option, marks=() if (kind, option) in QUICK else pytest.mark.slow)
        for kind in INPUTS
        for option in ("", "--fpga")
    ],
)
def test_it_gives_what_the_interpreter_does(tmp_path, kind, option):
    command, folder = exported(model := model_of(kind, tmp_path), *option.split())
    for x in INPUTS[kind]:
        assert_close(run_example(command, folder, x), expected(model, x))


@pytest.mark.parametrize("kind", ["mobilenet", "acoustic"])
def test_an_fpgas_kernels_are_single_items_with_fixed_bounds(tmp_path, kind):
    folder = export(model_of(kind, tmp_path), tmp_path / "out", "--fpga", target="opencl")
    text = (folder / "net.cl").read_text()
    assert set(re.findall(r"reqd_work_group_size\((.*?)\)", text)) == {"1, 1, 1"}
    assert not re.search(r"get_\w+_id|barrier|__local|goto", text)
    loops = re.findall(r"for \(.*", text)
    assert loops and all(re.match(r"for \(i32 k\d+ = \d+; k\d+ < \d+;", each) for each in loops)
    assert "const f32 v" not in (folder / "net_plan.h").read_text()  # the host has only sizes and orders to work out


@pytest.mark.parametrize("options", [[], pytest.param(["--fpga"], marks=pytest.mark.slow)])
def test_halves_halve_the_weights_and_the_host_can_read_them(tmp_path, options):
    def build():
        hidden = layers.fc(fluid.data("x", [4, 256]), 512)
        return ["x"], [layers.fc(hidden, 64), layers.reduce_sum(layers.cast(hidden, "float64"), 0)]

    model = saved(tmp_path / "model", build)
    whole, (command, folder) = export(model, tmp_path / "whole", target="opencl"), exported(model, "--half", *options)
    assert 0.5 < (folder / "net.weights").stat().st_size / (whole / "net.weights").stat().st_size < 0.51
    assert "f16 *" in (folder / "net_plan.h").read_text()
    for found, wanted in zip(run_example(command, folder, x := normal(4, 256)), expected(model, x), strict=True):
        assert 1e-5 < np.abs(found - wanted).max() / np.abs(wanted).max() < 2e-3


def test_the_host_converts_halves_as_numpy_does(tmp_path):
    convert = "void convert(f32 *x, int n) { while (n--) x[n] = from_half(to_half(x[n])); }"
    call(tool("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "halves.so", input=PLAIN.prelude + convert)
    halves = np.arange(2**16, dtype="uint16").view("float16").astype("float32")
    with np.errstate(all="ignore"):
        x = np.concatenate([halves, halves * np.float32(1.0003), (halves[1:] + halves[:-1]) / 2, [65520]], dtype="f4")
        wanted = x.astype("float16").astype("float32")
    ctypes.CDLL(tmp_path / "halves.so").convert(x.ctypes, len(x))
    np.testing.assert_array_equal(x, wanted)


def test_the_host_does_what_is_in_float64(tmp_path):
    def build():
        return ["x"], [layers.softmax(layers.cast(layers.fc(fluid.data("x", [None, 4]), 5), "float64"))]

    command, folder = exported(model := saved(tmp_path / "model", build))
    assert "f64" not in (folder / "net.cl").read_text().partition("__kernel")[2]
    assert_close(run_example(command, folder, x := normal(3, 4)), expected(model, x))


@pytest.mark.parametrize("options", [[], pytest.param(["--fpga"], marks=pytest.mark.slow)])
def test_sums_over_weights_are_worked_out_on_this_machine(tmp_path, options):
    def build():
        weights = layers.create_parameter([8, 40], "float32")
        return ["x"], [fluid.data("x", [8]) * layers.reduce_max(weights, 1) + layers.reduce_sum(weights)]

    command, folder = exported(model := saved(tmp_path / "model", build), *options)
    assert_close(run_example(command, folder, normal(8)), expected(model, normal(8)))


def test_it_warns_of_more_parameters_than_every_device_takes(tmp_path, capsys):
    def build():
        return names, [layers.sums([fluid.data(name, [2, 3]) for name in names])]

    names = [f"x{number}" for number in range(70)]
    export(saved(tmp_path / "model", build), tmp_path / "out", target="opencl")
    assert "its kernel takes 1,152 bytes of parameters" in capsys.readouterr().err


def test_the_example_checks_a_shape_before_it_makes_up_an_input(tmp_path):
    command, folder = exported(saved(tmp_path / "model", nets.dense))
    for shape, message in [(":-1,4", "expected a size for each axis of x"), (f":{2**60},4", "too many elements in x")]:
        done = subprocess.run([*command, folder / "net.weights", shape], capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr


def test_misuse_gets_a_status_and_the_model_goes_on(tmp_path):
    source = Path(__file__).with_name("opencl_calls.c")
    command, folder = exported(saved(tmp_path / "model", nets.tagger), source=source)
    *lines, same = call(*command, cwd=folder).splitlines()
    said = {what: rest.split(" ", 1) for what, rest in (line.split(": ") for line in lines)}
    assert {what: Status(int(status)).name for what, (status, _) in said.items()} == {
        "no queue": "BAD_ARGUMENT",
        "unordered": "BAD_ARGUMENT",
        "cut off": "WRONG_LENGTH",
        "other kernels": "WRONG_PROGRAM",
        "not open": "NOT_LOADED",
        "open": "OK",
        "run": "OK",
        "bad id": "BAD_DATA",
        "bad offsets": "BAD_OFFSETS",
        "bad shape": "BAD_SHAPE",
        "no outputs": "BAD_ARGUMENT",
        "fed back": "OK",
    }
    assert said["unordered"][1].startswith("the queue must") and same == "same: 1"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ssd", "acoustic"])
def test_oclgrind_and_the_sanitizer_find_nothing(tmp_path, kind):
    model, x = model_of(kind, tmp_path), INPUTS[kind][1]
    command, folder = exported(model, flags=["-fsanitize=undefined", "-fno-sanitize-recover=all"])
    watched = [tool("oclgrind"), "--check-api", "--data-races", "--log", log := tmp_path / "log", *command]
    assert_close(run_example(watched, folder, x), expected(model, x))
    assert log.read_text() == ""


@pytest.mark.slow
def test_cmake_builds_it_and_the_host_compiles_for_32_bit_arm(tmp_path):
    model = saved(tmp_path / "model", nets.ssd)
    folder, build = export(model, tmp_path / "out", target="opencl"), tmp_path / "build"
    call(tool("cmake"), "-S", folder, "-B", build)
    call("cmake", "--build", build)
    assert_close(run_example([build / "example"], folder, x := INPUTS["ssd"][0]), expected(model, x))
    shutil.copytree("/usr/include/CL", tmp_path / "CL")
    call(tool("arm-linux-gnueabihf-gcc"), "-std=c99", *STRICT, "-I", tmp_path, "-c", folder / "net_host.c", cwd=build)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("opencl", ["--threads", "0"], "--threads is not for --target opencl"),
        ("opencl", ["--shared"], "--shared is not for --target opencl"),
        ("aarch64-linux-gnu", ["--half"], "--half is only for --target opencl"),
    ],
)
def test_options_for_another_target_are_refused(tmp_path, target, options, message):
    with pytest.raises(SystemExit, match=message):
        export(saved(tmp_path / "model", nets.dense), tmp_path / "out", *options, target=target)
    assert not (tmp_path / "out").exists()
