"""`caffe.Net`."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from google.protobuf import text_format

from headrace.caffe import debugging, transfer
from headrace.caffe.blobs import FLOAT, Blob
from headrace.caffe.data.sources import MemoryData
from headrace.caffe.definitions import LAYER_TYPES
from headrace.caffe.gradients import mark_needs
from headrace.caffe.logs import logger
from headrace.caffe.running import Runner
from headrace.caffe.wiring import Wiring
from headrace.errors import user_line
from headrace.files import as_path, path_text
from headrace.program.caffe.prototxt import FilePath, NetText, read_net
from headrace.program.caffe.schema import TEST, TRAIN
from headrace.program.caffe.weights import read_weights, write_hdf5_weights, write_weights
from headrace.runtime.scope import Array

Callback = Callable[[int], object]


class Averaging:
    """The base of `NCCL`, which scripts register as a callback. Its work is a part of the update, so none is needed."""


class Net:
    """`Net(prototxt, phase, weights=caffemodel)`, or `Net(prototxt, caffemodel, phase)`."""

    def __init__(
        self,
        network_file: FilePath,
        phase: int | FilePath | None = None,
        level: int | None = None,
        stages: Sequence[str] | None = None,
        weights: FilePath | None = None,
    ) -> None:
        if isinstance(phase, str | os.PathLike):
            weights, phase, level = phase, TEST if level is None else level, None
        if phase not in (TRAIN, TEST):
            raise user_line().error(f"Net needs a phase, caffe.TRAIN or caffe.TEST; got {phase!r}")
        text = read_net(network_file, LAYER_TYPES)
        text.net.state.phase, text.net.state.level = phase, level or 0
        text.net.state.stage.extend(stages or ())
        self._build(text, [] if weights is None else [weights])

    @classmethod
    def _of(cls, text: NetText, weights: Sequence[FilePath] = ()) -> "Net":
        net = cls.__new__(cls)
        net._build(text, weights)
        return net

    def _build(self, text: NetText, weights: Sequence[FilePath]) -> None:
        if not text.net.layer:
            raise user_line().error(f"{text.file} defines no layers")
        logger.info("Initializing net from parameters: \n%s", _Lazily(partial(text_format.MessageToString, text.net)))
        self._wiring = wiring = Wiring(text)
        self._nodes = nodes = wiring.nodes
        transfer.warn_of_namesakes(wiring)
        mark_needs(nodes, text.net.force_backward)
        self._runner = Runner(wiring, text.file)
        self._callbacks: dict[str, list[Callback]] = {}
        self._logs_values: bool = text.net.debug_info
        self.name, self.outputs = wiring.name, wiring.outputs
        self.inputs = [name for node in nodes if node.spec.type == "Input" for name in node.spec.top]
        self.layers = [node.layer for node in nodes]
        self._layer_names = [node.spec.name for node in nodes]
        self._blob_names = list(wiring.blobs)
        self.blobs = OrderedDict((name, version.blob) for name, version in wiring.blobs.items())
        self.blob_loss_weights = OrderedDict((name, version.loss_weight) for name, version in wiring.blobs.items())
        self.layer_dict = OrderedDict(zip(self._layer_names, self.layers))
        self.params = OrderedDict((node.spec.name, node.layer.blobs) for node in nodes if node.weights)
        self.bottom_names = OrderedDict((node.spec.name, list(node.spec.bottom)) for node in nodes)
        self.top_names = OrderedDict((node.spec.name, list(node.spec.top)) for node in nodes)
        for node in reversed(nodes):
            logger.info(
                "%s %s backward computation.", node.spec.name, "needs" if node.needs_backward else "does not need"
            )
        for name in self.outputs:
            logger.info("This network produces output %s", name)
        logger.info("Network initialization done.")
        for path in weights:
            self.copy_from(path)
        wiring.fill()

    def forward(
        self, blobs: Sequence[str] | None = None, start: str | None = None, end: str | None = None, **kwargs: Any
    ) -> dict[str, Array]:
        """Run the layers from `start` to `end`, on any inputs given by name.

        Returns views of the outputs, or of the tops of `end`, and of `blobs`. The next pass writes over them.
        """
        first, last = self._position(start, 0), self._position(end, len(self._nodes) - 1)
        self._assign(kwargs, self.inputs, "data")
        self._forward(first, last)
        names = self.outputs if end is None else self.top_names[end]
        return {name: self._blob(name).data for name in (*names, *(blobs or ()))}

    def backward(
        self, diffs: Sequence[str] | None = None, start: str | None = None, end: str | None = None, **kwargs: Any
    ) -> dict[str, Array]:
        """Run the layers from `start` back to `end`, on any diffs of outputs given by name. Weights' diffs add up.

        Returns views of the diffs of the inputs, or of the bottoms of `end`, and of `diffs`.
        """
        first, last = self._position(start, len(self._nodes) - 1), self._position(end, 0)
        self._assign(kwargs, self.outputs, "diff")
        self._backward(first, last)
        names = self.inputs if end is None else self.bottom_names[end]
        return {name: self._blob(name).diff for name in (*names, *(diffs or ()))}

    def forward_all(self, blobs: Sequence[str] | None = None, **kwargs: Any) -> dict[str, Array]:
        """`forward` for any number of items, a batch at a time."""
        return self._in_batches(kwargs, lambda batch: [self.forward(blobs, **batch)])[0]

    def forward_backward_all(
        self, blobs: Sequence[str] | None = None, diffs: Sequence[str] | None = None, **kwargs: Any
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The same with `backward` after each batch. `kwargs` are inputs, and perhaps the diffs of outputs."""

        def both(batch: dict[str, Any]) -> list[dict[str, Array]]:
            inputs = {name: batch.pop(name) for name in self.inputs if name in batch}
            return [self.forward(blobs, **inputs), self.backward(diffs, **batch)]

        outputs, gradients = self._in_batches(kwargs, both)
        return outputs, gradients

    def reshape(self) -> None:
        """Give every blob the shape that follows from the inputs' shapes. `forward` does that too."""
        self._runner.reshape(self._nodes)

    def clear_param_diffs(self) -> None:
        for weight in self._wiring.weights:
            weight.blob._diff.clear()

    def set_input_arrays(self, data: Array, labels: Array) -> None:
        """For the net's MemoryData layer."""
        layer = next((each for each in self.layers if isinstance(each, MemoryData)), None)
        if layer is None:
            raise user_line().error("set_input_arrays needs a net with a MemoryData layer")
        layer.set_arrays(np.asarray(data), np.asarray(labels))

    def copy_from(self, path: FilePath) -> None:
        """Take the weights of the layers that have the same names, from a caffemodel in either format."""
        transfer.load(self._wiring, read_weights(path), path_text(path))

    load_hdf5 = copy_from

    def share_with(self, other: "Net") -> None:
        """Use the very weights of the other net's layers that have the same names."""
        transfer.share(self._wiring, other._wiring)

    def save(self, path: FilePath) -> None:
        transfer.write_files({as_path(path): self._writer(is_hdf5=False)})

    def save_hdf5(self, path: FilePath) -> None:
        transfer.write_files({as_path(path): self._writer(is_hdf5=True)})

    def before_forward(self, callback: Callback) -> None:
        """It is called with each layer's index. With any such callback, layers run one by one and are not fused."""
        self._callbacks.setdefault("before forward", []).append(callback)

    def after_forward(self, callback: Callback) -> None:
        self._callbacks.setdefault("after forward", []).append(callback)

    def before_backward(self, callback: Callback) -> None:
        self._callbacks.setdefault("before backward", []).append(callback)

    def after_backward(self, callback: Callback | Averaging) -> None:
        if not isinstance(callback, Averaging):
            self._callbacks.setdefault("after backward", []).append(callback)

    # Scripts use these too, though Caffe marks them as private.
    _blobs = property(lambda self: list(self.blobs.values()))
    _blob_loss_weights = property(lambda self: list(self.blob_loss_weights.values()))
    _inputs = property(lambda self: list(map(self._blob_names.index, self.inputs)))
    _outputs = property(lambda self: list(map(self._blob_names.index, self.outputs)))
    _set_input_arrays = set_input_arrays

    def _bottom_ids(self, position: int) -> list[int]:
        return list(map(self._blob_names.index, self._nodes[position].spec.bottom))

    def _top_ids(self, position: int) -> list[int]:
        return list(map(self._blob_names.index, self._nodes[position].spec.top))

    def _forward(self, start: int, end: int) -> float:
        """By the layers' indices. Returns the loss."""
        self._run("forward", self._runner.forward, range(start, end + 1))
        return self._runner.loss(start, end)

    def _whole_forward(self, keeps_all: bool) -> float:
        """Unless it `keeps_all`, only the outputs and losses may get their data. Returns the loss."""
        if keeps_all or self._callbacks or self._logs_values:
            return self._forward(0, len(self._nodes) - 1)
        self._runner.forward(0, len(self._nodes) - 1, keeps_all=False)
        return self._runner.loss()

    def _backward(self, start: int, end: int) -> None:
        self._run("backward", self._runner.backward, range(start, end - 1, -1))

    def _run(self, direction: str, run: Callable[[int, int], None], positions: range) -> None:
        if not positions:
            return
        first, last, count = positions[0], positions[-1], len(self._nodes)
        if not (0 <= first < count and 0 <= last < count):
            raise user_line().error(f"the net has {count} layers, not {first} to {last}")
        if not (self._callbacks or self._logs_values):
            run(first, last)
            return
        for position in positions:
            for callback in self._callbacks.get(f"before {direction}", ()):
                callback(position)
            run(position, position)
            if self._logs_values:
                debugging.log_values(self._nodes[position], direction)
            for callback in self._callbacks.get(f"after {direction}", ()):
                callback(position)

    def _writer(self, is_hdf5: bool, with_diffs: bool = False) -> Callable[[BinaryIO], None]:
        write = write_hdf5_weights if is_hdf5 else write_weights
        return lambda file: write(file, self.name, transfer.saved_layers(self._wiring, with_diffs))

    def _position(self, name: str | None, default: int) -> int:
        if name is not None and name not in self.layer_dict:
            hint = "start and end name layers, and that is a blob" if name in self.blobs else ""
            raise user_line().error(f"the net has no layer {name!r}", hint)
        return default if name is None else self._layer_names.index(name)

    def _blob(self, name: str) -> Blob:
        if name not in self.blobs:
            raise user_line().error(f"the net has no blob {name!r}")
        return self.blobs[name]

    def _assign(self, arrays: Mapping[str, Any], names: Sequence[str], part: str) -> None:
        if arrays and set(arrays) != set(names):
            raise user_line().error(f"the net takes the {part} of {list(names)}, and got that of {list(arrays)}")
        for name, values in arrays.items():
            blob, shape = self.blobs[name], np.shape(values)
            sizes = zip(shape[::-1], blob.shape[::-1])
            if shape[:1] != blob.shape[:1] or len(shape) > len(blob.shape) or any(a not in (1, b) for a, b in sizes):
                hint = f"call net.blobs[{name!r}].reshape first, or use forward_all"
                raise user_line().error(f"{name} has the shape {list(blob.shape)}, and got {list(shape)}", hint)
            setattr(blob, part, values)

    def _in_batches(
        self, arrays: Mapping[str, Any], run: Callable[[dict[str, Any]], list[dict[str, Array]]]
    ) -> list[dict[str, Array]]:
        """The last batch is filled up with zeros, whose results are dropped."""
        counts = {len(each) for each in arrays.values()}
        if len(counts) != 1 or 0 in counts:
            raise user_line().error(f"needs inputs by name, with one number of items; got {sorted(counts)}")
        [count], size = counts, self._blob(next(iter(arrays))).num

        def batches() -> Iterator[dict[str, Array]]:
            for start in range(0, count, size):
                parts = {name: np.asarray(each[start : start + size], FLOAT) for name, each in arrays.items()}
                yield {name: np.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1)) for name, x in parts.items()}

        results = [[{name: x.copy() for name, x in part.items()} for part in run(batch)] for batch in batches()]
        return [
            {name: _joined([each[name] for each in parts], count, size) for name in parts[0]} for parts in zip(*results)
        ]


def _joined(parts: Sequence[Array], count: int, size: int) -> Array:
    """A result that has no row for each item, such as a loss, is given for each batch."""
    if parts[0].shape[:1] == (size,):
        return np.concatenate(parts)[:count]
    return np.concatenate([np.atleast_1d(part) for part in parts])


class _Lazily:
    def __init__(self, text: Callable[[], str]) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text()
