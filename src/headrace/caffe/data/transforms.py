"""`transform_param`: from images to a batch."""

from collections.abc import Sequence

import numpy as np

from headrace.caffe.blobs import FLOAT, Shape
from headrace.caffe.logs import logger
from headrace.caffe.settings import own_generator
from headrace.errors import OperandError, ProgramError
from headrace.graph import require
from headrace.program.caffe.blobs import read_blob
from headrace.program.caffe.schema import TRAIN, Message
from headrace.runtime.scope import Array


def size_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


class Transform:
    def __init__(self, spec: Message) -> None:
        given = spec.transform_param
        require(not (given.mean_file and given.mean_value), "Cannot specify mean_file and mean_value at the same time")
        self.crop: int = given.crop_size
        self.mirrors: bool = given.mirror
        self.scale = np.float32(given.scale)
        self.mean_file: str = given.mean_file
        self.mean = _read_mean(given.mean_file) if given.mean_file else np.array(given.mean_value or [0], FLOAT)
        self._is_training, self._random = spec.phase == TRAIN, own_generator()

    def __call__(self, images: Sequence[Array], names: Sequence[object]) -> Array:
        """Each image has its channels first. `names` are for errors."""
        shapes = [image.shape for image in images]
        means = {shape: self._checked_mean(shape, shapes, names) for shape in dict.fromkeys(shapes)}
        if self.crop or self.mirrors:
            batch = self._cut(images, shapes, means)
        else:
            batch = np.array(images, FLOAT, order="C")
            if self.mean_file or self.mean.any():
                batch -= means[shapes[0]]
        if self.scale != 1:
            batch *= self.scale
        return batch

    def channel_means(self, channels: int) -> Array:
        count = len(self.mean)
        require(count in (1, channels), f"has {count} mean_value entries, and its images have {channels} channel(s)")
        return self.mean.reshape(-1, 1, 1)

    def _cut(self, images: Sequence[Array], shapes: Sequence[Shape], means: dict[Shape, Array]) -> Array:
        channels, height, width = self._cropped(shapes[0])
        spare = np.array(shapes)[:, 1:] - (height, width)
        corners = self._random.integers(spare + 1) if self._is_training else spare // 2
        steps = self._random.choice((1, -1), len(images)).tolist() if self.mirrors else [1] * len(images)
        batch = np.empty((len(images), channels, height, width), FLOAT)
        for item, image, (y, x), step in zip(batch, images, corners.tolist(), steps):
            window = np.s_[:, y : y + height, x : x + width]
            item[...] = image[window][..., ::step]
            if self.mean_file:
                item -= means[image.shape][window][..., ::step]
        if not self.mean_file and self.mean.any():
            batch -= means[shapes[0]]
        return batch

    def _cropped(self, shape: Shape) -> Shape:
        return (shape[0], self.crop, self.crop) if self.crop else shape

    def _checked_mean(self, shape: Shape, shapes: Sequence[Shape], names: Sequence[object]) -> Array:
        def fault(but: str, hint: str = "") -> OperandError:
            return OperandError(f"{names[shapes.index(shape)]} is {size_text(shape)}, {but}", hint)

        if min(shape[1:]) < self.crop:
            raise fault(f"which is smaller than the crop_size of {self.crop}")
        if self._cropped(shape) != self._cropped(shapes[0]):
            cure = "resize or crop them, or use a batch_size of 1" if shape[0] == shapes[0][0] else "set force_color"
            raise fault(f"but {names[0]} in the same batch is {size_text(shapes[0])}", cure)
        if not self.mean_file:
            return self.channel_means(shape[0])
        if self.mean.shape != shape:
            hint = "a mean image has the size of the images before cropping; mean_value suits any size"
            raise fault(f"but the mean {self.mean_file} is {size_text(self.mean.shape)}", hint)
        return self.mean


def _read_mean(path: str) -> Array:
    logger.info("Loading mean file from: %s", path)
    try:
        mean = read_blob(path)
    except ProgramError as error:
        hint = "caffe.io.array_to_blobproto converts a NumPy array" if path.endswith(".npy") else ""
        raise OperandError(f"mean_file {str(error).splitlines()[0]}", hint) from None
    shape = (1, 1, 1, *mean.shape)[-3:]
    require(0 < mean.size == np.prod(shape), f"the mean {path} is {size_text(mean.shape)}, which is not one image")
    return mean.reshape(shape)
