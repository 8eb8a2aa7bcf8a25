"""The layer Data."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from headrace.caffe.blobs import FLOAT
from headrace.caffe.data.databases import Database, Record, open_database
from headrace.caffe.data.datums import RecordName, datum_image, parse_datum
from headrace.caffe.data.prefetching import Batch, PrefetchingLayer
from headrace.caffe.data.transforms import Transform
from headrace.caffe.definitions import layer_type
from headrace.caffe.logs import logger
from headrace.caffe.settings import new_generator
from headrace.caffe.shares import current_share
from headrace.graph import require
from headrace.program.caffe.schema import enum_name

_MOST_SKIPPED_AT_ONCE = 256


@layer_type("Data", bottoms=0, tops=(1, 2))
class Data(PrefetchingLayer):
    """The records of a database in the order of their keys, round and round."""

    def batches(self) -> Iterator[Batch]:
        given, forced = self._spec.data_param, self._spec.transform_param
        require(given.batch_size > 0, "needs a batch_size")
        wants_color = forced.force_color or given.force_encoded_color
        require(not (wants_color and forced.force_gray), "cannot set both force_color and force_gray")
        transform = Transform(self._spec)
        cursor = _Cursor(open_database(given.source, enum_name(given, "backend").lower()))
        if given.rand_skip:
            skip = int(new_generator().integers(given.rand_skip))
            logger.info("Skipping first %d data points.", skip)
            cursor.skip(skip)
        is_color = wants_color if wants_color or forced.force_gray else None
        share = current_share()
        records = (cursor.take(size)[share.own] for size in repeat(given.batch_size * share.count))
        return _batches(records, given.source, is_color, transform)


class _Cursor:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._key: bytes | None = None

    def take(self, count: int) -> list[Record]:
        records = self._database.read(self._key, count)
        if len(records) < count:
            logger.info("Restarting data prefetching from start.")
        while len(records) < count:
            more = self._database.read(None, count - len(records))
            require(bool(more), f"the database {self._database.path} has been emptied")
            records += more
        self._key = records[-1][0]
        return records

    def skip(self, count: int) -> None:
        skipped = 0
        while skipped < count:
            records = self._database.read(self._key, min(count - skipped, _MOST_SKIPPED_AT_ONCE))
            if records:
                self._key, skipped = records[-1][0], skipped + len(records)
            else:  # whole rounds change nothing
                self._key, count, skipped = None, count % skipped, 0


def _batches(
    records: Iterator[list[Record]], source: str, is_color: bool | None, transform: Transform
) -> Iterator[Batch]:
    must_warn = is_color is not None
    for chosen in records:
        names, images, labels = [], [], []
        for key, value in chosen:
            names.append(name := RecordName(source, key))
            datum = parse_datum(value, name)
            images.append(datum_image(datum, name, is_color))
            labels.append(datum.label)
            if must_warn and not datum.encoded:
                logger.warning("force_color and force_gray have no effect on %s, which is not encoded", name)
                must_warn = False
        yield transform(images, names), np.array(labels, FLOAT)
