"""Compiles kernels for a CPU, through the code cache, and runs plans on the thread pool."""

import ctypes
import mmap
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from headrace.backends.llvm import machine, runner
from headrace.backends.llvm.background import Background
from headrace.backends.llvm.printer import ENTRY, print_kernel
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.runtime.cache import Cache, digest
from headrace.runtime.executable import Executable
from headrace.runtime.plan import SCRATCH_BYTES, WALK, Plan
from headrace.runtime.profiling import Operator
from headrace.runtime.scope import ALIGNMENT

_POOL_BYTES, _QUEUE_BYTES = 1024, 128
_ADDRESS, _WORD = ctypes.c_void_p, ctypes.c_int64


def _keep_forever(thing: Any) -> None:
    """Workers outlive the interpreter, so their code and memory must too."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def _memory_for_workers(size: int) -> int:
    """Zeroed, and aligned to a page."""
    block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    _keep_forever(block)
    return ctypes.addressof(ctypes.c_char.from_buffer(block))


class LlvmBackend:
    """A `runtime.device.Device`, and the compiler of its kernels."""

    def __init__(self, target: Target, cache: Cache, other: machine.Machine | None = None) -> None:
        """Given an `other` machine to compile for, it may be unable to run the code."""
        self.target = target
        self.machine = other or machine.machine_for(target.name)
        self.identity = repr((target, self.machine, machine.VERSION))
        self._cache = cache
        self._runner_object = b""
        self._runner: dict[str, int] = {}
        self._libraries: WeakValueDictionary[frozenset[str], machine.Library] = WeakValueDictionary()
        self._forget_pool()
        os.register_at_fork(after_in_child=self._forget_pool)

    def compile(self, kernel: Kernel, objects: dict[str, bytes], background: Background | None = None) -> str:
        """Its symbol, which equal kernels share. `objects` gets the one that defines it, now or in the `background`."""
        text = print_kernel(kernel, self.machine.address_bits)
        symbol = f"kernel_{digest(text)[:24]}"

        def generate() -> None:
            objects[symbol] = self._object(text.replace(ENTRY, symbol))

        if symbol not in objects:
            objects[symbol] = b""
            if background is None:
                generate()
            else:
                background.add(generate)
        return symbol

    def runner_object(self) -> bytes:
        self._runner_object = self._runner_object or self._object(runner.runner_text(self.machine))
        return self._runner_object

    def _object(self, text: str) -> bytes:
        key = digest(text, repr(self.machine), machine.VERSION)
        if (code := self._cache.get(key)) is None:
            code = machine.compile_object(text, self.machine)
            self._cache.put(key, code)
        return code

    def executable(self, plan: Plan, operators: Sequence[Operator] = ()) -> Executable:
        self.runner()  # so that loading it counts as compiling
        return Executable(plan, self, operators)

    def load(self, objects: Mapping[str, bytes]) -> machine.Library:
        """Equal plans share their code. LLVM keeps a little of each library for good, and a server loads many."""
        if (library := self._libraries.get(symbols := frozenset(objects))) is None:
            library = self._libraries[symbols] = machine.Library(objects.values(), list(objects))
            library.addresses[WALK] = self._runner_addresses()[WALK]
        return library

    def _runner_addresses(self) -> dict[str, int]:
        if not self._runner:
            library = machine.Library([self.runner_object()], runner.SYMBOLS)
            _keep_forever(library)
            self._runner = library.addresses
        return self._runner

    def _forget_pool(self) -> None:
        """A forked child has none of the threads, and perhaps a lock that one of them held."""
        self._lock = threading.Lock()
        self._open: tuple[Callable[[int], int], int] | None = None

    def runner(self) -> tuple[Callable[[int], int], int]:
        if self._open is None:
            with self._lock:
                self._open = self._open or self._open_pool()
        return self._open

    def _open_pool(self) -> tuple[Callable[[int], int], int]:
        threads, addresses = self.target.threads, self._runner_addresses()
        pool = _memory_for_workers(_POOL_BYTES + threads * _QUEUE_BYTES)
        ctypes.CFUNCTYPE(None, _ADDRESS, _WORD)(addresses["headrace_open_pool"])(pool, threads)
        add_worker = ctypes.CFUNCTYPE(None, _ADDRESS, _WORD, _ADDRESS)(addresses["headrace_add_worker"])
        for queue in range(1, threads):
            add_worker(pool, queue, _memory_for_workers(ALIGNMENT + SCRATCH_BYTES))
        return ctypes.CFUNCTYPE(ctypes.c_int, _ADDRESS)(addresses["headrace_run"]), pool
