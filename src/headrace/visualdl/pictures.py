"""Arrays and figures, as the pixels of one picture."""

import io
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from headrace.extras import library
from headrace.visualdl import arguments

Pixels: TypeAlias = NDArray[np.uint8]
"""Height, width, and 1, 3 or 4 channels."""

_BATCH_COLUMNS = 8


def from_array(image: Any, dataformats: Any) -> Pixels:
    """Values from 0 to 1, or else from 0 to 255. A batch becomes a grid."""
    array, axes = arguments.numbers("the image", image), arguments.text("dataformats", dataformats).upper()
    if "".join(sorted(axes)) not in ("HW", "CHW", "HNW", "CHNW"):
        raise arguments.misfit("dataformats", "H and W, with or without N and C, in any order", dataformats)
    if array.ndim != len(axes) or ("C" in axes and array.shape[axes.index("C")] not in (1, 3, 4)):
        hint = "name its axes with dataformats, such as 'HW', 'CHW' or 'NCHW'"
        raise arguments.misfit("the image", f"laid out as {axes}, with 1, 3 or 4 channels", array, hint)
    missing = "".join(axis for axis in "NC" if axis not in axes)
    batch = array.reshape(array.shape + (1,) * len(missing)).transpose([(axes + missing).index(a) for a in "NHWC"])
    if batch.dtype != np.uint8:
        batch = np.nan_to_num(batch.astype(np.float64))
    if batch.min() >= 0 and batch.max() <= 1:
        batch = batch * 255
    return _grid(list(batch.clip(0, 255).astype(np.uint8)), math.ceil(len(batch) / _BATCH_COLUMNS), _BATCH_COLUMNS)


def from_sample(shape: Any, data: Any) -> Pixels:
    """Flat values, stretched over the range of a byte, as in VisualDL 1. With negative ones, zero is grey."""
    sizes = [arguments.whole("a size of image_shape", size, 1) for size in arguments.numbers("image_shape", shape).flat]
    if len(sizes) not in (2, 3) or sizes[2:] not in ([], [1], [3], [4]):
        raise arguments.misfit("image_shape", "a height, a width and 1, 3 or 4 channels", sizes)
    values = arguments.numbers("image_data", data)
    if values.size != math.prod(sizes):
        raise arguments.misfit("image_data", f"{math.prod(sizes)} numbers, to fill {sizes}", values)
    values = values.reshape(*sizes[:2], -1).astype(np.float64)
    is_finite = np.isfinite(values).all(axis=-1, keepdims=True)
    values = np.where(is_finite, values, 0)
    values /= np.abs(values).max() or 1
    levels = values * 127 + 128 if values.min() < 0 else values * 255
    pixels: Pixels = np.where(is_finite, levels.round(), 0).astype(np.uint8)
    return pixels


def matrix(images: Any, rows: Any, scale: Any, dataformats: Any) -> Pixels:
    """A grid, shrunk until the side with more cells is as long as `scale` cells."""
    cells = [from_array(image, dataformats) for image in images] if isinstance(images, Iterable) else []
    if not cells:
        raise arguments.misfit("imgs", "one or more images", images)
    if not 0 < (zoom := arguments.number("scale", scale)) < math.inf:
        raise arguments.misfit("scale", "above 0", scale)
    if (down := arguments.whole("rows", rows)) == -1:
        down = math.ceil(math.sqrt(len(cells)))
    if not 0 < down <= len(cells):
        raise arguments.misfit("rows", f"-1, or from 1 to the number of images, {len(cells)}", rows)
    across = math.ceil(len(cells) / down)
    grid = _grid(cells, down, across)
    height, width = (max(1, int(size * zoom / max(down, across))) for size in grid.shape[:2])
    return np.atleast_3d(np.asarray(_as_image(grid).resize((width, height))))


def from_figure(figure: Any) -> Pixels:
    if not hasattr(figure, "savefig") or not hasattr(figure, "canvas"):
        raise arguments.misfit("figure", "a matplotlib Figure", figure)
    canvas = library("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())[..., :3]
    if pyplot := sys.modules.get("matplotlib.pyplot"):  # scripts count on VisualDL to close it
        pyplot.close(figure)
    return pixels


def as_png(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    _as_image(pixels).save(file, "png")
    return file.getvalue()


def _as_image(pixels: Pixels) -> Any:
    return library("PIL.Image", "visualdl").fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _grid(cells: Sequence[Pixels], rows: int, columns: int) -> Pixels:
    """Each picture is in the middle of a black cell that fits the largest."""
    height, width, channels = np.max([cell.shape for cell in cells], axis=0)
    columns = min(columns, len(cells))
    grid = np.zeros((rows * height, columns * width, channels), np.uint8)
    grid[..., 3:] = 255
    for index, cell in enumerate(cells):
        top = index // columns * height + (height - cell.shape[0]) // 2
        left = index % columns * width + (width - cell.shape[1]) // 2
        grid[top : top + cell.shape[0], left : left + cell.shape[1], : max(cell.shape[2], 3)] = cell
    return grid
