"""DataLoader: batches that are read ahead while a step runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.dataloader import BatchSampler, Dataset
from headrace.fluid.dataset import DatasetBase
from headrace.fluid.dataset.loader import DatasetLoader
from headrace.fluid.feeding.feeds import copied, fed_array
from headrace.fluid.feeding.generators import Feeds, GeneratorLoader, Places, PyReader
from headrace.fluid.feeding.queues import Batch, as_batch
from headrace.fluid.framework import Variable
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.reader.workers import xmap_readers
from headrace.fluid.places import place_list
from headrace.fluid.prefetch import Prefetch
from headrace.program.desc import VarDesc
from headrace.runtime.scope import Array

__all__ = ["DataLoader", "GeneratorLoader", "PyReader", "default_collate_fn"]


def default_collate_fn(batch: Sequence[Any]) -> list[Array]:
    """An array for each field of the samples. A sample that is an array has one field."""
    fields = [batch] if isinstance(batch[0], np.ndarray) else zip(*batch, strict=True)
    return [np.stack(field) for field in fields]


class DataLoader:
    """Loops over a `dataloader.Dataset`, giving a feed for each place. Most scripts call `from_generator` instead.

    `timeout`, if not 0, is how many seconds to wait for the workers. `use_buffer_reader` and `use_shared_memory` have
    no effect.

    Unlike Fluid, the workers are threads, so that no batch is copied between processes. `worker_init_fn` is called
    with each of their numbers before a pass, in this process.
    """

    def __init__(
        self,
        dataset: Dataset,
        feed_list: Sequence[Variable] | None = None,
        places: Places = None,
        return_list: bool = False,
        batch_sampler: BatchSampler | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Iterable[Any]] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
    ) -> None:
        if not return_list and not feed_list:
            raise user_line().error("feed_list is needed to name the tensors, unless return_list is set")
        if num_workers < 0 or timeout < 0:
            raise user_line().error(f"num_workers and timeout cannot be negative, got {num_workers} and {timeout}")
        if batch_sampler is None:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        elif batch_size != 1 or shuffle or drop_last:
            raise user_line().error("with a batch_sampler, give batch_size, shuffle and drop_last to that")
        self.dataset, self.batch_sampler, self.collate_fn = dataset, batch_sampler, collate_fn
        self.feed_list, self.places, self.return_list = feed_list, place_list(places), return_list
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Feeds:
        indices = iter(self.batch_sampler)
        for number in range(self.num_workers):
            if self.worker_init_fn is not None:
                self.worker_init_fn(number)
        batches = Prefetch(lambda: self._batches(indices), 2 * len(self.places))
        names = None if self.return_list else [var.name for var in self.feed_list or ()]
        timeout = self.timeout if self.num_workers else 0
        return Feeds(batches, names, len(self.places), drop_last=True, timeout=timeout).owning()

    __call__ = __iter__

    def _batches(self, indices: Iterator[list[int]]) -> Iterator[Batch]:
        def collated(numbers: list[int]) -> Iterable[Any]:
            return (self.collate_fn or default_collate_fn)([self.dataset[number] for number in numbers])

        workers = self.num_workers
        for fields in (
            xmap_readers(collated, lambda: indices, workers, workers)() if workers else map(collated, indices)
        ):
            if self.feed_list:
                yield as_batch(self.feed_list, fields)
            else:
                yield [copied(fed_array(VarDesc(f"field {at}"), field)) for at, field in enumerate(fields)]

    @staticmethod
    def from_generator(
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> GeneratorLoader:
        """A loader for those variables. As in Fluid's static mode, `use_multiprocess` has no effect."""
        return GeneratorLoader(feed_list, capacity, use_double_buffer, iterable, return_list, drop_last)

    @staticmethod
    def from_dataset(dataset: DatasetBase, places: Places, drop_last: bool = True) -> DatasetLoader:
        """A loader of a QueueDataset's or an InMemoryDataset's batches, with a reading thread for each place."""
        return DatasetLoader(dataset, len(place_list(places)), drop_last)


__getattr__ = missing_names("paddle.fluid.reader")
