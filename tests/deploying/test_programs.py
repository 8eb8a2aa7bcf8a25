"""Libraries in the programs of their users."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from deploying import nets
from deploying.nets import normal, saved
from deploying.running import ARM64, ARMV7, HOST, STRICT, assert_close, built, call, expected, export, run_example, tool

from headrace import fluid
from headrace.execution import Sequences
from headrace.fluid import layers

ODD_NAME = 'a "b" \\ */ ??/ 模\n@name'


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("models") / "dense", nets.dense)


@pytest.mark.parametrize("target", [pytest.param(HOST, marks=pytest.mark.slow), ARM64, ARMV7])
def test_tagged_and_high_addresses_and_denormals(tmp_path, target):
    def build():
        x = fluid.data("x", [None, 48], lod_level=1)
        return ["x"], [x * 1024, layers.sequence_last_step(layers.dynamic_gru(x, 16))]

    model = saved(tmp_path / "model", build)
    folder = export(model, tmp_path / "out", target=target)
    said = call(*built(folder, target, Path(__file__).with_name("awkward.c")), folder / "net.weights")
    numbers = np.arange(4096 * 48).reshape(-1, 48)
    x = Sequences(np.where(numbers % 2, 0, numbers % 7 / 7).astype("float32"), [np.arange(257) * 16])
    assert_close([np.array(said.split(), "float32").reshape(256, 16)], expected(model, x)[2:])


def test_two_equal_models_link_into_one_program_in_cpp(tmp_path):
    def build():
        return [ODD_NAME], [layers.scale(fluid.data(ODD_NAME, [2]), 3.0)]

    model = saved(tmp_path / "model", build)
    for name in "ab":
        export(model, tmp_path / name, name=name)
    (tmp_path / "main.cpp").write_text(
        """
        #include <stdio.h>
        #include "a/a.h"
        #include "b/b.h"
        alignas(8) char weights[4096], arena[4096];
        int main() {
          const headrace_port ports[] = b_INPUTS;
          float x[] = {1, 2};
          headrace_tensor input = {x, {2}}, middle, output;
          size_t bytes = fread(weights, 1, sizeof weights, fopen("a/a.weights", "rb")), half = sizeof arena / 2;
          a_model a;
          b_model b;
          if (a_load(&a, weights, bytes) || a_run(&a, &input, &middle, arena, &half, nullptr)) return 1;
          if (b_load(&b, weights, bytes) || b_run(&b, &middle, &output, arena + half, &half, nullptr)) return 2;
          printf("%g %s", static_cast<float *>(output.data)[1], ports[0].name);
        }"""
    )
    call(tool("c++"), "-std=c++11", *STRICT, "main.cpp", "a/liba.a", "b/libb.a", cwd=tmp_path)
    assert call(tmp_path / "a.out", cwd=tmp_path, encoding="utf-8") == f"18 {ODD_NAME}"


@pytest.mark.parametrize("options", [[], pytest.param(["--shared"], marks=pytest.mark.slow)])
def test_cmake_builds_the_example(dense, tmp_path, options):
    cmake, _ = tool("cmake"), tool("cc")
    folder = export(dense, tmp_path / "a b", *options)
    call(cmake, "-S", folder, "-B", tmp_path / "build")
    call(cmake, "--build", tmp_path / "build")
    assert_close(run_example([tmp_path / "build" / "example"], folder, normal(3, 4)), expected(dense, normal(3, 4)))


@pytest.mark.slow
def test_cmake_offers_a_target_to_other_projects(dense, tmp_path):
    cmake, _ = tool("cmake"), tool("cc")
    export(dense, tmp_path / "net")
    (tmp_path / "main.c").write_text('#include <stdio.h>\n#include "net.h"\nint main() { puts(net_message(0)); }')
    lines = "cmake_minimum_required(VERSION 3.13)", "project(app C)", "add_subdirectory(net)"
    lines += "add_executable(example main.c)", "target_link_libraries(example headrace::net)"
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    call(cmake, "-S", tmp_path, "-B", tmp_path / "build")
    call(cmake, "--build", tmp_path / "build")
    assert call(tmp_path / "build" / "example") == "no error\n"


def test_the_example_makes_up_inputs_and_reports_bad_ones(tmp_path):
    def build():
        return ["x"], [layers.sequence_pool(fluid.data("x", [None, 2], lod_level=2), "sum")]

    folder = export(saved(tmp_path / "model", build), tmp_path / "out")
    command = [*built(folder), folder / "net.weights"]
    assert re.findall(r"\[.*\]", call(*command, ":9,2", ":3", ":5")) == ["[4, 2]", "[3]"]
    for argument, message in [
        (":9,3", "net: the model does not take inputs of these shapes"),
        (":9", "expected a size for each axis of x"),
        (f"{folder}/net.h:9,2", "the shape does not fit"),
        ("missing.bin", "cannot open missing.bin"),
    ]:
        done = subprocess.run([*command, argument], capture_output=True, text=True)
        assert done.returncode == 1 and done.stderr.startswith(message)


@pytest.mark.parametrize(
    ("target", "isa", "lacking", "having"),
    [
        ("x86_64-linux-gnu", "avx2", "Nehalem", "max"),
        ("x86_64-linux-gnu", "avx2", "max,-fma", "max"),
        ("x86_64-linux-gnu", "avx512", "max,-avx512f", None),
        ("x86_64-linux-gnu", "sse2", None, "qemu64"),
        (ARM64, "neon-dot", "cortex-a53", "max"),
        (ARMV7, "armv7", "cortex-a15,neon=off", "cortex-a8"),
    ],
)
def test_a_processor_that_lacks_the_instructions_is_refused(dense, tmp_path, target, isa, lacking, having):
    if target not in (HOST, ARM64, ARMV7):
        pytest.skip("needs a C compiler for x86-64")
    folder = export(dense, tmp_path / "out", "--isa", isa, target=target)
    *emulator, program = built(folder, target)
    emulator = emulator or [tool(f"qemu-{HOST.partition('-')[0]}")]
    if having:
        found = run_example([*emulator, "-cpu", having, program], folder, normal(3, 4))
        assert_close(found, expected(dense, normal(3, 4)))
    if lacking:
        done = subprocess.run(
            [*emulator, "-cpu", lacking, program, folder / "net.weights"], capture_output=True, text=True
        )
        assert done.returncode == 1 and "this processor lacks the instruction set" in done.stderr
