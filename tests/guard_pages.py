"""Runs the kernels of real plans on copies of their buffers, each of which has memory to itself between guard pages.

The runner walks a plan as usual, but every launch calls Python. That runs its tasks twice: with each buffer at the
start of its pages, and then at their end. A fault is noted and its page is opened, so the kernel goes on and the test
fails afterwards. Each piece of scratch memory is a buffer too. The heap is a single one.
"""

import ctypes
import mmap
import signal
import sys
import threading
import traceback
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from unittest.mock import patch

import pytest
from graphs import backend

from headrace.backends.llvm import LlvmBackend, machine
from headrace.compiler import host
from headrace.compiler.assembly import Assembler
from headrace.compiler.frames import FRAME
from headrace.compiler.storage import HeapView
from headrace.kernels.expressions import AddressOf, Buffer, walk
from headrace.kernels.statements import Assign, each_statement
from headrace.runtime.plan import SCRATCH_BYTES, Header
from headrace.sizes import evaluate

GUARD_BYTES = 1 << 30
"""On each side, since a wrong stride may land far away."""
SYMBOL = "between_guard_pages"
_PROT_NONE, _SA_SIGINFO, _ADDRESS_IN_SIGINFO = 0, 4, 2
_WORDS = ctypes.POINTER(ctypes.c_int64)
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int, _WORDS, ctypes.c_int64, ctypes.c_void_p)
_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int, _WORDS, ctypes.c_void_p)
_libc = ctypes.CDLL(None)

counts = Counter()
"""Of the plans and the different kernels that have been loaded, and of the launches that have run."""
_launches = []
_faults = []
_in_use = []
_one_at_a_time = threading.Lock()


def _protect(address, size, access):
    assert not _libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access)


class Pages:
    def __init__(self, size):
        self._mapping = mmap.mmap(-1, size + 2 * GUARD_BYTES, mmap.MAP_PRIVATE)
        self.start = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping)) + GUARD_BYTES
        self.end = self.start + size
        self.close_guards()

    def close_guards(self):
        _protect(self.start - GUARD_BYTES, GUARD_BYTES, _PROT_NONE)
        _protect(self.end, GUARD_BYTES, _PROT_NONE)


@cache
def _pages(size, number):
    return Pages(size)


@dataclass
class Copy:
    buffer: Buffer
    original: int | None
    """Scratch memory has none."""
    size: int
    pages: Pages
    address: int = 0

    def place(self, is_at_end):
        self.address = self.pages.end - self.size if is_at_end else self.pages.start
        if self.original is None:
            ctypes.memset(self.address, 0xFF, self.size)  # NaN
        else:
            ctypes.memmove(self.address, self.original, self.size)


@cache
def _loaded(symbol, code):
    counts["kernels"] += 1
    return machine.Library([code], [symbol])


def _compiled(kernel, target):
    """Its scratch buffers become arguments. Also gives the buffers that those stand for in this call of it."""
    own, objects = replace(kernel.original or kernel, scratch=()), {}
    symbol = backend(target.name, 1).compile(own, objects)
    given = dict(zip((kernel.original or kernel).arguments, kernel.arguments))
    return _KERNEL(_loaded(symbol, objects[symbol]).addresses[symbol]), [given.get(x, x) for x in own.arguments]


def _left_in_place(kernel):
    """The frame has no size, and a handle is made of real addresses."""
    own = kernel.original or kernel
    values = [value for each in each_statement(own.body) if isinstance(each, Assign) for value in each.values]
    addressed = {each.buffer for each in walk(values) if isinstance(each, AddressOf)}
    return {FRAME, *(now for first, now in zip(own.arguments, kernel.arguments) if first in addressed)}


class GuardedLaunch:
    """Its arguments are its number, its tasks, the heap's bounds, the kernel's own, and the bytes of each buffer."""

    def __init__(self, kernel, target):
        self.kernel, self._in_place = kernel, _left_in_place(kernel)
        self._buffers = [each for each in kernel.arguments if isinstance(each, Buffer)]
        self._scratch = {each: evaluate(each.bytes, {}) for each in (kernel.original or kernel).scratch}
        assert sum(self._scratch.values()) <= SCRATCH_BYTES
        self._call, self._parameters = _compiled(kernel, target)
        self._number = len(_launches)
        _launches.append(self)

    def in_place_of(self, launch, setup):
        sizes = (setup.slot(each.bytes) for each in self._buffers)
        head = setup.slot(self._number), launch.tasks, Header.HEAP.value, Header.ARENA_END.value
        return launch._replace(tasks=setup.slot(1), arguments=(*head, *launch.arguments, *sizes))

    def run(self, words):
        count = len(self.kernel.arguments)
        (tasks, heap, heap_end), given = words[1:4], dict(zip(self.kernel.arguments, words[4 : 4 + count]))
        sizes = words[4 + count : 4 + count + len(self._buffers)]
        spans = {
            buffer: (heap, heap_end - heap) if isinstance(buffer, HeapView) else (given[buffer], size)
            for buffer, size in zip(self._buffers, sizes)
            if buffer not in self._in_place
        }
        copies = _copies_of(spans | {buffer: (None, size) for buffer, size in self._scratch.items()})
        counts["launches"] += tasks > 0
        for is_at_end in [False, True] if self.kernel.writes.isdisjoint(self._in_place) else [True]:
            for copy in _in_use:
                copy.place(is_at_end)
            moved = {x: copy.address + given.get(x, 0) - (copy.original or 0) for x, copy in copies.items()}
            arguments = (ctypes.c_int64 * len(self._parameters))(*map((given | moved).get, self._parameters))
            has_failed = any(self._call(arguments, task, None) for task in range(tasks))
        for copy in (copies[each] for each in self.kernel.writes if each in copies):
            ctypes.memmove(copy.original, copy.address, copy.size)
        return has_failed

    def __str__(self):
        return " for ".join([f"the kernel {self.kernel.name}", *(site.subject for site in self.kernel.sites[:1])])


def _copies_of(spans):
    """Buffers that are written over one another share a copy."""
    taken, copies, by_span = Counter(), {}, {}
    for buffer, (address, size) in spans.items():
        assert size >= 0
        if (key := (address or buffer, size)) not in by_span:
            capacity = size and max(1 << (size - 1).bit_length(), mmap.PAGESIZE)
            by_span[key] = Copy(buffer, address, size, _pages(capacity, taken[capacity]))
            taken[capacity] += 1
        copies[buffer] = by_span[key]
    _in_use[:] = by_span.values()
    return copies


@_KERNEL
def _run_launch(words, task, scratch):
    with _one_at_a_time:
        launch, known = _launches[words[0]], len(_faults)
        try:
            return launch.run(words)
        except Exception:
            _faults.append(traceback.format_exc())
            return 1
        finally:
            if len(_faults) > known:
                _faults[known:] = [f"{launch} {_faults[known]}"]
                for copy in _in_use:
                    copy.pages.close_guards()


@_HANDLER
def _on_fault(number, info, context):
    """A kernel runs without the GIL and holds no lock, so Python may interrupt it."""
    address = info[_ADDRESS_IN_SIGINFO]
    for copy in _in_use:
        if copy.pages.start - GUARD_BYTES <= address < copy.pages.end + GUARD_BYTES:
            _faults.append(f"touched byte {address - copy.address} of {copy.buffer.name}, which has {copy.size}")
            return _protect(address - address % mmap.PAGESIZE, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    _libc.signal(number, None)  # it comes again, and ends the process


class _Action(ctypes.Structure):
    _fields_ = ("handler", _HANDLER), ("mask", ctypes.c_char * 128), ("flags", ctypes.c_int), ("end", ctypes.c_void_p)


def _guarded_wave(wave_of, assembler, kernels, setup, changes_inputs):
    with patch.object(assembler, "symbol", lambda kernel: SYMBOL):
        wave = wave_of(assembler, kernels, setup, changes_inputs)
    guarded = (GuardedLaunch(kernel, assembler._target) for kernel in kernels)
    launches = tuple(each.in_place_of(launch, setup) for each, launch in zip(guarded, wave.launches))
    return wave._replace(worth_sharing=setup.slot(0), launches=launches)


@contextmanager
def guard_pages():
    """Guards the plans for this processor that are made within it, and fails at its end if a kernel has strayed."""
    if sys.platform != "linux":
        pytest.skip("signals are handled as on Linux")
    plain_wave, plain_load, before = Assembler._wave, LlvmBackend.load, _Action()

    def wave(assembler, *arguments, **options):
        runs_here = assembler._target.gpu is None and assembler._target.name in machine.host_targets()
        return (partial(_guarded_wave, plain_wave) if runs_here else plain_wave)(assembler, *arguments, **options)

    def load(device, objects):
        counts["plans"] += 1
        library = plain_load(device, objects)
        library.addresses[SYMBOL] = ctypes.cast(_run_launch, ctypes.c_void_p).value
        return library

    _libc.sigaction(signal.SIGSEGV, ctypes.byref(_Action(_on_fault, b"", _SA_SIGINFO)), ctypes.byref(before))
    try:
        with (
            patch.object(Assembler, "_wave", wave),
            patch.object(LlvmBackend, "load", load),
            patch.object(host, "_source_digest", partial(str, uuid.uuid4())),  # for plans of its own in the cache
        ):
            yield
    finally:
        _libc.sigaction(signal.SIGSEGV, ctypes.byref(before), None)
        faults, _faults[:] = list(dict.fromkeys(_faults)), []
        assert not faults, "\n".join(faults)
