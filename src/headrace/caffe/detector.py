"""`caffe.Detector`."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from headrace.caffe.image_net import ImageNet
from headrace.caffe.io import load_image, resize_image
from headrace.errors import user_line
from headrace.program.caffe.prototxt import FilePath
from headrace.runtime.scope import Array

Window = Sequence[float] | Array
"""Top, left, bottom and right."""


class Detector(ImageNet):
    """Classifies windows of images, as R-CNN does. A border of `context_pad` pixels shows what surrounds each."""

    def __init__(
        self,
        model_file: FilePath,
        pretrained_file: FilePath,
        mean: ArrayLike | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.configure_crop(context_pad)

    def configure_crop(self, context_pad: int | None) -> None:
        name = self.inputs[0]
        channels, height, width = self.blobs[name].shape[1:]
        if context_pad and not 0 < 2 * context_pad < min(height, width):
            raise user_line().error(f"a context_pad of {context_pad} does not fit an input of {height}x{width}")
        self.context_pad, self.crop_dims = context_pad, np.array([height, width, channels])
        # The image that the net sees as zeros, for where the context lies outside the picture.
        self.crop_mean = self.transformer.deprocess(name, np.zeros((channels, height, width), np.float32))

    def detect_windows(self, images_windows: Iterable[tuple[FilePath, Iterable[Window]]]) -> list[dict[str, Any]]:
        """For each window of each file, a dict of its "window", "prediction" and "filename"."""
        detections = []
        for filename, given in images_windows:
            if windows := list(given):
                image = load_image(filename, color=bool(self.crop_dims[2] != 1))
                scores = self._scores(self.crop(image, window) for window in windows)
                detections += [
                    {"window": window, "prediction": row, "filename": filename} for window, row in zip(windows, scores)
                ]
        return detections

    def detect_selective_search(self, image_fnames: Iterable[FilePath]) -> list[dict[str, Any]]:
        """The same for the windows that the package selective_search_ijcv_with_python proposes, with MATLAB."""
        try:
            from selective_search_ijcv_with_python import get_windows  # type: ignore[import-not-found]
        except ModuleNotFoundError as error:
            advice = "install it and MATLAB, or give your own windows to detect_windows"
            raise ModuleNotFoundError(f"{error}: {advice}", name=error.name) from None
        paths = [os.path.abspath(each) for each in image_fnames]
        return self.detect_windows(zip(paths, get_windows(paths, cmd="selective_search_rcnn")))

    def crop(self, im: Array, window: Window) -> Array:
        """The window as it is or, with a context_pad, with its surroundings and at the size of the net's input."""
        box = np.asarray(window, np.float64)
        if box.shape != (4,) or np.any(np.maximum(box[:2], 0) >= np.minimum(box[2:], im.shape[:2])):
            found = f"the window {np.asarray(window).tolist()} holds nothing of an image of {im.shape[0]}x{im.shape[1]}"
            raise user_line().error(found, "a window is top, left, bottom, right")
        if not self.context_pad:
            top, left, bottom, right = np.maximum(box, 0).astype(int)
            return im[top:bottom, left:right]
        (rows, to_rows), (columns, to_columns) = (
            _with_context(box[axis], box[axis + 2], im.shape[axis], self.crop_dims[axis], self.context_pad)
            for axis in (0, 1)
        )
        canvas = np.array(np.broadcast_to(self.crop_mean, self.crop_dims), np.float32)
        place = canvas[to_rows, to_columns]
        place[...] = resize_image(im[rows, columns], place.shape[:2])
        return canvas


def _with_context(first: float, last: float, limit: int, size: int, pad: int) -> tuple[slice, slice]:
    """Along one axis: what is taken from an image of `limit` pixels, and where it goes among `size`."""
    half = (last - first + 1) / 2
    reach = half * (size / (size - 2 * pad))
    start, end = round(first + half - reach), round(first + half + reach)
    zoom = size / (end - start + 1)
    inside = slice(max(start, 0), min(end, limit))
    offset = round((inside.start - start) * zoom)
    return inside, slice(offset, offset + round((inside.stop - inside.start + 1) * zoom))
