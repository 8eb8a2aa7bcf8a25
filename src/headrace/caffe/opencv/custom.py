"""Layers that a script has written for OpenCV's `registerLayer`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Blob
from headrace.caffe.definitions import MANY, LayerType
from headrace.caffe.layer import Layer as CaffeLayer
from headrace.caffe.opencv.layers import Layer
from headrace.graph import require
from headrace.program.caffe.schema import Message


def custom_type(theirs: type, layers: Mapping[str, Layer]) -> LayerType:
    class Adapter(CaffeLayer):
        def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
            self._theirs = theirs(_parameters(self._spec), list(layers[self._spec.name].blobs))

        def reshape(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
            shapes = self._theirs.getMemoryShapes([list(blob.shape) for blob in bottom])
            require(len(shapes) == len(top), f"getMemoryShapes gave {len(shapes)} shapes for {len(top)} tops")
            for blob, shape in zip(top, shapes):
                blob.reshape(*shape)

        def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
            results = self._theirs.forward([blob._data.peek().copy() for blob in bottom])
            found, promised = [np.shape(each) for each in results], [blob.shape for blob in top]
            require(found == promised, f"forward gave the shapes {found}, and getMemoryShapes {promised}")
            for blob, result in zip(top, results):
                blob._data.put(np.array(result, FLOAT))

    return LayerType(Adapter, (1, MANY), (1, MANY), is_loss=False)


def _parameters(spec: Message) -> dict[str, Any]:
    """The fields of all its `..._param`, in one dictionary."""
    groups = [value for field, value in spec.ListFields() if field.name.endswith("_param")]
    return {field.name: _plain(value) for group in groups for field, value in group.ListFields()}


def _plain(value: Any) -> Any:
    if not isinstance(value, Sequence) or isinstance(value, str):
        return value
    return value[0] if len(value) == 1 else list(value)
