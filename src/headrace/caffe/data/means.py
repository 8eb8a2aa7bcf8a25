"""What `compute_image_mean` does: the mean of a database's images."""

from contextlib import ExitStack

import numpy as np

from headrace.caffe.data.databases import open_database
from headrace.caffe.data.datums import RecordName, datum_image, parse_datum
from headrace.caffe.data.transforms import size_text
from headrace.caffe.logs import logger
from headrace.errors import OperandError
from headrace.files import as_path, atomic_write
from headrace.program.caffe.schema import pb
from headrace.runtime.scope import Array

_RECORDS_IN_A_REPORT = 10000


def compute_image_mean(database: str, backend: str, output: str | None) -> None:
    try:
        with ExitStack() as stack:
            file = stack.enter_context(atomic_write(as_path(output))) if output else None  # fail before the long part
            mean = _mean_image(database, backend)
            if file is not None:
                logger.info("Write to %s", output)
                channels, height, width = mean.shape
                blob = pb.BlobProto(num=1, channels=channels, height=height, width=width, data=mean.ravel().tolist())
                file.write(blob.SerializeToString())
    except OSError as error:
        raise OperandError(f"cannot write {output}: {error.strerror}") from None
    logger.info("Number of channels: %d", len(mean))
    for channel, plane in enumerate(mean):
        logger.info("mean_value channel [%d]: %g", channel, plane.mean())


def _mean_image(database: str, backend: str) -> Array:
    """Summed in float64, since float32 drops units after some 65,000 bright images."""
    for count, (key, value) in enumerate(open_database(database, backend), 1):
        name = RecordName(database, key)
        image = datum_image(datum := parse_datum(value, name), name)
        if count == 1:
            first, total = name, np.zeros(image.shape)
            if datum.encoded:
                logger.info("Decoding Datum")
            logger.info("Starting iteration")
        if image.shape != total.shape:
            hint = "convert with -resize_height and -resize_width, or use mean_value"
            raise OperandError(f"{name} is {size_text(image.shape)}, but {first} is {size_text(total.shape)}", hint)
        total += image
        if count % _RECORDS_IN_A_REPORT == 0:
            logger.info("Processed %d files.", count)
    if count % _RECORDS_IN_A_REPORT:
        logger.info("Processed %d files.", count)
    return total / count
