"""The queue behind a DataLoader or a py_reader."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized, ValuesView
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from headrace.errors import Origin, user_line
from headrace.fluid.data_feeder import DataFeeder
from headrace.fluid.feeding import following
from headrace.fluid.feeding.feeds import Fed, copied, fed_array
from headrace.fluid.framework import Variable
from headrace.fluid.places import CPUPlace
from headrace.fluid.prefetch import Prefetch
from headrace.notices import announce

Reader = Callable[[], Iterable[Any]]
Batch = list[Fed]


class EOFException(Exception):
    """A program's reader has given its last batch. Call its `reset`, and `start` for another pass."""


def as_batch(fields: Sequence[Variable], given: Any) -> Batch:
    """A copy of a value for each field, since a generator may fill the same arrays again."""
    values = list(given) if isinstance(given, Iterable) else [given]
    if len(values) != len(fields):
        names = [var.name for var in fields]
        hint = "yield a list, even of one array" if len(names) == 1 else ""
        raise user_line().error(f"a batch has {len(values)} items, but needs one for each of {names}", hint)
    return [copied(fed_array(var._desc, value)) for var, value in zip(fields, values)]


def next_group(batches: Iterator[Batch], count: int, drop_last: bool) -> list[Batch]:
    """A batch for each of `count` places. At the end there are fewer, or with `drop_last` none."""
    group = list(islice(batches, count))
    return [] if drop_last and len(group) < count else group


class BatchQueue:
    """Batches with a tensor for each of `fields`. Every pass has a thread of its own, which fills it."""

    def __init__(self, fields: Sequence[Variable] | None, capacity: int | None) -> None:
        if isinstance(fields, ValuesView):
            fields = list(fields)
        if not isinstance(fields, list | tuple) or not fields or not all(isinstance(var, Variable) for var in fields):
            raise user_line().error(f"feed_list must be a list of one or more Variables, got {fields!r}")
        if not isinstance(capacity, int | np.integer) or capacity < 1:
            raise user_line().error(f"capacity must be the number of batches to read ahead, got {capacity!r}")
        self.fields, self._capacity = list(fields), int(capacity)
        self._origin = user_line()
        self._source: tuple[Reader, Origin] | None = None
        self.current: Prefetch | None = None
        self._is_put_off = self._has_warned = False
        self._followed: Generator[list[Batch], None, None] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "BatchQueue":
        """Copies of a program read from the same queue."""
        return self

    def capacity(self) -> int:
        return self._capacity

    def size(self) -> int:
        """How many batches are waiting."""
        return 0 if self.current is None else self.current.waiting()

    def is_closed(self) -> bool:
        """Whether this pass will add no more batches."""
        return self.current is not None and self.current.has_ended

    def close(self) -> None:
        """End this pass, without the batches that are waiting."""
        if self.current is not None:
            self.current.close()

    def use_batches(self, reader: Reader) -> None:
        """From the next pass on, read lists with an array or a LoDTensor for each field."""
        self._use(reader, partial(as_batch, self.fields))

    def use_sample_lists(self, reader: Reader, ignores_extra_fields: bool = False) -> None:
        """From the next pass on, read lists of samples, as a DataFeeder takes them."""
        feeder, count = DataFeeder(self.fields, CPUPlace()), len(self.fields)

        def convert(samples: Iterable[Any]) -> Batch:
            if ignores_extra_fields:
                samples = (list(islice(each, count)) if isinstance(each, Sized) else each for each in samples)  # type: ignore[call-overload]
            feed = feeder.feed(samples)
            return [fed_array(var._desc, feed[var.name]) for var in self.fields]

        self._use(reader, convert)

    def _use(self, reader: Reader, convert: Callable[[Any], Batch]) -> None:
        if not callable(reader):
            raise TypeError(f"a reader is a function that returns batches, got {type(reader).__name__}")
        self._source = (lambda: (convert(batch) for batch in reader()), user_line())

    def start(self) -> Prefetch:
        """Begin a pass, in place of any other."""
        if self._source is None:
            hint = "call one of its methods that set or decorate a generator first"
            raise user_line().error(f"the reader made at {self._origin} has nothing to read from", hint)
        self._end_thread()
        reader, origin = self._source
        self.current = Prefetch(reader, self._capacity, origin)
        return self.current

    def start_for_program(self) -> None:
        """Under checkpoints the thread waits for the first step, which shows whether this is a pass of training."""
        self.reset()
        self._is_put_off = following.follower is not None and self._source is not None
        if not self._is_put_off:
            self.start()

    def reset(self) -> None:
        """End this pass and its thread."""
        if self._followed is not None:
            self._followed.close()
        self._followed, self._is_put_off = None, False
        self._end_thread()

    def _end_thread(self) -> None:
        ended, self.current = self.current, None
        if ended is not None:
            ended.join()

    def take(self, count: int, drop_last: bool, trains: bool) -> list[Batch]:
        """As `next_group`, for a running program."""

        def groups() -> Iterator[list[Batch]]:
            return iter(partial(next_group, self.start(), count, drop_last), [])

        if self._is_put_off and trains:
            self._followed = following.followed(groups)
        elif self._is_put_off:
            self.start()
        self._is_put_off = False
        if self._followed is not None:
            group = next(self._followed, [])
        elif (batches := self.current) is not None:
            if trains and following.follower is not None:
                self._warn_of_no_position()
            group = next_group(batches, count, drop_last)
        else:
            hint = "call its start() before each pass"
            raise user_line().error(
                f"the program reads from the reader made at {self._origin}, which is not started", hint
            )
        if group:
            return group
        raise EOFException(f"the reader made at {self._origin} has no more batches")

    def _warn_of_no_position(self) -> None:
        if not self._has_warned:
            hint = "call its start() inside the loop over epochs(), and train on its first batch"
            announce(f"checkpoints do not keep the position of the reader made at {self._origin}: {hint}")
        self._has_warned = True
