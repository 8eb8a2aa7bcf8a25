"""Sources of data that read no file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Blob, Shape
from headrace.caffe.definitions import MANY, layer_type
from headrace.caffe.fillers import filled
from headrace.caffe.layer import Layer
from headrace.caffe.logs import logger
from headrace.caffe.settings import new_generator
from headrace.caffe.shares import current_share
from headrace.errors import user_line
from headrace.graph import require
from headrace.program.caffe.schema import Message, pb
from headrace.runtime.scope import Array


def _for_each(values: Sequence[Any], tops: Sequence[Blob], name: str) -> list[Any]:
    require(len(values) in (1, len(tops)), f"needs one {name}, or one for each of its {len(tops)} tops")
    return list(values) * (len(tops) // len(values))


@layer_type("Input", bottoms=0, tops=(1, MANY))
class Input(Layer):
    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        if shapes := self._spec.input_param.shape:
            for blob, shape in zip(top, _for_each(shapes, top, "shape")):
                blob.reshape(*shape.dim)


@layer_type("DummyData", bottoms=0, tops=(1, MANY))
class DummyData(Layer):
    """A constant is filled in once, so that users may write over it. Other fillers run at each forward pass."""

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        given, self._random, self._share = self._spec.dummy_data_param, new_generator(), current_share()
        shapes: list[Shape]
        if given.shape:
            shapes = [tuple(shape.dim) for shape in _for_each(given.shape, top, "shape")]
        else:
            names = ("num", "channels", "height", "width")
            shapes = list(zip(*(_for_each(getattr(given, name), top, f"shape or {name}") for name in names)))
        self._fillers = _for_each(given.data_filler or [pb.FillerParameter()], top, "data_filler")
        for blob, shape, filler in zip(top, shapes, self._fillers):
            blob.reshape(*shape)
            blob._data.put(self._drawn(filler, shape))

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        for blob, filler in zip(top, self._fillers):
            if filler.type != "constant":
                blob._data.put(self._drawn(filler, blob.shape))

    def _drawn(self, filler: Message, shape: Shape) -> Array:
        if not shape:
            return filled(filler, shape, self._random)
        whole = filled(filler, (shape[0] * self._share.count, *shape[1:]), self._random)
        return np.ascontiguousarray(whole[self._share.own])


@layer_type("MemoryData", bottoms=0, tops=2)
class MemoryData(Layer):
    """Batches from the arrays of `Net.set_input_arrays`, which it reads where they are, round and round."""

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        given = self._spec.memory_data_param
        self._shape = given.batch_size, given.channels, given.height, given.width
        require(0 not in self._shape, "needs a batch_size, channels, height and width")
        top[0].reshape(*self._shape)
        top[1].reshape(given.batch_size)  # in Caffe it has four axes only after the first pass
        self._arrays: tuple[Array, ...] = ()
        self._position, self._share = 0, current_share()

    def set_arrays(self, data: Array, labels: Array) -> None:
        batch, *item = self._shape
        if list(data.shape[1:]) != item or labels.size != len(data) or len(data) % batch or not len(data):
            wanted = f"items of shape {item}, a label for each, and a multiple of {batch} of them"
            raise user_line().error(f"MemoryData needs {wanted}; got {list(data.shape)} and {list(labels.shape)}")
        if self._spec.HasField("transform_param"):
            logger.warning("MemoryData does not transform array data on Reset()")
        self._arrays, self._position = (data, labels.reshape(-1, 1, 1, 1)), 0

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        require(bool(self._arrays), "has no data yet", "call set_input_arrays first")
        end = self._position + self._shape[0] * self._share.count
        rows = np.arange(self._position, end)[self._share.own] % len(self._arrays[0])
        for blob, array in zip(top, self._arrays):
            blob._data.put(np.asarray(array[rows], FLOAT))
        self._position = end % len(self._arrays[0])
