"""A plan that has been loaded and can be called, from any number of threads."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace.runtime.device import Device, Library
from headrace.runtime.host import Answers
from headrace.runtime.lasting import Lasting
from headrace.runtime.pages import return_freed_memory
from headrace.runtime.plan import SCRATCH_BYTES, Header, Plan, Status, Wave, encode
from headrace.runtime.profiling import Activity, Operator
from headrace.runtime.profiling.recording import recorder
from headrace.runtime.profiling.task_log import Listing
from headrace.runtime.scope import ALIGNMENT, Array, Storage, address_of, aligned_empty
from headrace.runtime.stored import Stored

_SETUP = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
"""It keeps the GIL, which would take longer to get back than it runs."""
_BYTE = np.dtype("uint8")
_WORD_BYTES = 8
_FIRST_ARENA_BYTES = 8 << 20
"""Pages that are never touched cost nothing."""

# Plain integers, since looking up an enumeration's member takes a visible share of a small step.
_POSITION, _POOL, _SIZES = int(Header.POSITION), int(Header.POOL), len(Header)
_HEAP, _SHORTFALL, _STALE = int(Header.HEAP), int(Header.SHORTFALL), int(Header.STALE)
_DONE, _PAUSED = int(Status.DONE), int(Status.PAUSED)


class CheckFailed(Exception):
    """A kernel found bad data. No input has been changed."""


class _Workspace:
    """Scratch memory and then an arena, which one call at a time uses, whatever its plan."""

    def __init__(self) -> None:
        self.arena_bytes = -1
        self.reserve(_FIRST_ARENA_BYTES)

    def reserve(self, arena_bytes: int) -> None:
        """The old pages go before any new one is touched."""
        if arena_bytes > self.arena_bytes:
            arena_bytes += arena_bytes // 8  # so as not to move again for slightly larger sizes
            return_freed_memory()
            self.memory = Storage(aligned_empty((SCRATCH_BYTES + arena_bytes,), _BYTE))
            self.arena_bytes = arena_bytes
            self.end = self.memory.address + SCRATCH_BYTES + arena_bytes // ALIGNMENT * ALIGNMENT
            self.identity = object()


_idle_workspaces: list[_Workspace] = []


class Frame:
    def __init__(self, plan: Plan, library: Library) -> None:
        self._results, self._setup = plan.results, _SETUP(library.addresses[plan.setup])
        self.words: Any = (ctypes.c_int64 * plan.frame_length)()
        self.lasting: Lasting | None = None
        self.address = self.words[Header.FRAME] = ctypes.addressof(self.words)
        self.prepared_for: tuple[list[int], object] | None = None
        self.results: list[tuple[tuple[int, ...], np.dtype[np.generic]]] = []

    def set_up(self, sizes: list[int], arena: int) -> bool:
        """Says whether the plan serves `sizes`."""
        self.prepared_for = None
        self.words[_SIZES : _SIZES + len(sizes)] = sizes
        self.words[Header.ARENA] = arena
        return not self._setup(self.address + Header.FRAME * _WORD_BYTES, 0, None)

    def result_types(self) -> list[tuple[tuple[int, ...], np.dtype[np.generic]]]:
        """Of those that the caller makes room for."""
        return [
            (tuple(self.words[slot] for slot in shape), np.dtype(dtype))
            for _, dtype, shape, address in self._results
            if address is None
        ]


class Executable:
    def __init__(self, plan: Plan, device: Device, operators: Sequence[Operator] = ()) -> None:
        """`operators` are what the plan's costs refer to by number."""
        self._plan, self._device = plan._replace(objects={}), device
        self._library = device.load(plan.objects)
        self._constants = [Storage.copy_of(np.frombuffer(data, _BYTE)) for data in plan.constants]
        self._constant_addresses = [constant.address for constant in self._constants]
        self._idle_frames: list[Frame] = []
        self._latest_lasting: Lasting | None = None
        self.steady, self.overwritten = plan.steady, plan.overwritten
        self.calls_python = bool(plan.requests)
        self.labels = [result.label for result in plan.results]

        encoded = encode(plan.code, self._library.addresses)
        self._code = Storage(np.array([word for words in encoded for word in words], np.int64))
        self._listing = Listing(plan.code, self._code.address, operators)
        changing = (number for number, each in enumerate(plan.code) if isinstance(each, Wave) and each.changes_inputs)
        self._first_change = sum(map(len, encoded[: next(changing, len(encoded))]))
        self._in_arena = [(number, result) for number, result in enumerate(plan.results) if result.address is not None]

    def serves(self, sizes: list[int]) -> bool:
        frame = self._take_frame()
        try:
            return frame.set_up(sizes, 0)
        finally:
            self._idle_frames.append(frame)

    def run(self, sizes: list[int], fed: Sequence[Array], stored: Stored, offsets: Sequence[Array]) -> list[Array]:
        """The plan's inputs are the feeds, what is stored, and then the offsets of sequences."""
        addresses = [*map(address_of, fed), *stored.addresses, *map(address_of, offsets)]
        try:
            return self(sizes, addresses, stored.versions_at(self.steady, len(fed)))
        finally:
            for at in self.overwritten:
                stored.storages[at - len(fed)].changed()

    def finish(self) -> None:
        """Nothing is left running after a call."""

    def __call__(self, sizes: list[int], inputs: list[int], versions: list[int] | None = None) -> list[Array]:
        """`sizes` are ones that it serves, `inputs` are addresses, and `versions` are those of the steady inputs."""
        frame = self._take_frame()
        try:
            workspace = _idle_workspaces.pop()
        except IndexError:
            workspace = _Workspace()
        try:
            words = frame.words
            is_stale = words[_STALE] = bool(self.steady) and not self._find_lasting(frame, versions)
            answers = Answers(words) if self._plan.requests else None
            while True:
                if frame.prepared_for != (sizes, workspace.identity):
                    self._prepare(frame, sizes, workspace)
                results = [np.empty(shape, dtype) for shape, dtype in frame.results]
                addresses = [*inputs, *map(address_of, results), *self._constant_addresses]
                first = _SIZES + len(sizes)
                words[first : first + len(addresses)] = addresses
                run, words[_POOL] = self._device.runner()
                if recorder.listeners:
                    run = partial(recorder.run, run, self._listing, words)
                words[_POSITION], words[_HEAP], words[_SHORTFALL] = 0, workspace.end, 0
                if self._run_to_end(run, frame) if answers is None else self._run_serving(run, frame, answers):
                    break
                if words[_SHORTFALL] <= 0:
                    raise CheckFailed
                # No input is changed until all memory has been found, so the step can simply start again.
                workspace.reserve(2 * (workspace.arena_bytes + words[_SHORTFALL]))
            if is_stale and frame.lasting is not None:
                frame.lasting.complete(versions)
                self._latest_lasting = frame.lasting
            for number, (_, dtype, shape, address) in self._in_arena:
                results.insert(number, np.empty([words[slot] for slot in shape], dtype))
                ctypes.memmove(address_of(results[number]), words[address], results[number].nbytes)
            return results
        finally:
            self._idle_frames.append(frame)
            _idle_workspaces.append(workspace)

    def _find_lasting(self, frame: Frame, versions: list[int] | None) -> bool:
        """Gives the frame one, and says whether that has been computed from those weights already."""
        own, latest = frame.lasting, self._latest_lasting
        is_fresh = (
            versions is not None
            and latest is not None
            and (latest.versions == versions if latest is own else latest.share(versions))
        )
        if is_fresh or own is None or not own.reclaim():
            frame.lasting = latest if is_fresh else Lasting(*self._plan.lasting_bytes)
        if frame.lasting is not None and frame.lasting is not own:
            frame.words[Header.LASTING], frame.prepared_for = frame.lasting.address, None
        return is_fresh

    def _take_frame(self) -> Frame:
        try:
            return self._idle_frames.pop()
        except IndexError:
            return Frame(self._plan, self._library)

    def _prepare(self, frame: Frame, sizes: list[int], workspace: _Workspace) -> None:
        words = frame.words
        while True:
            if not frame.set_up(sizes, workspace.memory.address + SCRATCH_BYTES):
                raise ValueError(f"the plan does not serve the sizes {sizes}")
            if words[Header.ARENA_BYTES] <= workspace.arena_bytes:
                break
            workspace.reserve(words[Header.ARENA_BYTES])
        words[Header.CODE], words[Header.SCRATCH] = self._code.address, workspace.memory.address
        words[Header.ARENA_END] = workspace.end
        frame.results, frame.prepared_for = frame.result_types(), (sizes, workspace.identity)

    def _run_serving(self, run: Callable[[int], int], frame: Frame, answers: Answers) -> bool:
        """As `_run_to_end`, for a plan that calls Python. No input is changed before the last such call."""
        words, answers.count = frame.words, 0
        while True:
            words[Header.REQUEST] = 0
            if (is_done := self._run_to_end(run, frame)) or not words[Header.REQUEST]:
                return is_done
            with recorder.span(Activity.HOST):
                answers.serve(self._plan.requests[words[Header.REQUEST] - 1])
            words[_POSITION] += int(self._code.array[words[_POSITION]])

    def _run_to_end(self, run: Callable[[int], int], frame: Frame) -> bool:
        """Whether it succeeded. The runner pauses now and then, so that Python can handle signals."""
        try:
            while (status := run(frame.address)) == _PAUSED:
                pass
        except BaseException:
            # Interrupted with some parameters updated: finish, so that a handler saves a whole step.
            if frame.words[_POSITION] > self._first_change:
                while run(frame.address) == _PAUSED:
                    pass
            raise
        return status == _DONE
