"""OpenCL's devices, through pyopencl."""

import struct
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from operator import methodcaller
from typing import Any

from headrace.backends.opencl.dialect import OPENCL
from headrace.errors import ProgramError
from headrace.extras import library
from headrace.kernels.target import Gpu
from headrace.runtime.accelerator import Call, Description, Missing, Place, drivers_owner
from headrace.runtime.cache import Cache
from headrace.runtime.scope import Array

_ITEMS, _ITEMS_FOR_A_UNIT = 64, 1024
_START, _SIZE = struct.Struct("=Q").pack, struct.Struct("=i").pack


@cache
def devices() -> list[Any]:
    """GPUs first, and processors last. Raises Missing, or ModuleNotFoundError for the extra, unless there is one."""
    cl = library("pyopencl", "opencl")
    drivers_owner.claim()
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # which is how the loader says that there are none
        platforms = []
    found = [device for platform in platforms for device in platform.get_devices()]
    if not (usable := [x for x in found if x.available and x.compiler_available and x.endian_little]):
        raise Missing(
            "no OpenCL device was found. "
            "Install the OpenCL driver of your GPU, or PoCL (on Debian, pocl-opencl-icd) to try it on the CPU"
        )
    return sorted(usable, key=lambda each: (not each.type & cl.device_type.GPU, bool(each.type & cl.device_type.CPU)))


def describe(device: Any) -> Description:
    types = library("pyopencl", "opencl").device_type
    kind = "GPU" if device.type & types.GPU else "CPU" if device.type & types.CPU else "accelerator"
    name = f"{device.name.strip()} ({device.platform.name.strip()})"
    return Description(
        kind, name, device.max_compute_units, device.global_mem_size >> 20, bool(device.double_fp_config)
    )


def open_driver(device: Any, _: Cache) -> "OpenClDriver":
    """Drivers have their own caches."""
    return OpenClDriver(device)


class OpenClDriver:
    dialect = OPENCL

    def __init__(self, device: Any) -> None:
        self._cl = cl = library("pyopencl", "opencl")
        self._device, self.name = device, device.name.strip()
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        items, has_float64 = (
            min(_ITEMS, 1 << device.max_work_group_size.bit_length() - 1),
            bool(device.double_fp_config),
        )
        if device.type & cl.device_type.CPU:  # its items are steps of a loop, so only wide vectors use the processor
            lanes = min(max(device.native_vector_width_float, 4), 16)
            self.gpu = Gpu(min(items, 16), 64 * device.max_compute_units, lanes, (8, lanes), has_float64)
        else:
            self.gpu = Gpu(items, _ITEMS_FOR_A_UNIT * device.max_compute_units, has_float64=has_float64)

    def allocate(self, size: int) -> Any:
        cl, most = self._cl, self._device.max_mem_alloc_size
        if size > most:
            raise MemoryError(f"it gives at most {most / 1e6:,.0f} MB in one piece")
        try:
            memory = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            cl.enqueue_copy(self._queue, memory, b"\0")  # drivers find the memory only at its first use
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise MemoryError(error) from None
        return memory

    def upload(self, place: Place, array: Array) -> None:
        self._cl.enqueue_copy(self._queue, place[0], array, dst_offset=place[1])

    def download(self, place: Place, array: Array) -> None:
        self._cl.enqueue_copy(self._queue, array, place[0], src_offset=place[1])

    def build(self, sources: Mapping[str, bytes]) -> Mapping[str, Any]:
        if not sources:
            return {}
        cl, options = self._cl, ["-w", "-cl-denorms-are-zero"]
        if self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        text = OPENCL.prelude + b"\n".join(sources.values()).decode()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program = cl.Program(self._context, text).build(options)
        except cl.Error as error:
            raise ProgramError(f"{self.name} cannot build the step's kernels: {error}") from None
        return {kernel.function_name: kernel for kernel in program.all_kernels()}

    def prepare(self, calls: Sequence[Call], note: Callable[[], object], is_whole: bool) -> Callable[[], None]:
        """No Python runs between the actions, so a signal can never part them."""
        actions: list[Callable[[], object]] = []
        for kernel, tasks, items, [(failed, _), *buffers], sizes, _ in calls:
            values = [failed, *(x for memory, start in buffers for x in (memory, _START(start))), *map(_SIZE, sizes)]
            actions += [partial(kernel.set_arg, *numbered) for numbered in enumerate(values)]
            actions.append(partial(self._cl.enqueue_nd_range_kernel, self._queue, kernel, (tasks * items,), (items,)))
        return lambda: deque(maxlen=0).extend(map(methodcaller("__call__"), chain(actions, [note])))

    def finish(self) -> None:
        self._queue.finish()
