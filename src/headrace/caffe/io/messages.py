"""Arrays to and from BlobProto and Datum messages. Numbers are moved as bytes, and never one by one."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from headrace.errors import blame, user_line
from headrace.program.caffe.blobs import Array, decode_blob, encode_blob, parse_binary
from headrace.program.caffe.schema import Message, pb

# A Datum's floats are not packed: each follows a byte that says "field 6, of 32 bits".
_TAGGED_FLOAT, _FLOAT_TAG = np.dtype([("tag", "u1"), ("value", "<f4")]), 6 << 3 | 5


def blobproto_to_array(blob: Message, return_diff: bool = False) -> Array:
    """The data, or the diff, as float64."""
    with blame(user_line(), "blobproto_to_array"):
        return decode_blob(blob.SerializeToString(), of_diff=return_diff).astype(np.float64)


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> Message:
    data, diffs = np.asarray(arr), None if diff is None else np.asarray(diff)
    if diffs is not None and diffs.size != data.size:
        raise user_line().error(f"the data has the shape {list(data.shape)}, and the diff {list(diffs.shape)}")
    return pb.BlobProto.FromString(encode_blob(data, diffs))


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    return bytes(pb.BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString())


def blobprotovector_str_to_arraylist(str: bytes) -> list[Array]:
    vector = parse_binary(str, pb.BlobProtoVector(), f"{user_line()}: the argument", "BlobProtoVector")
    return [blobproto_to_array(blob) for blob in vector.blobs]


def array_to_datum(arr: ArrayLike, label: int | None = None) -> Message:
    """From [channels, height, width]. uint8 is kept as bytes, and any other type becomes float32."""
    values = np.asarray(arr)
    if values.ndim != 3:
        raise user_line().error(f"a Datum has channels, height and width; got the shape {list(values.shape)}")
    datum = pb.Datum(label=label, **dict(zip(("channels", "height", "width"), values.shape)))
    if values.dtype == np.uint8:
        datum.data = values.tobytes()
    else:
        records = np.empty(values.shape, _TAGGED_FLOAT)
        records["tag"], records["value"] = _FLOAT_TAG, values
        datum.MergeFromString(records.tobytes())
    return datum


def datum_to_array(datum: Message) -> Array:
    """As [channels, height, width], of uint8 or float64."""
    if datum.encoded:
        hint = "decode it with caffe.io.load_image(io.BytesIO(datum.data))"
        raise user_line().error("the Datum holds an image file, and not pixels", hint)
    values = np.frombuffer(pixels, np.uint8).copy() if (pixels := datum.data) else _floats(datum)
    shape = [datum.channels, datum.height, datum.width]
    if min(shape) < 0 or values.size != math.prod(shape):
        raise user_line().error(f"a Datum of the shape {shape} holds {values.size} numbers")
    return values.reshape(shape)


def _floats(datum: Message) -> Array:
    # Fields are written in the order of their numbers, so the floats start where the lower ones end.
    before = pb.Datum(**{field.name: value for field, value in datum.ListFields() if field.number < 6})
    records = np.frombuffer(datum.SerializeToString(), _TAGGED_FLOAT, len(datum.float_data), before.ByteSize())
    return records["value"].astype(np.float64)
