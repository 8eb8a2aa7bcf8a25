"""What is particular to ARM: tiles that multiply by lane, and ARMv7's 32-bit addresses."""

import re
from dataclasses import replace

import pytest
from compiler.test_integers import of_codes
from compiler.test_random_graphs import random_function
from compiler.test_routines import everything
from graph.test_loops import nested, ragged_scan
from graphs import BATCH, Function, assert_close
from kernels.emulating import needs_arm_emulator, run_on_arm, run_plan_on_arm

from headrace import graph as g
from headrace.backends.llvm import machine
from headrace.backends.llvm.printer import print_kernel

SLOW = pytest.mark.slow
BOTH = ["neon", "armv7"]


def trained(build, *shapes):
    """All inputs but the first are weights."""
    function = Function(build, *shapes)
    function.computation = replace(function.computation, steady=function.inputs[1:])
    return function


def strided(x, w):
    return g.convolve(x, w, (2, 2), [(1, 1)] * 2, (1, 1))


def awkward_products():
    """Terms that fill no whole passes, in one chunk, in several and in windows; and a product of one row."""

    def build(x, long, short, filters, wide):
        y = g.matmul(g.matmul(x, long), short)
        image = g.transpose(g.reshape(y, (BATCH, 3, 3, 6)), (0, 3, 1, 2))
        return [y, strided(image, filters), g.matmul(g.reduce_sum(y, [0], keep=True), wide)]

    return trained(build, (BATCH, 1030), (1030, 23), (23, 54), (9, 6, 3, 3), (54, 75))


def loops():
    return Function(lambda x, w: [nested(x, w * 0.3), ragged_scan(x, w * 0.3)], (BATCH, 7), (7, 7))


def routine():
    def build(x, counts):
        outputs = [((BATCH, 4), "float32"), ((BATCH,), "bool")]
        return g.routine(everything, [x, counts], outputs, items=BATCH, work=BATCH * 10**5, scale=1.5, width=7)

    return Function(build, (BATCH, 7), ((BATCH, 7), "int32"))


@needs_arm_emulator
@pytest.mark.parametrize(
    ("make", "target"),
    [
        *((awkward_products, target) for target in BOTH),
        (routine, "armv7"),
        pytest.param(routine, "neon", marks=SLOW),
        *(pytest.param(loops, target, marks=SLOW) for target in BOTH),
    ],
)
def test_results_match_the_interpreter(make, target, tmp_path):
    function = make()
    arrays = function.draw(17)  # the last strip has one row
    assert_close(run_on_arm(function, target, arrays, tmp_path), function.interpreted(arrays, 17))


@SLOW
@needs_arm_emulator
@pytest.mark.parametrize("seed", range(6))
def test_random_graphs(seed, tmp_path):
    function = random_function(seed, "float32")
    arrays = function.draw(5)
    [results, _] = run_plan_on_arm(function.plan(BOTH[seed % 2]), BOTH[seed % 2], [5], arrays, tmp_path)
    assert_close(results, function.interpreted(arrays))


@needs_arm_emulator
@pytest.mark.parametrize("size", [2**63 - 1, pytest.param(7 * 2**32 - 1, marks=SLOW)])
def test_armv7_divides_sizes_in_64_bits(size, tmp_path):
    divisors = [3, 7, 8, 112, 2**31 - 1, 2**40 + 1]
    function = Function(lambda: [g.as_value(BATCH // by, g.INT64) for by in divisors])
    results, _ = run_plan_on_arm(function.plan("armv7"), "armv7", [size], [], tmp_path)
    assert results == [size // by for by in divisors]


@needs_arm_emulator
def test_three_lanes_of_int64_are_stored_as_bytes(tmp_path):
    function = Function(lambda x: g.cast(x, "int8"), ((7,), "int64"))
    arrays = function.draw(1)
    results, _ = run_plan_on_arm(function.plan("neon"), "neon", [1], arrays, tmp_path)
    assert_close(results, function.interpreted(arrays))


def assembly(kernel, target):
    chosen = machine.machine_for(target)
    return machine.assembly(print_kernel(kernel, chosen.address_bits), chosen)


def main_loop(function, target, product):
    """The instructions of the innermost loop that multiplies most."""
    text = "".join(assembly(kernel, target) for kernel in function.kernels(target))
    loops = [each[2] for each in re.finditer(r"^(\.LBB\w+):((?:(?!^\.LBB).)*?\t\1)$", text, re.MULTILINE | re.DOTALL)]
    return re.findall(r"^\t(\w.*)", max(loops, key=lambda loop: loop.count(product)), re.MULTILINE)


LAYERS = {
    "dense": lambda: trained(g.matmul, (1000 * BATCH, 256), (256, 192)),
    "int8": lambda: of_codes(g.matmul, (BATCH, 256), (256, 192)),
    "first": lambda: trained(strided, (1, 3, 224, 224), (32, 3, 3, 3)),
}


@pytest.mark.parametrize(
    ("layer", "target", "product"),
    [
        ("dense", "neon", "fmla"),
        ("int8", "neon", "smlal"),
        ("dense", "armv7", "vmla.f32"),
        ("int8", "armv7", "vmlal.s16"),
    ],
)
def test_a_pass_loads_everything_and_then_multiplies_by_lane(layer, target, product):
    loop = main_loop(LAYERS[layer](), target, product)
    products = [at for at, line in enumerate(loop) if line.startswith(product) and line.endswith("]")]
    loads = [at for at, line in enumerate(loop) if re.match("v?ld", line)]
    assert len(products) >= 2 * len(loads) and max(loads) < min(products)
    assert len(loop) - len(products) - len(loads) <= 6
    assert not [line for line in loop if re.search(r"\b(sp|adcs?|sbcs?|bl)\b", line)]


def test_a_tile_of_few_terms_stays_in_armv7s_registers():
    loop = main_loop(LAYERS["first"](), "armv7", "vmla.f32")
    assert sum(line.startswith("vmla.f32") for line in loop) >= 24
    assert not [line for line in loop if re.match(r"vst|vldm|bl\s", line)]


def test_armv7_calls_no_library_to_divide_by_a_constant():
    function = trained(strided, (1, 8, 18, 18), (8, 8, 7, 7))
    assert not any("__aeabi" in assembly(kernel, "armv7") for kernel in function.kernels("armv7", threads=1))


def test_armv7_calls_no_library_for_float32_maths():
    function = Function(lambda x: g.floor(g.exp(x) + g.log(x) + g.tanh(x) + g.erf(x) + g.sqrt(x)), (1024,))
    [kernel] = function.kernels("armv7", threads=1)
    assert not re.findall(r"^\tbl\s.*", assembly(kernel, "armv7"), re.MULTILINE)
