"""A dataset's batches, for a script that runs the steps itself."""

from collections.abc import Iterator

from headrace.fluid.dataset.base import DatasetBase, checked_dataset
from headrace.fluid.dataset.samples import Feed
from headrace.fluid.paddle.reader.decorator import batch


class DatasetLoader:
    """Each item has a feed for every place, so batches that are left over are dropped. `drop_last` drops short ones."""

    def __init__(self, dataset: DatasetBase, count: int, drop_last: bool) -> None:
        self._dataset = checked_dataset(dataset)
        self._groups = batch(lambda: dataset._feeds(count, drop_last), count, drop_last=True)

    def __call__(self) -> "DatasetLoader":
        return self

    def __iter__(self) -> Iterator[list[Feed]]:
        return iter(self._groups())
