"""What every dataset is told, and the dataset that streams its files."""

import os
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from headrace.errors import user_line
from headrace.files import path_text
from headrace.fluid.data_feed_desc import as_text
from headrace.fluid.dataset.samples import Feed, Samples, Slot, as_feed, batches
from headrace.fluid.dataset.slot_files import SlotFormat
from headrace.fluid.dataset.sources import Source
from headrace.fluid.framework import Variable, convert_dtype
from headrace.fluid.hadoop import Hadoop
from headrace.fluid.missing import with_refused_members
from headrace.program.schema import new_message

_SLOT_TYPES = {"float32": "float", "int64": "uint64"}


@with_refused_members("paddle.fluid.dataset.DatasetBase")
class DatasetBase:
    """A list of slot files, and the variables that their slots feed."""

    def __init__(self) -> None:
        self.proto_desc = new_message("DataFeed", pipe_command="cat")
        self.thread_num = 1
        self.filelist: list[str] = []
        self._shuffles_slots = False
        self._source = Source()

    def set_use_var(self, var_list: Iterable[Variable]) -> None:
        """Add a slot for each variable, in the order in which the lines hold them."""
        for var in var_list:
            if not isinstance(var, Variable):
                raise TypeError(f"set_use_var takes Variables, got {type(var).__name__}")
            if (dtype := convert_dtype(var.dtype)) not in _SLOT_TYPES:
                raise user_line().error(f"a slot holds float32 or int64, but {var.name} is {dtype}")
            dense = {} if var.lod_level else {"is_dense": True, "shape": var.shape}
            self.proto_desc.multi_slot_desc.slots.add(name=var.name, type=_SLOT_TYPES[dtype], is_used=True, **dense)

    def set_filelist(self, filelist: Iterable[str]) -> None:
        if isinstance(filelist, str | bytes | os.PathLike):
            raise TypeError(f"set_filelist takes a list of paths, got the one path {filelist!r}")
        self.filelist = list(map(path_text, filelist))

    def set_hdfs_config(self, fs_name: str, fs_ugi: str) -> None:
        """Where the paths that begin with `hdfs:/` or `afs:/` lie, and `USER,PASSWORD`. `fs_name` may be any URL.

        Unlike Fluid, it holds only for this dataset.
        """
        self._source = replace(self._source, hadoop=Hadoop.named(fs_name, fs_ugi))

    def set_download_cmd(self, download_cmd: str) -> None:
        """A shell command that is given the name of each remote file as an argument, and prints the file."""
        self._source = replace(self._source, download_command=download_cmd)

    def set_pipe_command(self, pipe_command: str) -> None:
        """A shell command that is given each file as its standard input, and prints lines of slots."""
        self.proto_desc.pipe_command = pipe_command

    def set_batch_size(self, batch_size: int) -> None:
        if batch_size < 1:
            raise user_line().error(f"batch_size must be at least 1, got {batch_size}")
        self.proto_desc.batch_size = batch_size

    def set_thread(self, thread_num: int) -> None:
        """How many files are read at once."""
        self.thread_num = thread_num

    def set_fea_eval(self, record_candidate_size: int, fea_eval: bool = True) -> None:
        """Allow `slots_shuffle`. `record_candidate_size` has no effect."""
        self._shuffles_slots = fea_eval

    def slots_shuffle(self, slots: Iterable[str]) -> None:
        raise NotImplementedError(f"a {type(self).__name__} cannot shuffle: use an InMemoryDataset")

    def desc(self) -> str:
        """The settings, as the text of a protobuf message."""
        return as_text(self.proto_desc)

    def _slots(self) -> list[Slot]:
        described = self.proto_desc.multi_slot_desc.slots
        if not described:
            raise user_line().error("the dataset has no slots", "call its set_use_var first")
        return [Slot(slot.name, slot.type == "float", slot.is_dense, tuple(slot.shape)) for slot in described]

    def _files(self) -> list[str]:
        """They are all checked at once, so that a wrong name does not wait for hours of training."""
        self._source.check(self.filelist)
        return list(self.filelist)

    def _streams(self, threads: int, cleanup: ExitStack) -> list[Iterable[Samples]]:
        """The samples, in streams that are batched apart."""
        raise user_line().error("DatasetBase cannot be read", "use a QueueDataset or an InMemoryDataset")

    def _feeds(self, threads: int = 0, drop_last: bool = False) -> Generator[Feed, None, None]:
        """One pass over the data, with a batch from each stream in turn."""
        slots, size = self._slots(), self.proto_desc.batch_size or 32
        with ExitStack() as cleanup:
            streams = self._streams(max(threads if threads > 0 else self.thread_num, 1), cleanup)
            for turn in zip_longest(*(batches(stream, size, drop_last) for stream in streams)):
                yield from (as_feed(slots, batch) for batch in turn if batch is not None)


class QueueDataset(DatasetBase):
    """Reads its files afresh for each pass, and holds only a few megabytes of each at a time.

    The files are dealt out to the threads, and each thread makes its own batches, of which the last may be short.

    Unlike Fluid, a line may end in CRLF or be blank, and a file may begin with a byte order mark. A value that is
    not a number, and a `pipe_command` that fails, are errors: Fluid reads zeros, or trains on what it got so far.
    """

    def __init__(self) -> None:
        super().__init__()
        self.proto_desc.name = "MultiSlotDataFeed"

    def local_shuffle(self) -> None:
        self.slots_shuffle([])

    def global_shuffle(self, fleet: Any = None) -> None:
        self.slots_shuffle([])

    def _streams(self, threads: int, cleanup: ExitStack) -> list[Iterable[Samples]]:
        form, paths = SlotFormat(self.proto_desc.pipe_command, self._slots(), source=self._source), self._files()
        shares = (paths[first::threads] for first in range(min(threads, len(paths))))
        return [cleanup.enter_context(closing(form.read_ahead(share))) for share in shares]


def checked_dataset(dataset: object) -> DatasetBase:
    if not isinstance(dataset, DatasetBase):
        raise TypeError(f"dataset must come from fluid.DatasetFactory, got {type(dataset).__name__}")
    return dataset
