"""Compiles plans for a device with its own memory. The processor keeps the kernels that are not for that."""

from collections.abc import Sequence
from dataclasses import replace

from headrace.backends.c import ENTRY, Dialect, print_kernel
from headrace.backends.library_calls import PREFIX, print_call
from headrace.backends.llvm import LlvmBackend
from headrace.backends.llvm.background import Background
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Gpu
from headrace.runtime.cache import digest
from headrace.runtime.offloaded import Offloaded
from headrace.runtime.plan import Plan
from headrace.runtime.profiling import Operator
from headrace.runtime.residence import Residence


def add_source(kernel: Kernel, dialect: Dialect, sources: dict[str, bytes]) -> str:
    """Its symbol, which equal kernels share. `sources` gets the text that defines it."""
    call = print_call(kernel)
    text = call or print_kernel(kernel, dialect)
    symbol = (PREFIX if call else "kernel_") + digest(text)[:24]
    sources[symbol] = text.replace(ENTRY, symbol).encode()
    return symbol


class OffloadingBackend:
    def __init__(self, residence: Residence, gpu: Gpu, dialect: Dialect, host: LlvmBackend) -> None:
        """`host` has one thread."""
        self._residence, self._dialect, self._host = residence, dialect, host
        self.target = replace(host.target, gpu=gpu, dot=None)
        self.identity = repr((host.identity, gpu, dialect))

    def compile(self, kernel: Kernel, objects: dict[str, bytes], background: Background | None = None) -> str:
        if kernel.items:
            return add_source(kernel, self._dialect, objects)
        return self._host.compile(kernel, objects, background)

    def executable(self, plan: Plan, operators: Sequence[Operator] = ()) -> Offloaded:
        return Offloaded(plan, self._residence, self._host, operators)
