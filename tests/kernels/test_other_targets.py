"""Targets that this processor may lack: NEON runs under an emulator, and AVX-512 is compiled and read."""

import re
from dataclasses import replace

import pytest
from compiler.models import attention, layer
from graphs import BATCH, FLOAT_TARGETS, Function, assert_close, backend
from kernels.emulating import needs_arm_emulator, run_on_arm

from headrace import graph as g
from headrace.backends.llvm import LlvmBackend, machine
from headrace.backends.llvm.printer import print_kernel
from headrace.compiler import make_plan
from headrace.compiler.host import code_cache
from headrace.kernels.target import TARGETS
from headrace.runtime.executable import Executable
from headrace.runtime.scope import address_of


def small_net():
    def build(x, first, second, weights):
        y = g.tanh(g.convolve(x, first, (1, 1), [(1, 1)] * 2, (1, 1)))
        y = g.convolve(y - g.reduce_mean(y, [0, 2, 3], keep=True), second * 0.1, (2, 2), [(0, 0)] * 2, (1, 1))
        y = g.reduce_mean(g.unfold(g.erf(y), g.Window((2, 2), (2, 2), (1, 1))), [4, 5])
        logits = g.matmul(g.reshape(y, (BATCH, -1)), weights * 0.1)
        loss = g.reduce_mean(g.log(g.reduce_sum(g.exp(logits), [1])))
        return [loss, g.arg_top(g.reshape(x, (BATCH, -1)), 3), *g.vjp({loss: loss}, [x, first, second, weights])]

    return Function(build, (BATCH, 3, 11, 10), (19, 3, 3, 3), (70, 19, 3, 3), (280, 13))


NETS = {
    "net": small_net,
    "winograd": lambda: layer(21, 35, (11, 14), (3, 3)),
    "float64 winograd": lambda: layer(21, 35, (11, 14), (3, 3), dtype="float64"),
    "depthwise": lambda: layer(21, 21, (10, 9), (3, 3), strides=(2, 2), groups=21),
    "attention": lambda: attention(heads=3, length=21, width=10, dropout=0.2),
}


@pytest.fixture(scope="module", params=NETS)
def net(request):
    return NETS[request.param]()


@needs_arm_emulator
@pytest.mark.parametrize("target", ["neon", pytest.param("armv7", marks=pytest.mark.slow)])
def test_neon_under_an_emulator(net, target, tmp_path):
    arrays = net.draw(21)
    expected = net.interpreted(arrays, 21)
    assert_close(run_on_arm(net, target, arrays, tmp_path), expected)


def test_avx512_schedules_give_the_right_results_on_any_processor(net):
    wide = LlvmBackend(replace(TARGETS["avx512"], threads=2), code_cache())
    wide.machine = backend().machine  # which splits each wide vector, if it must
    run, arrays = Executable(make_plan(net.computation, wide.target, wide.compile), wide), net.draw(21)
    assert_close(run([21], list(map(address_of, arrays))), net.interpreted(arrays, 21))


@pytest.mark.skipif("sse2" not in machine.host_targets(), reason="needs an x86 processor")
def test_baseline_x86(net):
    net.check(batches=(21,), target="sse2")


def test_avx512_objects_compile(net):
    assert all(len(code) > 0 for code in net.plan("avx512").objects.values())


@pytest.mark.parametrize(
    ("target", "instruction", "register"),
    [("avx512", "vfmadd", "zmm"), ("avx2", "vfmadd", "ymm"), ("sse2", "mulps", "xmm"), ("neon", "fmla", ".4s")],
)
@pytest.mark.parametrize("rows", [BATCH, 1000 * BATCH], ids=["cached", "prefetched"])
def test_the_matmul_tile_is_vectorised_and_stays_in_registers(target, instruction, register, rows):
    [kernel] = Function(g.matmul, (rows, 200), (200, 192)).kernels(target, threads=1)
    text = machine.assembly(print_kernel(kernel), machine.machine_for(target))
    tile = max(text.split(".LBB"), key=lambda block: block.count(instruction)).splitlines()
    products = sum(instruction in line and register in line for line in tile)
    assert products >= 8
    assert len(tile) <= (4 if target == "sse2" else 2.2) * products, "address arithmetic belongs outside the loop"
    assert not [line for line in tile if register in line and re.search(r"\br?sp\b", line)], "a sum was spilled"


@pytest.mark.parametrize("target", FLOAT_TARGETS)
def test_padding_is_not_loaded_in_a_lane_that_is_left_over(target):
    """On AVX2 these five lanes are a register and one more."""
    summed = Function(lambda x: g.reduce_sum(g.pad(x, [(0, 0), (0, 0), (1, 1)]), [1]), ((BATCH, 3, 3), "int64"))
    summed.check(target=target)
