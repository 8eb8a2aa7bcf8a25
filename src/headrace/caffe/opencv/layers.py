"""A layer as OpenCV shows it, with the blobs that all passes share."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Buffer, Shape
from headrace.program.caffe.prototxt import LayerOrigin
from headrace.program.caffe.schema import Message
from headrace.runtime.scope import Array


class Layer:
    def __init__(self, spec: Message, origin: LayerOrigin, blobs: Iterable[Array]) -> None:
        """Each top in `spec` has a name that no other has."""
        self.name: str = spec.name
        self.type: str = spec.type
        self._spec, self._origin = spec, origin
        self._on_new_shapes: Callable[[], None] = lambda: None
        self._hold(list(blobs))

    @property
    def blobs(self) -> tuple[Array, ...]:
        """Copies. Assign a list to change them."""
        return tuple(buffer.peek().reshape(shape).copy() for buffer, shape in zip(self._buffers, self._shapes))

    @blobs.setter
    def blobs(self, blobs: Iterable[Any]) -> None:
        arrays = [np.array(each, FLOAT, order="C") for each in blobs]
        if [array.shape for array in arrays] == self._shapes:
            for buffer, array in zip(self._buffers, arrays):
                buffer.put(array.reshape(buffer.shape))
        else:
            self._hold(arrays)
            self._on_new_shapes()

    def _hold(self, arrays: list[Array]) -> None:
        self._shapes: list[Shape] = [array.shape for array in arrays]
        """As they were given. A buffer takes the shape that the layer's operators want."""
        self._buffers = [Buffer() for _ in arrays]
        for buffer, array in zip(self._buffers, arrays):
            buffer.put(array)
