"""Caffemodels and solver states. As in Caffe, a name that ends in .h5 is written as HDF5."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from headrace.errors import OperandError, Origin
from headrace.extras import library
from headrace.files import as_path, is_url, path_text
from headrace.program.caffe.blobs import MOST_BINARY_BYTES, Array, decode_blob, encode_blob, parse_binary
from headrace.program.caffe.prototxt import FilePath, read_bytes
from headrace.program.caffe.schema import Message, pb
from headrace.program.messages import message_classes

Weights = dict[str, dict[int, Array]]
"""By layer and position. An HDF5 file leaves out those that a layer shares with an earlier one."""

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MOST_UNSTORED_BYTES, _BEST_COMPRESSION = 1 << 20, 1032
"""Elements that were never written are zeros. The ratio is the most that deflate can reach."""

# No more than is needed, so that a fork's own fields cannot be mistaken for anything.
_MESSAGES = message_classes(
    "weights",
    """
Net: 100 Layer[] layer, 2 OldLayer[] layers
Layer: 1 bytes name, 7 bytes[] blobs
OldLayer: 4 bytes name, 6 bytes[] blobs, 1 OldestLayer layer
OldestLayer: 1 bytes name, 50 bytes[] blobs
State: 1 int32 iter, 2 bytes learned_net, 3 bytes[] history, 4 int32 current_step
""",
)


@dataclass(frozen=True)
class SavedBlob:
    data: Array
    diff: Array | None = None
    is_borrowed: bool = False


SavedLayer = tuple[Message, Sequence[SavedBlob]]


@dataclass(frozen=True)
class SolverState:
    iter: int
    learned_net: str
    history: Sequence[Array]
    current_step: int


def read_weights(path: FilePath) -> Weights:
    if not _is_hdf5(path):
        return parse_weights(read_bytes(path, "caffemodel", MOST_BINARY_BYTES), path_text(path))
    weights: Weights = {}

    def take(name: str, entry: Any) -> None:
        layer, _, position = name.rpartition("/")
        if hasattr(entry, "shape"):
            weights.setdefault(layer, {})[int(position)] = _array(entry)

    with _hdf5(path, "caffemodel") as file:
        file["data"].visititems(take)
    return weights


def parse_weights(data: bytes, file: str) -> Weights:
    net = parse_binary(data, _MESSAGES["Net"](), file, "caffemodel")
    layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    if not any(layer.name for layer in layers):
        raise Origin(file).error("holds no layers: it is empty, cut off, or not a caffemodel")
    weights: Weights = {}
    for layer in layers:
        name = layer.name.decode(errors="replace")
        if layer.blobs or name not in weights:
            weights[name] = dict(enumerate(_decoded(layer.blobs, file, f"layer {name!r}")))
    return weights


def write_weights(file: BinaryIO, name: str, layers: Sequence[SavedLayer]) -> None:
    net = pb.NetParameter(name=name)
    for spec, blobs in layers:
        layer = net.layer.add()
        layer.CopyFrom(spec)
        layer.ClearField("blobs")
        for blob in blobs:
            layer.blobs.add().ParseFromString(encode_blob(blob.data, blob.diff))
    file.write(net.SerializeToString())


def write_hdf5_weights(file: BinaryIO, name: str, layers: Sequence[SavedLayer]) -> None:
    with library("h5py", "caffe").File(file, "w") as root:
        for spec, blobs in layers:
            group = root.require_group(f"data/{spec.name}")
            for position, blob in enumerate(blobs):
                if not blob.is_borrowed:
                    group[str(position)] = blob.data
                if blob.diff is not None:
                    root[f"diff/{spec.name}/{position}"] = blob.diff


def read_state(path: FilePath) -> SolverState:
    if _is_hdf5(path):
        with _hdf5(path, "solver state") as file:
            history = [_array(file["history"][str(position)]) for position in range(len(file["history"]))]
            iteration, step = (int(np.ravel(_checked(file[name]))[0]) for name in ("iter", "current_step"))
            learned_net = _checked(file["learned_net"])[()] if "learned_net" in file else b""
            return SolverState(iteration, _path(learned_net), history, step)
    name, data = path_text(path), read_bytes(path, "solver state", MOST_BINARY_BYTES)
    state = parse_binary(data, _MESSAGES["State"](), name, "solver state")
    if not state.HasField("iter"):
        raise Origin(name).error("is not a solver state", "to start from a caffemodel, give it as the weights")
    history = _decoded(state.history, name, "history")
    return SolverState(state.iter, _path(state.learned_net), history, state.current_step)


def write_state(file: BinaryIO, state: SolverState) -> None:
    fields = vars(state) | {
        "history": list(map(encode_blob, state.history)),
        "learned_net": os.fsencode(state.learned_net),
    }
    file.write(_MESSAGES["State"](**fields).SerializeToString())


def write_hdf5_state(file: BinaryIO, state: SolverState) -> None:
    with library("h5py", "caffe").File(file, "w") as root:
        root["iter"], root["current_step"] = np.array([[state.iter], [state.current_step]], np.int32)
        name = os.fsencode(state.learned_net)
        root["learned_net"] = np.array(name, f"S{len(name) + 1}")  # Caffe reads it as C does, up to a zero
        history = root.create_group("history")
        for position, array in enumerate(state.history):
            history[str(position)] = array


def _path(name: bytes) -> str:
    """Caffe stores it in the encoding of the machine that trained."""
    return os.fsdecode(name.partition(b"\0")[0])


def _decoded(blobs: Sequence[bytes], file: str, subject: str) -> list[Array]:
    try:
        return list(map(decode_blob, blobs))
    except (OperandError, DecodeError) as error:
        raise Origin(file).error(f"{subject} is damaged: {error}") from None


def _is_hdf5(path: FilePath) -> bool:
    try:
        with as_path(path).open("rb") as file:
            return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    except OSError:
        return False  # the other reader says why


def hdf5_source(path: Path) -> AbstractContextManager[Any]:
    """What h5py can open. A local file keeps its name, from which its links to other files start."""
    return path.open("rb") if is_url(path) else nullcontext(path)


@contextmanager
def _hdf5(path: FilePath, kind: str) -> Iterator[Any]:
    h5py = library("h5py", "caffe")
    try:
        with hdf5_source(as_path(path)) as source, h5py.File(source, "r") as file:
            yield file
    except Exception as error:  # h5py shows damage as almost any error
        raise Origin(path_text(path)).error(f"is cut off, damaged, or not a {kind}: {error}") from None


def _array(dataset: Any) -> Array:
    return np.asarray(_checked(dataset), np.float32)


def _checked(dataset: Any) -> Any:
    if dataset.external or dataset.is_virtual or dataset.nbytes > MOST_BINARY_BYTES:
        raise ValueError(f"{dataset.name} lies in another file, or is over {MOST_BINARY_BYTES >> 20} MiB")
    if dataset.nbytes > _MOST_UNSTORED_BYTES + _BEST_COMPRESSION * dataset.id.get_storage_size():
        raise ValueError(f"{dataset.name} has the shape {list(dataset.shape)}, but the file holds too little of it")
    return dataset
