"""The records of a database, each a Datum message."""

import math
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from headrace.caffe.blobs import FLOAT
from headrace.caffe.data import images
from headrace.caffe.data.transforms import size_text
from headrace.errors import OperandError
from headrace.program.caffe.schema import Message, pb
from headrace.runtime.scope import Array


class RecordName(NamedTuple):
    database: str
    key: bytes

    def __str__(self) -> str:
        return f"the record {self.key.decode(errors='backslashreplace')!r} of {self.database}"


def parse_datum(value: bytes, name: RecordName) -> Message:
    try:
        return pb.Datum.FromString(value)
    except DecodeError:
        raise OperandError(f"{name} is damaged, or not a Datum") from None


def datum_image(datum: Message, name: RecordName, is_color: bool | None = None) -> Array:
    """With its channels first. `is_color` is for one that is encoded."""
    if datum.encoded:
        return images.channels_first(images.decode(datum.data, str(name), is_color))
    shape, data = (datum.channels, datum.height, datum.width), datum.data
    count = len(data or datum.float_data)
    if min(shape) < 1 or count != math.prod(shape):
        raise OperandError(f"{name} is damaged, or not a Datum: it claims {size_text(shape)} values and holds {count}")
    return np.ndarray(shape, np.uint8, data) if data else np.array(datum.float_data, FLOAT).reshape(shape)


def raw_datum(image: Array, label: int) -> Message:
    """Of an image with its channels first."""
    channels, height, width = image.shape
    return pb.Datum(channels=channels, height=height, width=width, data=image.tobytes(), label=label, encoded=False)
