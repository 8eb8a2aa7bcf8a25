"""Running a plan for ARM under qemu."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from graphs import backend

from headrace.runtime.plan import SCRATCH_BYTES, Header, encode

_AARCH64, _ARMV7 = ("aarch64-linux-gnu-gcc", "qemu-aarch64"), ("arm-linux-gnueabihf-gcc", "qemu-arm")

needs_arm_emulator = pytest.mark.skipif(
    not all(map(shutil.which, _AARCH64 + _ARMV7)),
    reason="needs gcc-aarch64-linux-gnu, gcc-arm-linux-gnueabihf and qemu-user",
)


def plan_header(plan, arrays, results, batch):
    addresses = {symbol: f"(intptr_t){symbol}" for symbol in plan.objects}
    code = [word for words in encode(plan.code, addresses) for word in words]
    defines = {slot.name: slot.value for slot in Header} | {
        "HEADER_LENGTH": len(Header),
        "FRAME_LENGTH": plan.frame_length,
        "SCRATCH_BYTES": SCRATCH_BYTES,
        "LASTING_BYTES": plan.lasting_bytes[0],
        "SETUP": plan.setup,
        "BATCH": batch,
        "INPUTS": len(arrays),
        "RESULTS": len(results),
    }
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in defines.items()),
            *(f"int {symbol}(int64_t *, int64_t, void *);" for symbol in plan.objects),
            f"#define WORDS {', '.join(map(str, code))}",
            f"size_t bytes[] = {{{', '.join(str(array.nbytes) for array in [*arrays, *results])}}};",
        ]
    )


def run_on_arm(function, target, arrays, expected, folder):
    """The results have the types of `expected`."""
    plan, (compiler, emulator) = function.plan(target), _ARMV7 if target == "armv7" else _AARCH64
    for name, code in (plan.objects | {"runner": backend(target).runner_object()}).items():
        (folder / f"{name}.o").write_bytes(code)
    (folder / "plan.h").write_text(plan_header(plan, arrays, expected, len(arrays[0])))
    sources = [Path(__file__).with_name("run_plan.c"), *folder.glob("*.o")]
    subprocess.run([compiler, "-static", "-I.", *sources, "-lm", "-pthread"], cwd=folder, check=True)

    given = b"".join(array.tobytes() for array in arrays)
    output = subprocess.run([emulator, "a.out"], cwd=folder, input=given, capture_output=True, check=True).stdout
    starts = np.cumsum([0, *(each.nbytes for each in expected)])
    return [
        np.frombuffer(output, each.dtype, each.size, start).reshape(each.shape) for each, start in zip(expected, starts)
    ]
