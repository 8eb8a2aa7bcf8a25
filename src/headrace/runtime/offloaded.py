"""A plan that has been loaded for a GPU. Parameters stay there between calls."""

from collections.abc import Sequence

import numpy as np

from headrace.runtime.device import Device
from headrace.runtime.executable import CheckFailed, Frame
from headrace.runtime.plan import Header, Plan
from headrace.runtime.profiling import Operator
from headrace.runtime.residence import Memory, Residence
from headrace.runtime.scope import ALIGNMENT, Array
from headrace.runtime.stored import Stored
from headrace.runtime.walking import Regions, Walker, split_objects

_ARENA, _LASTING, _FIRST_GIVEN = range(3)
"""Regions. The inputs, results and constants follow, in the frame's order."""


class Offloaded:
    """Calls take turns, since they share the device's arena."""

    def __init__(self, plan: Plan, gpu: Residence, host: Device, operators: Sequence[Operator] = ()) -> None:
        self._plan, self._gpu = plan._replace(objects={}), gpu
        self.overwritten, self.labels = plan.overwritten, [result.label for result in plan.results]
        self.calls_python = bool(plan.requests)
        sources, objects = split_objects(plan)
        self._library = host.load(objects)
        self._frame = Frame(plan, self._library)
        self._regions = Regions()
        with gpu:
            kernels = {**gpu.driver.build(sources), **self._library.addresses}
            self._lasting = Memory(gpu, plan.lasting_bytes[0])
            self._constants = [gpu.holding(np.frombuffer(data, np.uint8)) for data in plan.constants]
        self._walker = Walker(self._plan, kernels, gpu, self._frame.words, self._regions, operators)
        self._versions: list[int] | None = None
        """Of the weights that what lasts follows from."""
        self._staging: dict[int, Memory] = {}
        """For feeds and results, by region. They stay where they are, so that prepared calls stay valid."""

    def serves(self, sizes: list[int]) -> bool:
        with self._gpu:
            return self._set_up(sizes)

    def run(self, sizes: list[int], fed: Sequence[Array], stored: Stored, offsets: Sequence[Array]) -> list[Array]:
        """As `Executable.run`."""
        gpu, words, plan = self._gpu, self._frame.words, self._plan
        with gpu:
            if not self._set_up(sizes):
                raise ValueError(f"the plan does not serve the sizes {sizes}")
            gpu.reserve(words[Header.ARENA_BYTES] + ALIGNMENT)
            self._give(len(sizes), fed, stored, offsets)
            versions = stored.versions_at(plan.steady, len(fed))
            words[Header.STALE], self._versions = versions != self._versions, None
            try:
                self._walk()
            finally:
                for at in plan.overwritten if self._walker.has_changed_inputs else ():
                    storage = stored.storages[at - len(fed)]
                    storage.changed_elsewhere(storage.resident.read)
                    storage.resident.version = storage.version
            self._versions = versions
            return self._results(_FIRST_GIVEN + len(fed) + len(stored.storages) + len(offsets))

    def finish(self) -> None:
        """Wait for the updates, which may still be running when a step has given its results."""
        with self._gpu:
            self._gpu.driver.finish()

    def _set_up(self, sizes: list[int]) -> bool:
        self._frame.words[Header.LASTING] = Regions.address(_LASTING)
        return self._frame.set_up(sizes, Regions.address(_ARENA))

    def _give(self, sizes: int, fed: Sequence[Array], stored: Stored, offsets: Sequence[Array]) -> None:
        gpu, words = self._gpu, self._frame.words
        regions = [gpu.arena, self._lasting]

        def stage(size: int) -> Memory:
            if (memory := self._staging.get(len(regions))) is None or memory.size < size:
                memory = self._staging[len(regions)] = Memory(gpu, size + size // 8)
            regions.append(memory)
            return memory

        for array in fed:
            stage(array.nbytes).write(array)
        regions += map(gpu.copy_of, stored.storages)
        for array in offsets:
            stage(array.nbytes).write(array)
        for shape, dtype in self._frame.result_types():
            stage(int(np.prod(shape)) * dtype.itemsize)
        self._regions.memories = regions = regions + self._constants
        first = len(Header) + sizes
        words[first : first + len(regions) - _FIRST_GIVEN] = [*map(Regions.address, range(_FIRST_GIVEN, len(regions)))]

    def _walk(self) -> None:
        gpu, words = self._gpu, self._frame.words
        self._walker.begin_step()
        while True:
            self._regions.memories = [gpu.arena, *self._regions.memories[1:]]
            words[Header.ARENA_END] = words[Header.HEAP] = Regions.address(_ARENA) + gpu.arena.size
            words[Header.SHORTFALL] = 0
            if self._walker.walk():
                return
            if words[Header.SHORTFALL] <= 0:
                raise CheckFailed
            gpu.reserve(2 * (gpu.arena.size + words[Header.SHORTFALL]))

    def _results(self, region: int) -> list[Array]:
        words, results = self._frame.words, []
        for _, dtype, shape, address in self._plan.results:
            memory, start = self._regions.find(Regions.address(region) if address is None else words[address])
            region += address is None
            results.append(np.empty([words[slot] for slot in shape], dtype))
            memory.read(results[-1], start)
        return results
