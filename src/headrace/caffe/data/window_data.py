"""The layer WindowData, which R-CNN trains on."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from headrace.caffe.blobs import FLOAT
from headrace.caffe.data.images import channels_first, resized
from headrace.caffe.data.lists import ListedImage, read_lines
from headrace.caffe.data.prefetching import Batch, PrefetchingLayer
from headrace.caffe.data.transforms import Transform, size_text
from headrace.caffe.definitions import layer_type
from headrace.caffe.logs import logger
from headrace.caffe.settings import new_generator
from headrace.caffe.shares import current_share
from headrace.errors import OperandError
from headrace.graph import require
from headrace.program.caffe.schema import Message
from headrace.runtime.scope import Array

_IMAGE, _LABEL, _OVERLAP, _BOX = 0, 1, 2, slice(3, 7)
"""The columns of a table of windows."""
_FORM = "an entry is `# INDEX`, a path, channels, height, width, a count, and `LABEL OVERLAP X1 Y1 X2 Y2` for each"


@layer_type("WindowData", bottoms=0, tops=2)
class WindowData(PrefetchingLayer):
    """Windows drawn at random and warped to `crop_size`: those of the background first, and then those of objects."""

    def batches(self) -> Iterator[Batch]:
        return _Sampler(self._spec.window_data_param, Transform(self._spec))


class _Sampler(Iterator[Batch]):
    def __init__(self, given: Message, transform: Transform) -> None:
        require(given.batch_size > 0, "needs a batch_size")
        require(transform.crop > 2 * given.context_pad, "needs a crop_size, of more than twice its context_pad")
        require(given.crop_mode in ("warp", "square"), f"crop_mode is warp or square, not {given.crop_mode!r}")
        require(0 <= given.fg_fraction <= 1, f"needs an fg_fraction from 0 to 1, not {given.fg_fraction:g}")
        self._given, self._transform, self._random = given, transform, new_generator()
        self._images, self._channels, windows = _read_windows(given.source, given.root_folder)
        self._read = cache(ListedImage.read) if given.cache_images else ListedImage.read
        self._mean = _central_mean(transform, self._channels)
        is_object = windows[:, _OVERLAP] >= given.fg_threshold
        objects, background = windows[is_object], windows[~is_object & (windows[:, _OVERLAP] < given.bg_threshold)]
        for window in objects[objects[:, _LABEL] < 1][:1]:
            raise OperandError(f"a foreground window of {self._images[int(window[_IMAGE])]} has a label below 1")
        background[:, _LABEL] = 0
        self._share = current_share()
        total = given.batch_size * self._share.count
        count = int(np.float32(total) * np.float32(given.fg_fraction))
        self._pools = (background, total - count), (objects, count)
        for (pool, wanted), overlap in zip(self._pools, ("below bg_threshold", "of fg_threshold or more")):
            require(len(pool) > 0 or not wanted, f"{given.source} has no window with an overlap {overlap}")
        logger.info("Number of images: %d", len(self._images))
        for label, samples in zip(*np.unique(np.r_[background[:, _LABEL], objects[:, _LABEL]], return_counts=True)):
            logger.info("class %d has %d samples", label, samples)

    def __next__(self) -> Batch:
        chosen = np.concatenate([self._random.choice(pool, count) for pool, count in self._pools])
        mirrored = self._random.random(len(chosen)) < 0.5 if self._transform.mirrors else np.zeros(len(chosen), bool)
        chosen, mirrored = chosen[self._share.own], mirrored[self._share.own]
        batch = np.zeros((len(chosen), *self._mean.shape), FLOAT)
        for item, window, is_mirrored in zip(batch, chosen, mirrored.tolist()):
            self._warp(self._images[int(window[_IMAGE])], window[_BOX].astype(int).tolist(), is_mirrored, item)
        batch *= self._transform.scale
        return batch, chosen[:, _LABEL].copy()

    def _warp(self, listed: ListedImage, box: list[int], is_mirrored: bool, item: Array) -> None:
        """What lies outside the image stays 0."""
        image, size = listed.decode(self._read(listed), self._channels == 3), self._transform.crop
        spans, sizes = [box[1::2], box[::2]], image.shape[:2]
        is_valid = all(first <= last for first, last in spans)
        if self._given.context_pad or self._given.crop_mode == "square":
            spans = self._with_context(spans)
            is_valid &= all(last >= 0 and first < limit for (first, last), limit in zip(spans, sizes))
        else:
            is_valid &= all(first >= 0 and last < limit for (first, last), limit in zip(spans, sizes))
        require(is_valid, f"the window {box} is not inside {listed}, which is {sizes[1]} wide and {sizes[0]} high")
        source_rows, rows = _placed(spans[0], sizes[0], size, is_mirrored=False)
        source_columns, columns = _placed(spans[1], sizes[1], size, is_mirrored)
        if (target := item[:, rows, columns]).size:
            warped = channels_first(resized(image[source_rows, source_columns], *target.shape[1:]))
            target[...] = warped[..., :: -1 if is_mirrored else 1] - self._mean[:, rows, columns]

    def _with_context(self, spans: list[list[int]]) -> list[list[int]]:
        """Grown so that `context_pad` pixels surround the window once it is warped. Ties need Caffe's float32."""
        size = self._transform.crop
        growth = np.float32(size) / np.float32(size - 2 * self._given.context_pad)
        halves = [np.float32(last - first + 1) / np.float32(2) for first, last in spans]
        centres = [np.float32(first) + half for (first, _), half in zip(spans, halves)]
        reaches = [max(halves)] * 2 if self._given.crop_mode == "square" else halves
        return [[_round(at - reach * growth), _round(at + reach * growth)] for at, reach in zip(centres, reaches)]


def _round(value: np.floating) -> int:
    """Halves go away from zero."""
    return int(float(value) + math.copysign(0.5, value))


def _placed(span: list[int], limit: int, size: int, is_mirrored: bool) -> tuple[slice, slice]:
    """Along one axis, the part of a window that the image has, and where that goes in the warped window."""
    first, end = span[0], span[1] + 1
    inside = slice(max(first, 0), min(end, limit))
    zoom = np.float32(size) / np.float32(end - first)
    start = _round(np.float32(end - inside.stop if is_mirrored else inside.start - first) * zoom)
    return inside, slice(start, start + _round(np.float32(inside.stop - inside.start) * zoom))


def _central_mean(transform: Transform, channels: int) -> Array:
    size, mean = transform.crop, transform.mean
    if not transform.mean_file:
        return np.broadcast_to(transform.channel_means(channels), (channels, size, size))
    found = f"the mean {transform.mean_file} is {size_text(mean.shape)}"
    require(len(mean) == channels and min(mean.shape[1:]) >= size, f"{found}, and a window {channels}x{size}x{size}")
    top, left = ((each - size) // 2 for each in mean.shape[1:])
    return mean[:, top : top + size, left : left + size]


def _read_windows(source: str, root: str) -> tuple[list[ListedImage], int, Array]:
    """The images, their channels, and a table of their windows."""
    lines = read_lines(source, "window file")
    starts = [at for at, (_, line) in enumerate(lines) if line.startswith("#") or at == 0]
    images, tables = list[ListedImage](), []
    for start, end in zip(starts, [*starts[1:], len(lines)]):
        try:
            (_, heading), (number, path), *rest = lines[start:end]
            channels, _, _, count, *numbers = (float(word) for _, line in rest for word in line.split())
            is_whole = heading.startswith("#") and len(numbers) == 6 * count and all(map(math.isfinite, numbers))
        except ValueError:
            is_whole = False
        require(is_whole, f"{source}:{lines[start][0]}: this entry is cut off, or not in a window file's form", _FORM)
        require(channels in (1, 3), f"{source}:{number}: {path} must have 1 or 3 channels, not {channels:g}")
        tables.append(np.insert(np.array(numbers, FLOAT).reshape(-1, 6), _IMAGE, len(images), axis=1))
        images.append(ListedImage(path, 0, root, source, number))
    return images, int(channels), np.concatenate(tables)
