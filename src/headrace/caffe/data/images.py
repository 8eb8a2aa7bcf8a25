"""Images through OpenCV, as arrays of height, width and channels (BGR)."""

from contextlib import suppress
from typing import Any

import numpy as np

from headrace.errors import OperandError
from headrace.extras import library
from headrace.files import path_from_file
from headrace.runtime.scope import Array


def opencv() -> Any:
    return library("cv2", "caffe")


def read_file(path: str) -> bytes:
    try:
        return path_from_file(path).read_bytes()
    except OSError as error:
        raise OperandError(f"Could not open or find file {path}: {error.strerror}") from None


def decode(data: bytes, name: str, is_color: bool | None) -> Array:
    """With `is_color` None, it has the channels that were stored."""
    cv2, image = opencv(), None
    mode = {None: cv2.IMREAD_UNCHANGED, True: cv2.IMREAD_COLOR, False: cv2.IMREAD_GRAYSCALE}[is_color]
    with suppress(cv2.error):
        image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    if image is None:
        raise OperandError(f"Could not decode {name}: it is cut off, damaged, or not an image")
    return np.atleast_3d(image)


def encode(image: Array, extension: str) -> bytes:
    cv2 = opencv()
    with suppress(cv2.error):
        is_done, data = cv2.imencode(f".{extension}", image)
        if is_done:
            return bytes(data)
    raise OperandError(f"cannot encode an image as {extension!r}", "give an -encode_type such as png or jpg")


def resized(image: Array, height: int, width: int) -> Array:
    """Sizes of 0 leave it as it is."""
    return np.atleast_3d(opencv().resize(image, (width, height))) if height and width else image


def channels_first(image: Array) -> Array:
    return image.transpose(2, 0, 1)
