"""Running graphs on the first OpenCL device, with the schedules of any kind of device."""

from functools import cache

from graphs import assert_close

from headrace.backends.offloading import OffloadingBackend
from headrace.compiler import make_plan
from headrace.compiler.host import backend_with
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.execution.devices import opened
from headrace.kernels.target import Gpu
from headrace.runtime.stored import Stored

KINDS = {
    "phone": Gpu(64, 2048, has_float64=False),
    "card": Gpu(256, 1 << 16, tile=(8, 8)),
    "processor": Gpu(16, 128, 16, (8, 16)),
}


@cache
def backend(gpu):
    driver, residence = opened(0)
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
