"""`readNetFromCaffe`, and the net that it gives, as OpenCV 4 had them."""

import os
import time
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT
from headrace.caffe.definitions import LAYER_TYPES
from headrace.caffe.opencv.custom import custom_type
from headrace.caffe.opencv.layers import Layer
from headrace.caffe.opencv.reading import read_layers
from headrace.caffe.opencv.requests import Request
from headrace.errors import user_line
from headrace.files import path_text
from headrace.program.caffe.blobs import MOST_BINARY_BYTES
from headrace.program.caffe.prototxt import FilePath, LayerOrigin, looks_like_text, parse_net, read_bytes
from headrace.program.caffe.schema import pb
from headrace.program.caffe.weights import Weights, parse_weights, read_weights
from headrace.runtime.scope import Array

Source = FilePath | bytes | bytearray | memoryview | Array


def readNetFromCaffe(
    prototxt: Source | None = None,
    caffeModel: Source | None = None,
    *,
    bufferProto: Source | None = None,
    bufferModel: Source | None = None,
    custom_layers: Mapping[str, type] | None = None,
) -> "Net":
    """From paths, or from the files' bytes. `custom_layers` has, by type, classes written for `registerLayer`."""
    definition = bufferProto if prototxt is None else prototxt
    if isinstance(definition, str | os.PathLike):
        file, data = path_text(definition), read_bytes(definition, "net definition", MOST_BINARY_BYTES)
    else:
        file, data = "<prototxt>", _bytes_of(definition, "prototxt")
    if not looks_like_text(data):
        parse_net(data, file, ())  # which tells of swapped arguments
    weights = _weights(bufferModel if caffeModel is None else caffeModel)
    custom = dict(custom_layers or {})
    return Net(*read_layers(data, file, weights, {*LAYER_TYPES, *custom}), custom)


def _bytes_of(buffer: Any, kind: str) -> bytes:
    try:
        return memoryview(buffer).tobytes()
    except TypeError:
        raise user_line().error(f"the {kind} must be a path or bytes, got {type(buffer).__name__}") from None


def _weights(model: Source | None) -> Weights:
    if isinstance(model, str | os.PathLike):
        return read_weights(model) if model else {}
    data = b"" if model is None else _bytes_of(model, "caffemodel")
    return parse_weights(data, "<caffemodel>") if data else {}


class Net:
    """Layers are numbered from 1, since 0 stands for the inputs. One thread at a time may use a net."""

    def __init__(self, inputs: Sequence[str], layers: Sequence[Layer], custom: Mapping[str, type]) -> None:
        self._input_names, self._layers = inputs, layers
        self._by_name = {layer.name: layer for layer in layers}
        self._types = ChainMap({name: custom_type(each, self._by_name) for name, each in custom.items()}, LAYER_TYPES)
        self._inputs: dict[str, Array] = {}
        self._requests: dict[tuple[str, ...], Request] = {}
        self._nanoseconds = 0
        for layer in layers:
            layer._on_new_shapes = self._requests.clear

    def setInput(self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = 0) -> None:
        """Keeps `(blob - mean) * scalefactor`. The mean is by channel, and 0 for the channels that it leaves out."""
        name = name or next(iter(self._input_names), "")
        if name not in self._input_names:
            raise user_line().error(f"the net has no input {name!r}, only {list(self._input_names)}")
        given = np.asarray(blob)
        if given.dtype.kind not in "biuf" or not given.size or not given.ndim:
            raise user_line().error(f"setInput needs an array of numbers, got {given.dtype} {list(given.shape)}")
        values = np.array(given if given.ndim > 1 else given[:, np.newaxis], FLOAT, order="C")
        if not (isinstance(mean, int) and mean == 0) and np.any(mean):
            by_channel = np.ravel(mean).astype(FLOAT)[: values.shape[1]]
            values[:, : len(by_channel)] -= by_channel.reshape(-1, *[1] * (values.ndim - 2))
        if scalefactor != 1:
            values *= scalefactor
        self._inputs[name] = values

    def forward(self, outputName: str | Sequence[str] | None = None, *, outBlobNames: Sequence[str] = ()) -> Any:
        """The first top of the layer of that name, or else of the last layer. Several names give a tuple."""
        names = outputName or outBlobNames or self._layers[-1].name
        if not isinstance(names, str):
            return tuple(self._run(tuple(self._layer(name)._spec.top[0] for name in names)))
        [result] = self._run((self._layer(names)._spec.top[0],))
        return result if outputName is None or isinstance(outputName, str) else (result,)

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Array, ...], ...]:
        """All the tops of each of those layers."""
        groups = [self._layer(name)._spec.top for name in outBlobNames]
        results = iter(self._run(tuple(top for tops in groups for top in tops)) if groups else ())
        return tuple(tuple(next(results) for _ in tops) for tops in groups)

    def empty(self) -> bool:
        """Never: a net without layers is refused."""
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(layer.name for layer in self._layers)

    def getLayerId(self, layer: str) -> int:
        """-1 if there is none of that name."""
        names = ("_input", *self.getLayerNames())
        return names.index(layer) if layer in names else -1

    def getLayer(self, layerId: int | str) -> Layer:
        if layerId in (0, "_input"):
            return Layer(pb.LayerParameter(name="_input"), LayerOrigin(""), ())
        return self._layer(layerId)

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({"__NetInputLayer__", *(layer.type for layer in self._layers)}))

    def getLayersCount(self, layerType: str) -> int:
        return sum(layer.type == layerType for layer in self._layers)

    def getUnconnectedOutLayers(self) -> Array:
        """The numbers of the layers whose tops nothing reads."""
        read = {name for layer in self._layers for name in layer._spec.bottom}
        return np.array([at for at, layer in enumerate(self._layers, 1) if read.isdisjoint(layer._spec.top)], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._layers[number - 1].name for number in self.getUnconnectedOutLayers())

    def getParam(self, layer: int | str, numParam: int = 0) -> Array:
        """A copy."""
        return self._blobs(layer, numParam)[numParam]

    def setParam(self, layer: int | str, numParam: int, blob: Any) -> None:
        blobs = self._blobs(layer, numParam)
        self._layer(layer).blobs = [*blobs[:numParam], blob, *blobs[numParam + 1 :]]

    def getPerfProfile(self) -> tuple[int, Array]:
        """The nanoseconds of the last `forward`. Each layer's own time is 0, as it is in OpenCV for a fused one."""
        return self._nanoseconds, np.zeros(len(self._layers))

    def setPreferableBackend(self, backendId: int) -> None:
        """Does nothing: there is one back end."""

    def setPreferableTarget(self, targetId: int) -> None:
        """Does nothing: nets run on the CPU, in float32."""

    def enableFusion(self, fusion: bool) -> None:
        """Does nothing: any layer's result can be asked for as it is."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Does nothing: the compiler chooses."""

    def _run(self, tops: tuple[str, ...]) -> list[Array]:
        start = time.perf_counter_ns()
        if tops not in self._requests:
            self._requests[tops] = Request(tops, self._layers, self._inputs, self._types)
        results = self._requests[tops].run(self._inputs)
        self._nanoseconds = time.perf_counter_ns() - start
        return results

    def _layer(self, key: int | str) -> Layer:
        if isinstance(key, str) and key in self._by_name:
            return self._by_name[key]
        if isinstance(key, int | np.integer) and 0 < key <= len(self._layers):
            return self._layers[key - 1]
        writers = [layer.name for layer in self._layers if any(top.split("#")[0] == key for top in layer._spec.top)]
        hint = f"that is a blob, last written by the layer {writers[-1]!r}" if writers else "getLayerNames() lists them"
        raise user_line().error(f"the net has no layer {key!r}", hint)

    def _blobs(self, key: int | str, position: int) -> tuple[Array, ...]:
        blobs = self._layer(key).blobs
        if not 0 <= position < len(blobs):
            raise user_line().error(f"layer {key!r} has {len(blobs)} blobs, and none numbered {position}")
        return blobs
