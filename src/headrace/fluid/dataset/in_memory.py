"""The dataset that reads its files once, and can be shuffled."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.dataset.base import DatasetBase
from headrace.fluid.dataset.samples import Column, Samples, Slot, count, joined
from headrace.fluid.dataset.slot_files import SlotFormat
from headrace.fluid.missing import with_refused_members
from headrace.runtime.scope import Array

_NEGLIGIBLE = 1e-6


@with_refused_members("paddle.fluid.dataset.InMemoryDataset")
class InMemoryDataset(DatasetBase):
    """Holds what `load_into_memory` read. As in Fluid, that drops the zeros from each sequence, short of emptying it.

    Unlike Fluid, samples are loaded in the order of the files, however many threads read them, and only the last batch
    of a pass is short. Shuffles draw on NumPy's global generator. So a run can be repeated.
    """

    def __init__(self) -> None:
        super().__init__()
        self.proto_desc.name = "MultiSlotInMemoryDataFeed"
        self.parse_ins_id = self.parse_content = False
        self._samples: Samples | None = None
        self._order: Array | None = None
        """Once they are shuffled, each sample's place in the files. A checkpoint keeps it."""
        self._shuffled_slots: dict[int, Column] = {}
        self._loading: list[Future[list[Samples]]] | None = None
        self._cancelled = threading.Event()

    def set_parse_ins_id(self, parse_ins_id: bool) -> None:
        """Whether each line begins with `1 ID`, which is passed over."""
        self.parse_ins_id = parse_ins_id

    def set_parse_content(self, parse_content: bool) -> None:
        """Whether `1 TEXT` comes next, which is passed over."""
        self.parse_content = parse_content

    def set_queue_num(self, queue_num: int) -> None:
        """This and the next two have no effect: they tune how samples travel between threads and machines."""

    def set_fleet_send_batch_size(self, fleet_send_batch_size: int = 1024) -> None:
        pass

    def set_fleet_send_sleep_seconds(self, fleet_send_sleep_seconds: int = 0) -> None:
        pass

    def load_into_memory(self) -> None:
        """Hold the samples of the files, in place of any that were held.

        Unlike Fluid, it needs no `release_memory` first: without that, Fluid silently keeps the old files' samples.
        """
        self.preload_into_memory()
        self.wait_preload_done()

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Begin to load, in the background."""
        labels = ["the instance id"] * bool(self.parse_ins_id) + ["the content"] * bool(self.parse_content)
        form = SlotFormat(self.proto_desc.pipe_command, self._slots(), labels, self._source)
        load = partial(_load, form, self._cancelled)
        pool = ThreadPoolExecutor(max(thread_num or self.thread_num, 1), thread_name_prefix="headrace-loader")
        self._loading = [pool.submit(load, path) for path in self._files()]
        pool.shutdown(wait=False)

    def wait_preload_done(self) -> None:
        """If a file cannot be loaded, the dataset stays as it was."""
        loading, self._loading = self._loading, None
        if loading is None:
            return
        try:
            parts = [part for file in loading for part in file.result()]
        except BaseException:
            self._cancelled.set()
            self._cancelled = threading.Event()
            for file in loading:
                file.cancel()
            raise
        self._hold(joined(parts))

    def release_memory(self) -> None:
        self._hold(None)

    def local_shuffle(self) -> None:
        self._reorder(np.random.permutation(count(self._samples or [])))

    def _reorder(self, order: Array) -> None:
        before = self._order
        self._hold(self._samples and [column.reordered(order) for column in self._samples])
        self._order = order if before is None else before[order]

    def _take_order(self, order: Array) -> None:
        if len(order) == count(self._loaded()):  # or else the files have changed, which the first batch will show
            self._reorder(order if self._order is None else np.argsort(self._order)[order])

    def global_shuffle(self, fleet: Any = None, thread_num: int = 12) -> None:
        """For a single trainer, this is `local_shuffle`. For several it is refused. `thread_num` has no effect."""
        if fleet is not None and fleet.worker_num() > 1:
            hint = "shuffle the list of files before fleet.split_files, and call local_shuffle"
            raise user_line().error("global_shuffle among several trainers is not supported", hint)
        self.local_shuffle()

    def slots_shuffle(self, slots: Iterable[str]) -> None:
        """Deal the values of these slots out to other samples, to see how much they matter. It undoes the last call.

        Unlike Fluid, the values are permuted over the whole dataset, not drawn from a pool of recent samples.
        """
        if not self._shuffles_slots:
            raise user_line().error("slots_shuffle is switched off", "call set_fea_eval first")
        names, samples, chosen = [slot.name for slot in self._slots()], self._loaded(), set(slots)
        if unknown := chosen.difference(names):
            raise user_line().error(f"{sorted(unknown)} are not among the slots {names}")
        order = np.random.permutation(count(samples))
        self._shuffled_slots = {at: column.reordered(order) for at, column in enumerate(samples) if names[at] in chosen}

    def get_memory_data_size(self, fleet: Any = None) -> int:
        """The number of samples that are held: given a `fleet`, by all its workers."""
        counts = np.array([count(self._samples or [])])
        if fleet is not None:
            fleet.all_reduce_worker(counts.copy(), counts)
        return int(counts[0])

    def get_shuffle_data_size(self, fleet: Any = None) -> int:
        """The same, since a shuffle moves no sample elsewhere."""
        return self.get_memory_data_size(fleet)

    def _hold(self, samples: Samples | None) -> None:
        self._samples, self._order, self._shuffled_slots = samples, None, {}

    def _loaded(self) -> Samples:
        if self._samples is None:
            self.wait_preload_done()
        if self._samples is None:
            raise user_line().error("the InMemoryDataset holds nothing", "call its load_into_memory first")
        return self._samples

    def _streams(self, threads: int, cleanup: ExitStack) -> list[Iterable[Samples]]:
        return [[[self._shuffled_slots.get(at, column) for at, column in enumerate(self._loaded())]]]


def _load(form: SlotFormat, cancelled: threading.Event, path: str) -> list[Samples]:
    parts = takewhile(lambda _: not cancelled.is_set(), form.read(path))
    return [[_without_zeros(slot, column) for slot, column in zip(form.slots, part)] for part in parts]


def _without_zeros(slot: Slot, column: Column) -> Column:
    if slot.is_dense:
        return column
    kept = ~(np.abs(column.values) < _NEGLIGIBLE) if slot.is_float else column.values != 0
    values, starts = np.where(kept, column.values, 0), column.offsets[:-1]
    kept[starts] |= ~np.logical_or.reduceat(kept, starts)
    return Column(values[kept], np.concatenate([[0], np.cumsum(kept)])[column.offsets])
