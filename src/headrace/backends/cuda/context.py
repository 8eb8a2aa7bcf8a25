"""A GPU's context, with the streams, events and memory that live in it."""

import ctypes
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from headrace.backends.cuda.bindings import CudaError, bindings

_SIDE_STREAMS = 3


class Allocation:
    """ctypes takes it as a pointer."""

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size, self._as_parameter_ = address, size, ctypes.c_void_p(address)


class Context:
    """The device's primary one. It is current only inside `with`, so the libraries that share it notice nothing."""

    def __init__(self, device: Any) -> None:
        self.cuda = cuda = bindings("driver")
        self._context = cuda.cuDevicePrimaryCtxRetain(device)
        self._unused_memory: deque[int] = deque()
        self._unused_graphs: deque[Any] = deque()
        apart, untimed = (
            cuda.module.CUstream_flags.CU_STREAM_NON_BLOCKING,
            cuda.module.CUevent_flags.CU_EVENT_DISABLE_TIMING,
        )
        with self:
            self.stream, *self.side_streams = (cuda.cuStreamCreate(apart) for _ in range(1 + _SIDE_STREAMS))
            self.event = cuda.cuEventCreate(untimed)

    def __enter__(self) -> None:
        self.cuda.cuCtxPushCurrent(self._context)

    def __exit__(self, *_: object) -> None:
        self.cuda.module.cuCtxPopCurrent()

    def allocate(self, size: int) -> Allocation:
        """Finalizers may run on any thread, in a capture or in a forked child. So they only list what is freed here."""
        if self._unused_memory:
            self.cuda.cuStreamSynchronize(self.stream)
        _drain(self._unused_memory, self.cuda.cuMemFree)
        try:
            made = Allocation(int(self.cuda.cuMemAlloc(size)), size)
        except CudaError as error:
            if error.status != "CUDA_ERROR_OUT_OF_MEMORY":
                raise
            free, total = self.cuda.cuMemGetInfo()
            raise MemoryError(f"{free / 1e6:,.0f} of its {total / 1e6:,.0f} MB are free") from None
        weakref.finalize(made, self._unused_memory.append, made.address)
        return made

    def captured(self, start: Callable[[], None], owner: object) -> Any:
        """A graph of what `start` puts on the streams, which lasts as long as `owner`."""
        cuda = self.cuda
        _drain(self._unused_graphs, cuda.cuGraphExecDestroy)
        try:  # even around the two calls, or an interruption could leave the stream capturing for ever
            # Relaxed, since a library may load its kernels as it is first called.
            cuda.cuStreamBeginCapture(self.stream, cuda.module.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            start()
            graph = cuda.cuStreamEndCapture(self.stream)
        except BaseException:
            if not int((ended := cuda.module.cuStreamEndCapture(self.stream))[0]):
                cuda.cuGraphDestroy(ended[1])
            raise
        try:
            executable = cuda.cuGraphInstantiate(graph, 0)
        finally:
            cuda.cuGraphDestroy(graph)
        weakref.finalize(owner, self._unused_graphs.append, executable)
        return executable

    def wait(self, stream: Any, other: Any) -> None:
        """What is put on `stream` from now on waits for all that is on the other."""
        self.cuda.cuEventRecord(self.event, other)
        self.cuda.cuStreamWaitEvent(stream, self.event, 0)


def _drain(unused: deque[Any], destroy: Callable[[Any], object]) -> None:
    while unused:
        destroy(unused.popleft())
