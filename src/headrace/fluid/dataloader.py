"""Data sets that are read by index, for `DataLoader(dataset, ...)`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.missing import missing_names
from headrace.fluid.submodules import stand_for_submodules

__all__ = ["BatchSampler", "Dataset"]


class Dataset:
    """A subclass gives its samples by number."""

    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class BatchSampler:
    """Lists of `batch_size` numbers, of all a data set's samples or from `indices`. NumPy's seed fixes the shuffle."""

    def __init__(
        self,
        dataset: Dataset | None = None,
        indices: Sequence[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (indices is None):
            raise user_line().error("BatchSampler takes either a dataset or indices")
        if not isinstance(batch_size, int) or batch_size < 1:
            raise user_line().error(f"batch_size must be a whole number from 1, got {batch_size!r}")
        self.indices = list(range(len(dataset)) if indices is None else indices)  # type: ignore[arg-type]
        self.shuffle, self.batch_size, self.drop_last = shuffle, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        if self.shuffle:
            np.random.shuffle(self.indices)
        order, size = list(self.indices), self.batch_size
        return (order[start : start + size] for start in range(0, self._batches() * size, size))

    def __len__(self) -> int:
        return self._batches()

    def _batches(self) -> int:
        whole, rest = divmod(len(self.indices), self.batch_size)
        return whole + bool(rest and not self.drop_last)


__getattr__ = missing_names("paddle.fluid.dataloader")
stand_for_submodules(__name__, "batch_sampler", "dataset")
