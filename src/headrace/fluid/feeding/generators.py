"""Loaders that read from a Python generator."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid.feeding.feeds import as_lod_tensor
from headrace.fluid.feeding.queues import Batch, BatchQueue, Reader, next_group
from headrace.fluid.feeding.readers import create_reader, decorated_reader
from headrace.fluid.framework import Variable, default_main_program
from headrace.fluid.paddle.reader.decorator import batch
from headrace.fluid.places import Place, place_list
from headrace.fluid.prefetch import Prefetch
from headrace.fluid.unique_name import UniqueNameGenerator

Places = Place | Sequence[Place] | None

_names = UniqueNameGenerator()
"""Apart from the programs' own, so `unique_name.guard` does not reset it."""


class Feeds(Iterator[list[Any]]):
    """One pass of an iterable loader. Each item has a feed for every place: a dict, or with no `names` a list."""

    def __init__(
        self, batches: Prefetch, names: Sequence[str] | None, count: int, drop_last: bool, timeout: float = 0
    ) -> None:
        self._batches, self._names, self._count, self._drop_last = batches, names, count, drop_last
        self._timeout = timeout
        self._finalizer: Any = None

    def owning(self) -> "Feeds":
        """From now on, end the thread when this iterator is dropped, as it is when a loop is left early."""
        self._finalizer = self._finalizer or weakref.finalize(self, self._batches.close)
        return self

    def __next__(self) -> list[Any]:
        return self.owning()._advance()

    next = __next__

    def _advance(self) -> list[Any]:
        if group := next_group(iter(self._next_batch, None), self._count, self._drop_last):
            tensors = (map(as_lod_tensor, each) for each in group)
            return [list(each) if self._names is None else dict(zip(self._names, each)) for each in tensors]
        raise StopIteration

    def _next_batch(self) -> Batch | None:
        if self._timeout and not self._batches.wait(self._timeout):
            raise TimeoutError(f"the DataLoader gave no batch for {self._timeout} seconds")
        return next(self._batches, None)


class GeneratorLoader:
    """Reads up to `capacity` batches ahead in a thread. `use_double_buffer` changes only the program's operators.

    An `iterable` loader is looped over, and gives what `Executor.run` takes as `feed`. Any other adds itself to the
    default program, which then needs no feed: `start` it, run until `core.EOFException`, and `reset` it.
    With `drop_last`, the last batches are dropped if there are fewer than places.

    Unlike Fluid, an error in the generator is itself raised where the batch is taken, so that its cause is not lost.
    Lists of numbers get the declared dtype, as in a feed.
    """

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        drop_last: bool = True,
    ) -> None:
        self._queue = BatchQueue(feed_list, capacity)
        self._iterable, self._return_list, self._drop_last = iterable, return_list, drop_last
        self._count = 1
        if not iterable:
            self._add_to_program(use_double_buffer)

    def _add_to_program(self, use_double_buffer: bool) -> None:
        block, fields = default_main_program().current_block(), self._queue.fields
        queue_name, name, buffer_name = map(_names, ("lod_tensor_blocking_queue", "create_py_reader", "double_buffer"))
        reader = create_reader(block, name, self._queue, queue_name)
        if use_double_buffer:
            reader = decorated_reader(block, buffer_name, reader)
        block.append_op("read", {"Reader": reader}, {"Out": fields}, {"drop_last": bool(self._drop_last)})
        for var in fields:
            block._var_recursive(var.name).op = None  # they are still inputs, whose declarations may be only hints

    @property
    def queue(self) -> BatchQueue:
        return self._queue

    @property
    def iterable(self) -> bool:
        return self._iterable

    def set_batch_generator(self, reader: Reader, places: Places = None) -> "GeneratorLoader":
        """`reader()` gives lists with an array or a LoDTensor for each variable. An iterable loader needs `places`."""
        self._queue.use_batches(reader)
        return self._on(places)

    def set_sample_list_generator(self, reader: Reader, places: Places = None) -> "GeneratorLoader":
        """`reader()` gives lists of samples, as `paddle.batch` makes them."""
        self._queue.use_sample_lists(reader)
        return self._on(places)

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Places = None
    ) -> "GeneratorLoader":
        """`reader()` gives single samples. Here `drop_last` concerns a last batch that is short."""
        is_dense = not any(var.lod_level for var in self._queue.fields)
        self._queue.use_sample_lists(batch(reader, batch_size, drop_last), ignores_extra_fields=is_dense)
        return self._on(places)

    def _on(self, places: Places) -> "GeneratorLoader":
        if self._iterable:
            self._count = len(place_list(places))
        return self

    def start(self) -> None:
        """Begin a pass, of a loader that is not iterable."""
        self._require(iterable=False, use="start()")
        self._queue.start_for_program()

    def reset(self) -> None:
        """End that pass, early or after `core.EOFException`."""
        self._require(iterable=False, use="reset()")
        self._queue.reset()

    def _require(self, iterable: bool, use: str) -> None:
        if bool(self._iterable) != iterable:
            raise user_line().error(f"{use} needs a loader that was made with iterable={iterable}")

    def __call__(self) -> "GeneratorLoader":
        return self

    def __iter__(self) -> Feeds:
        self._require(iterable=True, use="a loop")
        # Not yet owning: a script may drop the iterator, and call next() on the loader.
        return self._feeds(self._queue.start())

    def __next__(self) -> list[Any]:
        self._require(iterable=True, use="next()")
        return self._feeds(self._queue.current or self._queue.start())._advance()

    next = __next__

    def _feeds(self, batches: Prefetch) -> Feeds:
        names = None if self._return_list else [var.name for var in self._queue.fields]
        return Feeds(batches, names, self._count, self._drop_last)


class PyReader(GeneratorLoader):
    """`DataLoader.from_generator`, under its earlier names."""

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
    ) -> None:
        super().__init__(feed_list, capacity, use_double_buffer, iterable, return_list)

    def decorate_batch_generator(self, reader: Reader, places: Places = None) -> None:
        self.set_batch_generator(reader, places)

    def decorate_sample_list_generator(self, reader: Reader, places: Places = None) -> None:
        self.set_sample_list_generator(reader, places)

    def decorate_sample_generator(
        self, sample_generator: Reader, batch_size: int, drop_last: bool = True, places: Places = None
    ) -> None:
        self.set_sample_generator(sample_generator, batch_size, drop_last, places)
