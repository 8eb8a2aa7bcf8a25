"""Walks a plan whose kernels run on a GPU, but for its setup kernels, routines and host calls."""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.runtime.accelerator import Call
from headrace.runtime.host import Answers, Request
from headrace.runtime.plan import SCRATCH_BYTES, WHOLE_HEAP, Header, Jump, Launch, Plan, Status, Wave, launch_positions
from headrace.runtime.profiling import Activity, Operator
from headrace.runtime.profiling.recording import recorder
from headrace.runtime.profiling.task_log import Listing, TaskLog, now
from headrace.runtime.residence import Memory, Residence
from headrace.runtime.scope import Storage, aligned_empty

MOST_ELEMENTS = 2**31 - 2**16
"""A GPU's indices have 32 bits, and the last task's items may count past the end."""

REGION_BITS = 40
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_POSITION, _FRAME = int(Header.POSITION), int(Header.FRAME)


class Regions:
    """OpenCL's memory has no addresses, so a frame holds made-up ones: a region's number, and a distance into it."""

    def __init__(self) -> None:
        self.memories: list[Memory] = []

    @staticmethod
    def address(region: int) -> int:
        return region << REGION_BITS

    def find(self, address: int) -> tuple[Memory, int]:
        return self.memories[address >> REGION_BITS], address & (1 << REGION_BITS) - 1

    def on_host(self, address: int) -> int:
        memory, start = self.find(address)
        return memory.on_host(start)


def is_offloaded(launch: Launch) -> bool:
    return launch.needs is not None and launch.needs.items > 0


def split_objects(plan: Plan) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The sources of its kernels for the GPU, and the objects of those for the processor."""
    offloaded = {launch.kernel for _, launch in launch_positions(plan.code) if is_offloaded(launch)}
    sources = {name: text for name, text in plan.objects.items() if name in offloaded}
    return sources, {name: code for name, code in plan.objects.items() if name not in sources}


@dataclass(eq=False)
class _Batch:
    """Launches that follow one another on the GPU, or a single one on the processor."""

    position: int
    """That of the first, as a profile knows it."""
    changes_inputs: bool
    launches: list[Launch] = field(default_factory=list)
    waves: list[int] = field(default_factory=list)

    def complete(self) -> None:
        self.is_offloaded = is_offloaded(self.launches[0])
        self.can_fail = any(x.needs is not None and x.needs.can_fail for x in self.launches)
        self.words_used = itemgetter(*{slot for x in self.launches for slot in (x.tasks, *x.arguments)})


def _batched(code: Sequence[Wave | Jump], are_single: bool) -> list[_Batch | Jump]:
    """A batch ends where a jump lands, and before the first change to an input."""
    steps: list[_Batch | Jump] = []
    landings = {each.target for each in code if isinstance(each, Jump)}
    numbers, positions, changes, batch = [], launch_positions(code), False, None
    for number, each in enumerate(code):
        numbers.append(len(steps))
        if isinstance(each, Jump) or number in landings or (each.changes_inputs and not changes):
            batch = None
        if isinstance(each, Jump):
            steps.append(each)
            continue
        changes = changes or each.changes_inputs
        for launch, (position, _) in zip(each.launches, positions):
            if batch is None or not is_offloaded(launch):
                steps.append(batch := _Batch(position, changes))
            batch.launches.append(launch)
            batch.waves.append(number)
            if are_single or not is_offloaded(launch):
                batch = None
    numbers.append(len(steps))
    for step in steps:
        if isinstance(step, _Batch):
            step.complete()
    return [step._replace(target=numbers[step.target]) if isinstance(step, Jump) else step for step in steps]


class Walker:
    """A kernel on the GPU that fails only sets a word. That is read before anything could be harmed by going on."""

    def __init__(
        self,
        plan: Plan,
        kernels: Mapping[str, Any],
        gpu: Residence,
        words: Any,
        regions: Regions,
        operators: Sequence[Operator],
    ) -> None:
        self._requests, self._kernels = plan.requests, kernels
        self._gpu, self._words, self._regions = gpu, words, regions
        self._listing = Listing(plan.code, 0, operators)
        self._steps = cache(partial(_batched, plan.code))
        self.begin_step()

    def begin_step(self) -> None:
        self._answers = Answers(self._words, self._regions.on_host)
        self.has_changed_inputs = False

    def walk(self) -> bool:
        """From the beginning. Says whether it succeeded."""
        self._gpu.has_failed()  # an interrupted step may have left that unread
        self._words[_POSITION], self._answers.count = 0, 0
        is_profiled = bool(recorder.listeners)
        go_on = partial(self._go_on, self._steps(is_profiled))
        try:
            while True:
                self._words[Header.REQUEST] = 0
                status = recorder.logged(go_on, self._listing) if is_profiled else go_on(None)
                if self._words[Header.REQUEST]:
                    self._serve(self._requests[self._words[Header.REQUEST] - 1])
                    self._words[_POSITION] += 1
                elif status != Status.PAUSED:
                    return status == Status.DONE
        except BaseException:
            if self.has_changed_inputs:  # finish, so that a signal's handler saves a whole step
                go_on(None)
            raise

    def _go_on(self, steps: Sequence[_Batch | Jump], log: TaskLog | None) -> Status:
        words, gpu = self._words, self._gpu
        while (number := words[_POSITION]) < len(steps):
            if isinstance(step := steps[number], Jump):
                words[_POSITION] = number + 1 if words[step.unless] else step.target
                continue
            if log is not None and log.is_full:
                return Status.PAUSED
            if (not step.is_offloaded or (step.changes_inputs and not self.has_changed_inputs)) and gpu.has_failed():
                return Status.FAILED
            run = self._prepared(step, number) if step.is_offloaded else None
            start = 0 if log is None else now()
            self.has_changed_inputs |= step.changes_inputs
            if run is not None:
                gpu.may_have_failed |= step.can_fail
                run()
            elif self._run_on_host(step.launches[0]):
                words[_POSITION] = number + 1
            else:
                return Status.FAILED
            if log is not None:
                gpu.driver.finish()
                log.append(step.position, start, words)
        return Status.FAILED if gpu.has_failed() else Status.DONE

    def _prepared(self, batch: _Batch, number: int) -> Callable[[], None]:
        gpu, key = self._gpu, (batch.words_used(self._words), self._regions.memories)
        if (known := gpu.prepared.get(batch)) is None or known[0] != key:
            calls = [self._call(*each) for each in zip(batch.launches, batch.waves) if self._words[each[0].tasks]]
            advance = partial(self._words.__setitem__, _POSITION, number + 1)
            with gpu.finding_room("a library's workspace"):
                known = gpu.prepared[batch] = key, gpu.driver.prepare(calls, advance, batch.changes_inputs)
        return known[1]

    def _call(self, launch: Launch, wave: int) -> Call:
        assert launch.needs is not None
        words, (items, _, buffers) = self._words, launch.needs
        values, tasks = [words[slot] for slot in launch.arguments], words[launch.tasks]
        sizes = values[len(buffers) :]
        if (most := max(tasks * items, *sizes, *(words[x[0]] for x in buffers if x[0] != WHOLE_HEAP))) > MOST_ELEMENTS:
            message = f"{self._gpu.driver.name} takes tensors of up to {MOST_ELEMENTS:,} elements, but one has {most:,}"
            raise user_line().error(message, "use a smaller batch, or run on the CPU")
        places = [(memory.handle, start) for memory, start in map(self._regions.find, values[: len(buffers)])]
        return Call(self._kernels[launch.kernel], tasks, items, [(self._gpu.failed.handle, 0), *places], sizes, wave)

    def _run_on_host(self, launch: Launch) -> bool:
        """On copies of its buffers. Says whether it succeeded."""
        assert launch.needs is not None
        words, regions = self._words, self._regions
        arguments, written = [words[slot] for slot in launch.arguments], []
        for at, (size, itemsize, is_written) in enumerate(launch.needs.buffers if words[launch.tasks] else ()):
            if launch.arguments[at] == _FRAME:
                continue
            first = words[Header.HEAP] if size == WHOLE_HEAP else arguments[at]
            length = words[Header.ARENA_END] - first if size == WHOLE_HEAP else words[size] * itemsize
            memory, start = regions.find(first)
            memory.to_host(start, length)
            written += [partial(memory.from_host, start, length)] * is_written
            arguments[at] = regions.on_host(arguments[at])

        kernel, given = _KERNEL(self._kernels[launch.kernel]), (ctypes.c_int64 * len(arguments))(*arguments)
        if any(kernel(given, task, _scratch(self._gpu).address) for task in range(words[launch.tasks])):
            return False
        for write in written:
            write()
        return True

    def _serve(self, request: Request) -> None:
        def spans(tensors: Sequence[tuple[str, tuple[int, ...], int]]) -> Iterator[tuple[Memory, int, int]]:
            for dtype, shape, address in tensors:
                size = math.prod(self._words[slot] for slot in shape) * np.dtype(dtype).itemsize
                yield *self._regions.find(self._words[address]), size

        with recorder.span(Activity.HOST):
            for memory, start, size in spans(request.inputs):
                memory.to_host(start, size)
            self._answers.serve(request)
            for memory, start, size in spans(request.outputs):
                memory.from_host(start, size)


@cache
def _scratch(gpu: Residence) -> Storage:
    return Storage(aligned_empty((SCRATCH_BYTES,), np.dtype("uint8")))
