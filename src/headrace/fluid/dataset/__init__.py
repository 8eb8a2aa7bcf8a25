"""Files of slots, which `Executor.train_from_dataset` reads by itself."""

from headrace.errors import user_line
from headrace.fluid.dataset.base import DatasetBase, QueueDataset
from headrace.fluid.dataset.in_memory import InMemoryDataset
from headrace.fluid.dataset.listing import find_files, own_files
from headrace.fluid.missing import missing_names

__all__ = ["DatasetBase", "DatasetFactory", "InMemoryDataset", "QueueDataset"]


class DatasetFactory:
    def create_dataset(self, datafeed_class: str = "QueueDataset") -> DatasetBase:
        """A new QueueDataset or InMemoryDataset, by that name."""
        kinds = {kind.__name__: kind for kind in (QueueDataset, InMemoryDataset)}
        if datafeed_class not in kinds:
            raise user_line().error(f"there is no dataset {datafeed_class!r}", f"use {' or '.join(kinds)}")
        return kinds[datafeed_class]()


__getattr__ = missing_names("paddle.fluid.dataset")
