"""Decoding and preparing images with OpenCV. An image is height by width by channels, in the order blue, green, red."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from headrace import pickles
from headrace.errors import user_line
from headrace.extras import library
from headrace.files import atomic_write
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives
from headrace.fluid.paddle.reader.decorator import batch
from headrace.runtime.scope import Array

__all__ = [
    "batch_images_from_tar",
    "center_crop",
    "left_right_flip",
    "load_and_transform",
    "load_image",
    "load_image_bytes",
    "random_crop",
    "resize_short",
    "simple_transform",
    "to_chw",
]


def load_image_bytes(bytes: Any, is_color: bool = True) -> Any:
    """The pixels of an encoded image, as uint8; or None, as from OpenCV, if it cannot be decoded."""
    cv2, encoded = library("cv2"), np.frombuffer(bytearray(bytes), np.uint8)
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR if is_color else cv2.IMREAD_GRAYSCALE) if encoded.size else None


def load_image(file: str, is_color: bool = True) -> Any:
    """The pixels of a file; or None if it is missing or no image, by which scripts know to pass over it."""
    return load_image_bytes(Path(file).read_bytes(), is_color) if os.path.isfile(file) else None


def _size(im: Array | None) -> tuple[int, int]:
    if im is None:
        raise user_line().error("the image is None", "load_image gives that for a file that is missing or is no image")
    return im.shape[0], im.shape[1]


def resize_short(im: Array, size: int) -> Any:
    """Scaled, by cubic interpolation, until the shorter side is `size`."""
    cv2, (height, width) = library("cv2"), _size(im)
    shorter = min(height, width)
    return cv2.resize(im, (width * size // shorter, height * size // shorter), interpolation=cv2.INTER_CUBIC)


def to_chw(im: Array, order: Sequence[int] = (2, 0, 1)) -> Array:
    return np.transpose(im, order)


def _margins(im: Array, size: int) -> list[int]:
    if size > min(_size(im)):
        raise user_line().error(f"cannot crop {size} by {size} from an image of {im.shape[0]} by {im.shape[1]}")
    return [side - size for side in _size(im)]


def center_crop(im: Array, size: int, is_color: bool = True) -> Array:
    """The square in the middle. Here and in the next two, `is_color` has no effect.

    Unlike Fluid, a square that is larger than the image is an error, and does not give a sliver of its edge.
    """
    top, left = (margin // 2 for margin in _margins(im, size))
    return im[top : top + size, left : left + size]


def random_crop(im: Array, size: int, is_color: bool = True) -> Array:
    """A square placed by NumPy's global generator."""
    top, left = (np.random.randint(margin + 1) for margin in _margins(im, size))
    return im[top : top + size, left : left + size]


def left_right_flip(im: Array, is_color: bool = True) -> Array:
    return np.flip(im, 1)


def simple_transform(
    im: Array, resize_size: int, crop_size: int, is_train: bool, is_color: bool = True, mean: ArrayLike | None = None
) -> Array:
    """Resized, cropped, channels first, float32, less `mean`. In training the crop is random, and so is a flip.

    `mean` has a number for each channel, or for each element.
    """
    square = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and not np.random.randint(2):
        square = left_right_flip(square)
    pixels = (to_chw(square) if square.ndim == 3 else square).astype(np.float32)
    if mean is not None:
        centre = np.asarray(mean, np.float32)
        pixels -= centre.reshape(-1, 1, 1) if is_color and centre.ndim == 1 else centre
    return pixels


def load_and_transform(
    filename: str,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> Array:
    if (im := load_image(filename, is_color)) is None:
        raise user_line().error(f"{filename} is missing, or is not an image")
    return simple_transform(im, resize_size, crop_size, is_train, is_color, mean)


def batch_images_from_tar(
    data_file: str, dataset_name: str, img2label: Mapping[str, Any], num_per_batch: int = 1024
) -> str:
    """Copy the images that `img2label` names into pickles of "data" and "label", in the folder `DATA_FILE_batch`.

    It returns the path of a file that lists the pickles. If that file exists, nothing is done.
    """
    folder = Path(f"{data_file}_batch", dataset_name)
    listing = Path(f"{folder}.txt")
    if not listing.exists():
        folder.mkdir(parents=True, exist_ok=True)
        labels = {os.path.normpath(name): label for name, label in img2label.items()}
        groups = batch(lambda: archives.tar_files(data_file, labels.__contains__), num_per_batch)
        with atomic_write(listing) as paths:
            for number, group in enumerate(groups()):
                with atomic_write(path := folder.absolute() / f"batch_{number}") as file:
                    names, images = zip(*group)
                    pickles.dump({"label": [labels[name] for name in names], "data": list(images)}, file)
                paths.write(os.fsencode(path) + b"\n")
    return str(listing)


__getattr__ = missing_names("paddle.dataset.image")
