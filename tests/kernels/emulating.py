"""Running a plan for ARM under qemu."""

import io
import math
import shutil
import subprocess
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from graphs import backend

from headrace.runtime.executable import CheckFailed
from headrace.runtime.plan import SCRATCH_BYTES, WALK, Header, Status, encode

_AARCH64, _ARMV7 = ("aarch64-linux-gnu-gcc", "qemu-aarch64"), ("arm-linux-gnueabihf-gcc", "qemu-arm")

needs_arm_emulator = pytest.mark.skipif(
    not all(map(shutil.which, _AARCH64 + _ARMV7)),
    reason="needs gcc-aarch64-linux-gnu, gcc-arm-linux-gnueabihf and qemu-user",
)


def _plan_header(plan, sizes, arrays):
    addresses = {symbol: f"(uintptr_t){symbol}" for symbol in [*plan.objects, WALK]}
    first = len(Header) + len(sizes)
    slots = count(first + len(arrays))
    results = [next(slots) if each.address is None else each.address for each in plan.results]
    result_bytes = [
        "*".join([str(np.dtype(x.dtype).itemsize), *(f"frame[{n}]" for n in x.shape)]) for x in plan.results
    ]
    given = [*zip(count(first), (each.nbytes for each in arrays)), *zip(slots, map(len, plan.constants))]
    defines = {slot.name: slot.value for slot in Header} | {
        "FRAME_LENGTH": plan.frame_length,
        "SCRATCH_BYTES": SCRATCH_BYTES,
        "LASTING_BYTES": plan.lasting_bytes[0],
        "SETUP": plan.setup,
        "SIZES": "".join(f"[{slot}] = {size}," for slot, size in enumerate(sizes, len(Header))),
        "WORDS": ",".join(str(word) for words in encode(plan.code, addresses) for word in words),
        "EACH_GIVEN(DO)": "".join(f"DO({slot}, {size});" for slot, size in given),
        "EACH_OWN_RESULT(DO)": "".join(
            f"DO({slot}, {size});" for slot, size, x in zip(results, result_bytes, plan.results) if x.address is None
        ),
        "EACH_RESULT(DO)": "".join(f"DO({slot}, {size});" for slot, size in zip(results, result_bytes)),
    }
    declarations = (f"int {symbol}(int64_t *, int64_t, void *);" for symbol in addresses)
    return "\n".join([*(f"#define {name} {value}" for name, value in defines.items()), *declarations])


def run_plan_on_arm(plan, target, sizes, arrays, folder):
    """Gives the results, and then the inputs as the plan left them."""
    compiler, emulator = _ARMV7 if target == "armv7" else _AARCH64
    for name, code in (plan.objects | {"runner": backend(target).runner_object()}).items():
        (folder / f"{name}.o").write_bytes(code)
    (folder / "plan.h").write_text(_plan_header(plan, sizes, arrays))
    sources = [Path(__file__).with_name("run_plan.c"), *folder.glob("*.o")]
    subprocess.run([compiler, "-static", "-I.", *sources, "-lm", "-pthread"], cwd=folder, check=True)

    given = b"".join([*(array.tobytes() for array in arrays), *plan.constants])
    done = subprocess.run([emulator, "a.out"], cwd=folder, input=given, capture_output=True, check=False)
    if done.returncode == Status.FAILED and not done.stderr:
        raise CheckFailed
    done.check_returncode()
    output = io.BytesIO(done.stdout)

    def take(shape, dtype):
        return np.frombuffer(output.read(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)

    frame = take([plan.frame_length], np.int64)
    results = [take([frame[slot] for slot in each.shape], each.dtype) for each in plan.results]
    return results, [take(each.shape, each.dtype) for each in arrays]


def run_on_arm(function, target, arrays, folder):
    return run_plan_on_arm(function.plan(target), target, [len(arrays[0])], arrays, folder)[0]
