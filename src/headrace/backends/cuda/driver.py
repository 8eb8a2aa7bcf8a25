"""NVIDIA's GPUs, through cuda-bindings."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from headrace.backends.cuda.bindings import CudaError, bindings, library_path
from headrace.backends.cuda.blas import Blas
from headrace.backends.cuda.compiling import cubins
from headrace.backends.cuda.context import Allocation, Context
from headrace.backends.cuda.dialect import CUDA
from headrace.backends.cuda.dnn import Dnn
from headrace.backends.cuda.runs import Run, Start
from headrace.backends.library_calls import PREFIX, LibraryCall
from headrace.kernels.target import Gpu
from headrace.notices import announce
from headrace.runtime.accelerator import Call, Description, Missing, Place, drivers_owner
from headrace.runtime.cache import Cache
from headrace.runtime.scope import Array, address_of

_DIRECTIONS = {"convolution": "Forward", "filter_gradient": "BackwardFilter"}
_UNTRIED = (
    "the CUDA back end has not yet been run on a GPU by its authors, so check its results. "
    "HEADRACE_DEVICE=cpu keeps a script on the CPU"
)


def card(multiprocessors: int) -> Gpu:
    """A warp's loads are wide already, so an item needs no vectors."""
    return Gpu(256, 1024 * multiprocessors, lanes=1, library_flops=1 << 23)


@cache
def devices() -> list[Any]:
    """Raises Missing, or ModuleNotFoundError for the extra, unless there is one."""
    cuda = bindings("driver")
    drivers_owner.claim()
    try:
        cuda.cuInit(0)
    except CudaError as error:
        raise Missing(f"NVIDIA's driver finds no GPU to use: {error}") from None
    except RuntimeError:  # which is how cuda-bindings says that there is no such library
        raise Missing("NVIDIA's driver (libcuda.so.1) is not installed") from None
    for name in ("nvrtc", "cublasLt", "cudnn"):
        library_path(name)
    if (has := cuda.cuDriverGetVersion() // 1000) < (needed := bindings("nvrtc").nvrtcVersion()[0]):
        raise Missing(f"NVIDIA's driver is for CUDA {has}, and must be for CUDA {needed} or later")
    found, known = [*map(cuda.cuDeviceGet, range(cuda.cuDeviceGetCount()))], bindings("nvrtc").nvrtcGetSupportedArchs()
    if not (usable := [each for each in found if _architecture(each) in known]):
        listed = ", ".join(f"{describe(each).name} (sm_{_architecture(each)})" for each in found) or "no GPU"
        raise Missing(f"NVRTC compiles for sm_{min(known)} to sm_{max(known)}, but the driver finds {listed}")
    return usable


def _attribute(device: Any, name: str) -> int:
    cuda = bindings("driver")
    attribute = getattr(cuda.module.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(cuda.cuDeviceGetAttribute(attribute, device))


def _architecture(device: Any) -> int:
    return 10 * _attribute(device, "COMPUTE_CAPABILITY_MAJOR") + _attribute(device, "COMPUTE_CAPABILITY_MINOR")


def describe(device: Any) -> Description:
    cuda = bindings("driver")
    name = cuda.cuDeviceGetName(256, device).partition(b"\0")[0].decode()
    return Description(
        "GPU", name, _attribute(device, "MULTIPROCESSOR_COUNT"), cuda.cuDeviceTotalMem(device) >> 20, True
    )


def open_driver(device: Any, cache: Cache) -> "CudaDriver":
    announce(_UNTRIED)
    return CudaDriver(device, cache)


class CudaDriver:
    dialect = CUDA

    def __init__(self, device: Any, cache: Cache) -> None:
        self._context, self._cache, self._architecture = Context(device), cache, _architecture(device)
        self._cuda, about = self._context.cuda, describe(device)
        self.name, self.gpu = about.name, card(about.units)
        self._kernels: dict[str, Any] = {}
        self._largest_workspace = Allocation(0, 0)

    def allocate(self, size: int) -> Allocation:
        with self._context:
            return self._context.allocate(size)

    def upload(self, place: Place, array: Array) -> None:
        self._copy(self._cuda.cuMemcpyHtoDAsync, _address(place), address_of(array), array.nbytes)

    def download(self, place: Place, array: Array) -> None:
        self._copy(self._cuda.cuMemcpyDtoHAsync, address_of(array), _address(place), array.nbytes)

    def _copy(self, function: Callable[..., object], target: int, source: int, size: int) -> None:
        with self._context:
            try:
                function(target, source, size, self._context.stream)
            finally:  # even after an interruption, since the array may be freed
                self._cuda.cuStreamSynchronize(self._context.stream)

    def finish(self) -> None:
        with self._context:
            self._cuda.cuStreamSynchronize(self._context.stream)

    def build(self, sources: Mapping[str, bytes]) -> Mapping[str, Any]:
        """Each kernel is a module of its own, which stays loaded."""
        self._kernels |= {name: LibraryCall.parsed(text) for name, text in sources.items() if name.startswith(PREFIX)}
        new = [name for name in sources if name not in self._kernels]
        codes = cubins([sources[name].decode() for name in new], self._architecture, self._cache)
        with self._context:
            for name, code in zip(new, codes):
                self._kernels[name] = self._cuda.cuModuleGetFunction(self._cuda.cuModuleLoadData(code), name.encode())
        return {name: self._kernels[name] for name in sources}

    def prepare(self, calls: Sequence[Call], note: Callable[[], object], is_whole: bool) -> Callable[[], None]:
        with self._context:
            starts = [
                Start(x.wave, self._library_call(x), True)
                if isinstance(x.kernel, LibraryCall)
                else Start(x.wave, self._launch(x), False)
                for x in calls
            ]
        return Run(self._context, starts, note, is_whole, kept=calls)

    def _launch(self, call: Call) -> Callable[[Any], object]:
        """Each argument has a word, of which a size uses the first half. Pointers to those follow."""
        count = len(call.buffers) + len(call.sizes)
        words = (ctypes.c_int64 * (2 * count))(*map(_address, call.buffers), *call.sizes)
        words[count:] = [ctypes.addressof(words) + 8 * at for at in range(count)]
        launch = partial(self._cuda.cuLaunchKernel, call.kernel, call.tasks, 1, 1, call.items, 1, 1, 0)
        return lambda stream: launch(stream, ctypes.addressof(words) + 8 * count, 0)

    def _library_call(self, call: Call) -> Callable[[Any], object]:
        routine, uses_tf32 = call.kernel.routine, call.kernel.uses_tf32
        operands, numbers = call.kernel.bound([*map(_address, call.buffers[1:])], call.sizes)
        results, terms, *sizes = numbers
        if not terms:  # which the libraries refuse
            return partial(self._cuda.cuMemsetD8Async, operands[-1].address, 0, results * operands[-1].itemsize)
        if routine == "matmul":
            start = self._blas.matmul(operands, tuple(sizes), uses_tf32)
        else:
            start = self._dnn.convolution(_DIRECTIONS[routine], operands, tuple(sizes), uses_tf32)
        return lambda _: start()

    @cached_property
    def _blas(self) -> Blas:
        return Blas(int(self._context.stream), self._workspace)

    @cached_property
    def _dnn(self) -> Dnn:
        return Dnn(int(self._context.stream), self._workspace)

    def _workspace(self, size: int) -> Allocation:
        """One that has been outgrown lasts as long as the calls that were prepared with it."""
        if size > self._largest_workspace.size:
            self._largest_workspace = self._context.allocate(size)
        return self._largest_workspace


def _address(place: Place) -> int:
    return int(place[0].address) + place[1]
