"""Images, as float32 arrays of [height, width, channels]."""

import os
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from headrace.errors import user_line
from headrace.extras import library
from headrace.program.caffe.blobs import Array
from headrace.program.caffe.prototxt import FilePath

Size = Sequence[int] | Array


def load_image(filename: FilePath | BinaryIO, color: bool = True) -> Array:
    """From a path, a URL or an open file, with values from 0 to 1: RGB, or else one grey channel. Alpha is dropped."""
    skimage, read = library("skimage", "caffe"), library("skimage.io", "caffe").imread
    source = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
    try:
        pixels = read(source)
    except (OSError, SyntaxError, ValueError) as error:  # Pillow has SyntaxError for some damaged files
        if getattr(error, "errno", None) is not None or isinstance(error, FileNotFoundError):
            raise
        # It stays an OSError, by which scripts skip bad files.
        cause = str(error).partition("\n")[0]
        raise OSError(f"{getattr(source, 'name', source)} is cut off, damaged, or not an image: {cause}") from error
    image = np.atleast_3d(skimage.img_as_float(pixels[0] if pixels.ndim == 4 else pixels))  # a GIF has frames
    if image.shape[2] < 3:
        image = image[..., [0, 0, 0] if color else [0]]
    elif image.shape[2] == 4:
        image = image[..., :3]
    if not color and image.shape[2] > 1:
        image = skimage.color.rgb2gray(image)[..., None]
    return np.ascontiguousarray(image, np.float32)


def resize_image(im: ArrayLike, new_dims: Size, interp_order: int = 1) -> Array:
    """To (height, width). With one or three channels, an image is smoothed before it shrinks."""
    image, size = as_image(im), _size(new_dims)
    if interp_order not in range(6):
        raise user_line().error(f"interp_order is from 0 to 5, not {interp_order!r}")
    if image.shape[:2] == size:
        return image.astype(np.float32)
    ndimage = library("scipy.ndimage", "caffe")
    down, across = np.divide(image.shape[:2], size)
    if image.shape[2] not in (1, 3):
        return np.asarray(ndimage.zoom(image, (1 / down, 1 / across, 1), order=interp_order, mode="mirror"), np.float32)
    # skimage's own `resize` has changed its defaults and its cubic kernel over the years. `warp` has not.
    widths = np.maximum([(down - 1) / 2, (across - 1) / 2, 0], 0)
    smooth = ndimage.gaussian_filter(image.astype(np.float64), widths, mode="mirror")
    to_source = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    warp = library("skimage.transform", "caffe").warp
    return np.asarray(warp(smooth, to_source, output_shape=size, order=interp_order, mode="reflect"), np.float32)


def oversample(images: Iterable[ArrayLike], crop_dims: Size) -> Array:
    """Ten crops of each image: its four corners and its centre, and then those five mirrored."""
    height, width = size = _size(crop_dims)
    crops: list[Array] = []
    for image in map(as_image, images):
        centre = central_crop(image, size)
        five = [image[y, x] for y in np.s_[:height, -height:] for x in np.s_[:width, -width:]] + [centre]
        crops += five + [each[:, ::-1] for each in five]
    if not crops:
        raise user_line().error("oversample got no images")
    return np.array(crops, np.float32)


def central_crop(image: Array, size: Size) -> Array:
    height, width = _size(size)
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    if min(top, left) < 0:
        raise user_line().error(f"cannot crop {height}x{width} from an image of {image.shape[0]}x{image.shape[1]}")
    return image[top : top + height, left : left + width]


def as_image(given: ArrayLike) -> Array:
    image = np.asarray(given)
    if image.ndim != 3 or not image.size:
        hint = "a grey image needs image[:, :, None], and a single image in place of several needs [image]"
        found = f"an image has height, width and channels; got the shape {list(image.shape)}"
        raise user_line().error(found, hint if image.ndim == 2 else "")
    return image


def _size(given: Size) -> tuple[int, int]:
    if np.shape(given) != (2,) or any(each < 1 or each != int(each) for each in given):
        raise user_line().error(f"a size is a height and a width, both whole and positive; got {given}")
    return int(given[0]), int(given[1])
