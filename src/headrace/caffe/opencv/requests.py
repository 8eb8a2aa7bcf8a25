"""Computing some layers' results, with only the layers that those need."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from headrace.caffe.definitions import LayerType
from headrace.caffe.logs import logger
from headrace.caffe.nodes import Node
from headrace.caffe.opencv.layers import Layer
from headrace.caffe.passes import PassWriter
from headrace.caffe.running import Runner
from headrace.caffe.wiring import Wiring
from headrace.errors import user_line
from headrace.program.caffe.prototxt import LayerOrigin, NetText
from headrace.program.caffe.schema import Message, pb
from headrace.runtime.scope import Array


class Request:
    """Made for the first inputs that it meets, since OpenCV pays no heed to the shapes in a prototxt."""

    def __init__(
        self,
        tops: Sequence[str],
        layers: Sequence[Layer],
        inputs: Mapping[str, Array],
        types: Mapping[str, LayerType],
    ) -> None:
        needed, names = _needed(tops, layers)
        if missing := [name for name in names if name not in inputs]:
            raise user_line().error(f"the input {missing[0]!r} has no value", "call setInput before forward")
        file, net = needed[0]._origin.file, pb.NetParameter()
        for name in names:
            net.layer.add(type="Input", top=[name], input_param={"shape": [{"dim": inputs[name].shape}]})
        for layer in needed:
            net.layer.append(layer._spec)
            _fit_to_blobs(net.layer[-1], len(layer._shapes))
        origins = [*(LayerOrigin(file, name=name, type="Input") for name in names), *(each._origin for each in needed)]
        with _no_information():
            wiring = Wiring(NetText(net, origins, file), types)
        by_name = {layer.name: layer for layer in needed}
        for node in (node for node in wiring.nodes if node.weights):
            _lend_blobs(by_name[node.spec.name], node)
        for name in tops:
            wiring.blobs[name].is_channels_last = False
        self._feeds = [(name, wiring.blobs[name].blob._data) for name in names]
        self._fetches = [wiring.blobs[name].blob._data for name in tops]
        self._nodes = wiring.nodes
        self._computing = [node for node in self._nodes if node.spec.type != "Input"]
        self._is_compiled = all(node.code is not None for node in self._computing)
        self._runner = Runner(wiring, file)
        self._runner.results.update(self._fetches)
        writers = {top: layer._spec for layer in needed for top in layer._spec.top}
        self._writers = [writers[name] for name in tops]

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Steps give new arrays, which nothing writes to afterwards."""
        for name, buffer in self._feeds:
            buffer.put(inputs[name])
        if self._is_compiled:
            self._runner.run("forward", self._write, self._computing)
            results = [buffer.peek() for buffer in self._fetches]
        else:
            self._runner.forward(0, len(self._nodes) - 1, keeps_all=False)
            results = [buffer.peek().copy() for buffer in self._fetches]
        return [self._in_opencvs_shape(*each) for each in zip(results, self._writers)]

    def _write(self, writer: PassWriter) -> None:
        for node in self._computing:
            writer.forward(node, self._fetches)

    def _in_opencvs_shape(self, result: Array, spec: Message) -> Array:
        if spec.type == "DetectionOutput":
            images = self._feeds[0][1].shape[0] if self._feeds else 1
            return _padded_detections(result[0, 0], images * spec.detection_output_param.keep_top_k)
        return result if result.ndim > 1 else result.reshape(-1, 1)


def _padded_detections(rows: Array, room: int) -> Array:
    """Each image's by falling score, and then zeros."""
    rows = rows[rows[:, 1] >= 0]
    table = np.zeros((1, 1, max(room, len(rows), 1), 7), rows.dtype)
    table[0, 0, : len(rows)] = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    return table


def _needed(tops: Sequence[str], layers: Sequence[Layer]) -> tuple[list[Layer], list[str]]:
    """The layers that lead to `tops`, and the inputs that they read."""
    wanted, needed = dict.fromkeys(tops), []
    for layer in reversed(layers):
        if any(name in wanted for name in layer._spec.top):
            needed.append(layer)
            wanted.update(dict.fromkeys(layer._spec.bottom))
    made = {name for layer in needed for name in layer._spec.top}
    return needed[::-1], [name for name in reversed(wanted) if name not in made]


def _fit_to_blobs(spec: Message, count: int) -> None:
    """OpenCV goes by the blobs that a layer has, and scripts that supply their own rely on that."""
    if spec.HasField("convolution_param"):
        spec.convolution_param.bias_term = count > 1
    elif spec.type == "InnerProduct":
        spec.inner_product_param.bias_term = count > 1
    elif spec.type == "BN" and count == 4:
        spec.bn_param.frozen = True


def _lend_blobs(layer: Layer, node: Node) -> None:
    if not layer._shapes:
        raise node.origin.error("has no weights", "give the caffemodel, or assign to getLayer(name).blobs")
    wanted = [weight.blob.shape for weight in node.weights]
    ours, theirs = ([[size for size in shape if size != 1] for shape in each] for each in (wanted, layer._shapes))
    if ours != theirs:
        bottoms = ", ".join(str(list(bottom.blob.shape)) for bottom in node.bottoms)
        message = f"needs weights of the shapes {wanted} for {bottoms}, and has {layer._shapes}"
        raise node.origin.error(message, "the input may have the wrong size, or the caffemodel be another net's")
    for weight, buffer in zip(node.weights, layer._buffers):
        buffer.reshape(weight.blob.shape)
        weight.blob._data = buffer


@contextmanager
def _no_information() -> Iterator[None]:
    """Other threads go on logging."""
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or threading.get_ident() != thread

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
