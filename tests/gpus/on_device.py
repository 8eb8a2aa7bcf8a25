"""Running graphs on the first device of the kind under test, with the schedules of any kind of device."""

import os
from dataclasses import replace
from functools import cache

from graphs import assert_close

from headrace import fluid
from headrace.backends.cuda.driver import card
from headrace.backends.offloading import OffloadingBackend
from headrace.compiler import make_plan
from headrace.compiler.host import backend_with
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.execution.devices import opened
from headrace.kernels.target import Gpu
from headrace.runtime.stored import Stored

DEVICE = os.environ.get("HEADRACE_TEST_DEVICE", "opencl")
IS_STAND_IN = "HEADRACE_TEST_STAND_IN" in os.environ

KINDS = {
    "phone": Gpu(64, 2048, has_float64=False),
    "card": replace(card(132), library_flops=None),
    "processor": Gpu(16, 128, 16, (8, 16)),
}


def place():
    return fluid.CUDAPlace(0) if DEVICE == "cuda" else fluid.OpenCLPlace(0)


@cache
def backend(gpu):
    driver, residence = opened(DEVICE, 0)
    return OffloadingBackend(residence, gpu, driver.dialect, backend_with(1))


def kernels(function, gpu):
    return [kernel for wave in lower(function.computation, Lowering(backend(gpu).target)).waves for kernel in wave]


def compiled(function, gpu):
    chosen = backend(gpu)
    executable = chosen.executable(make_plan(function.computation, chosen.target, chosen.compile))
    return lambda arrays, batch=5: executable.run([batch], arrays, Stored([]), [])


def check(function, gpu, batches=(5,)):
    run = compiled(function, gpu)
    for batch in batches:
        arrays = function.draw(batch)
        assert_close(run(arrays, batch), function.interpreted(arrays, batch))
