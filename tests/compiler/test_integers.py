"""Products of int8 codes are exact on every target, at the ends of their range too."""

import re
from dataclasses import replace

import numpy as np
import pytest
from graphs import BATCH, Function, backend
from kernels.emulating import needs_arm_emulator, run_on_arm

from headrace import graph as g
from headrace.backends.llvm import LlvmBackend, machine
from headrace.backends.llvm.printer import print_kernel
from headrace.compiler import make_plan
from headrace.compiler.host import code_cache
from headrace.kernels.target import TARGETS
from headrace.runtime.executable import Executable
from headrace.runtime.scope import address_of


def of_codes(product, x_shape, weight_shape):
    function = Function(
        lambda x, w: product(g.cast(x, "float32") * 0.5, g.cast(w, "float32") / 4),
        (x_shape, "int8"),
        (weight_shape, "int8"),
    )
    function.computation = replace(function.computation, steady=function.inputs[1:])
    return function


def convolution(channels, filters, taps, stride=1, padding=0, dilation=1, groups=1, image=(7, 6)):
    def product(x, w):
        return g.convolve(x, w, (stride,) * 2, [(padding, padding)] * 2, (dilation,) * 2, groups)

    return of_codes(product, (BATCH, channels, *image), (filters, channels // groups, taps, taps))


IN_INTEGERS = {
    "padded": lambda: convolution(36, 19, 3, padding=1),
    "narrow and dilated": lambda: convolution(4, 5, 2, stride=2, padding=2, dilation=2),
    "one padded row": lambda: convolution(8, 5, 3, padding=1, image=(1, 5)),
    "one padded pixel": lambda: convolution(8, 5, 3, padding=1, image=(1, 1)),
    "pointwise": lambda: convolution(40, 70, 1, stride=2),
    "long": lambda: of_codes(g.matmul, (BATCH, 3, 4100), (4100, 33)),
    "transposed": lambda: of_codes(lambda x, w: g.matmul(x, g.transpose(w, [1, 0])), (BATCH, 24), (50, 24)),
}
IN_FLOATS = {
    "odd channels": lambda: convolution(3, 8, 3, padding=1),
    "depthwise": lambda: convolution(16, 16, 3, padding=1, groups=16),
    "grouped": lambda: convolution(32, 32, 1, groups=2),
}


def extreme_codes(function, batch):
    """The first image and the first filter are all -128, and the last of each all 127."""
    random = np.random.default_rng(0)
    arrays = [random.integers(-128, 128, each.shape, "int8") for each in function.draw(batch)]
    for array in arrays:
        array[0], array[-1] = -128, 127
        array[1::2, 0] = -128
    return arrays


def printed(function, target):
    return "".join(map(print_kernel, function.kernels(target)))


@pytest.mark.parametrize("target", machine.host_targets())
@pytest.mark.parametrize("name", IN_INTEGERS)
def test_sums_are_exact(name, target):
    function = IN_INTEGERS[name]()
    run = function.compiled(target)
    for batch in (1, 7):
        arrays = extreme_codes(function, batch)
        np.testing.assert_array_equal(run(arrays, batch), function.interpreted(arrays, batch))
    assert TARGETS[target].dot is None or "fmuladd" not in printed(function, target)


@pytest.mark.parametrize("name", IN_FLOATS)
def test_what_fills_no_words_is_multiplied_as_floats(name):
    IN_FLOATS[name]().check()


def test_codes_that_were_padded_keep_their_fill():
    def product(x, w):
        padded = g.cast(g.pad(x, [(0, 0), (0, 0), (1, 1)], 7), "float32")
        return g.convolve(padded, g.cast(w, "float32"), (1,), [(1, 0)], (1,), 1)

    function = Function(product, ((BATCH, 8, 4), "int8"), ((5, 8, 3), "int8"))
    function.computation = replace(function.computation, steady=function.inputs[1:])
    function.check()


class WithoutVnni(LlvmBackend):
    """Has a plain function in place of the instruction, as Intel's manual defines it."""

    def _object(self, text):
        lanes = self.target.vector_bytes // 4
        words, wide, narrow = f"<{lanes} x i32>", f"<{4 * lanes} x i32>", f"<{4 * lanes} x i8>"
        lines = [f"define private {words} @plain({words} %sum0, {words} %a, {words} %b) {{"]
        for x, widen in (("a", "zext"), ("b", "sext")):
            lines += [f"%{x}8 = bitcast {words} %{x} to {narrow}", f"%{x}32 = {widen} {narrow} %{x}8 to {wide}"]
        lines.append(f"%all = mul {wide} %a32, %b32")
        for n in range(4):
            picks = ", ".join(f"i32 {4 * lane + n}" for lane in range(lanes))
            lines.append(f"%part{n} = shufflevector {wide} %all, {wide} poison, {words} <{picks}>")
            lines.append(f"%sum{n + 1} = add {words} %sum{n}, %part{n}")
        plain = "\n".join([*lines, f"ret {words} %sum4", "}"])
        text = re.sub(r"declare .*vpdpbusd.*", plain, text)
        return super()._object(re.sub(r"llvm\.x86\.avx512\.vpdpbusd\.\d+", "plain", text))


@pytest.mark.parametrize("name", IN_INTEGERS)
def test_the_schedule_for_vnni_is_exact_on_any_processor(name):
    function, emulated = IN_INTEGERS[name](), WithoutVnni(TARGETS["avx512-vnni"], code_cache())
    emulated.machine, arrays = backend().machine, extreme_codes(function, 5)
    run = Executable(make_plan(function.computation, emulated.target, emulated.compile), emulated)
    np.testing.assert_array_equal(run([5], list(map(address_of, arrays))), function.interpreted(arrays))


@needs_arm_emulator
@pytest.mark.parametrize("name", ["padded", "long"])
@pytest.mark.parametrize("target", ["neon-dot", "neon", "armv7"])
def test_sums_are_exact_under_an_emulator(name, target, tmp_path):
    function = IN_INTEGERS[name]()
    arrays = extreme_codes(function, 5)
    expected = function.interpreted(arrays)
    np.testing.assert_array_equal(run_on_arm(function, target, arrays, tmp_path), expected)


@pytest.mark.parametrize(
    ("target", "instruction", "register"),
    [
        ("avx512-vnni", "vpdpbusd", "zmm"),
        ("avx2-vnni", "vpdpbusd", "ymm"),
        ("avx512", "vpmaddwd", "zmm"),
        ("avx2", "vpmaddwd", "ymm"),
        ("neon-dot", "sdot", ".4s"),
    ],
)
def test_the_tile_uses_the_instruction_and_stays_in_registers(target, instruction, register):
    kernel = of_codes(g.matmul, (BATCH, 2048), (2048, 1024)).kernels(target)[-1]
    text = machine.assembly(print_kernel(kernel), machine.machine_for(target))
    tile = max(text.split("\n.LBB"), key=lambda block: block.count(instruction))
    tile = re.split(r"\n\t(?:j|b\.)", tile)[0].splitlines()
    assert sum(instruction in line and register in line for line in tile) >= 8
    assert not [line for line in tile if register in line and re.search(r"\br?sp\b", line)], "a sum was spilled"
