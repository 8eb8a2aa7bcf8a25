"""Saving a solver's progress, and taking it up again."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from headrace.caffe.blobs import Buffer
from headrace.caffe.logs import logger
from headrace.caffe.net import Net
from headrace.caffe.transfer import write_files
from headrace.caffe.updates import steps_down
from headrace.errors import Origin, abridged
from headrace.files import as_path, is_url, path_text, write_bytes
from headrace.program.caffe.prototxt import FilePath, require_allowed
from headrace.program.caffe.schema import Message, enum_name
from headrace.program.caffe.weights import SolverState, read_state, write_hdf5_state, write_state


def require_writable(given: Message, file: str) -> None:
    """Before training, so that none is lost."""
    if is_url(given.snapshot_prefix):
        return _try_writing(given.snapshot_prefix, file)
    folder = os.path.dirname(given.snapshot_prefix) or "."
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        message = f"Cannot write to snapshot prefix {given.snapshot_prefix!r}"
        raise Origin(file).error(message, f"make the folder {folder}, and see that it is writable")


def _try_writing(prefix: str, file: str) -> None:
    probe = as_path(f"{prefix}_iter").with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        write_bytes(probe, b"trial")
        probe.unlink()
    except OSError as error:
        raise Origin(file).error(f"Cannot write to snapshot prefix {prefix!r}: {error.strerror}") from None


def take(given: Message, net: Net, history: Sequence[Buffer], iteration: int) -> None:
    """Both files appear, or neither."""
    is_hdf5 = enum_name(given, "snapshot_format") == "HDF5"
    model, path = (
        f"{given.snapshot_prefix}_iter_{iteration}.{kind}{'.h5' * is_hdf5}" for kind in ("caffemodel", "solverstate")
    )
    form, write = ("HDF5", write_hdf5_state) if is_hdf5 else ("binary proto", write_state)
    state = SolverState(iteration, model, [each.peek() for each in history], steps_down(given, iteration - 1))
    logger.info("Snapshotting to %s file %s", form, model)
    logger.info("Snapshotting solver state to %s file %s", form, path)
    write_files(
        {as_path(model): net._writer(is_hdf5, given.snapshot_diff), as_path(path): lambda file: write(file, state)}
    )


def restore(path: FilePath, net: Net, history: Sequence[Buffer]) -> int:
    """Returns the iteration. A caffemodel that is not a local file where the state says is looked for beside it."""
    state = read_state(path)
    if [each.size for each in state.history] != [np.prod(each.shape) for each in history]:
        found = f"its history has {len(state.history)} blobs, which do not match this solver's {len(history)}"
        raise Origin(path_text(path)).error(f"is from another net or type of solver: {found}")
    if state.learned_net:
        beside = as_path(path).parent / Path(state.learned_net).name
        if _is_file(beside) and not os.path.exists(state.learned_net):
            net.copy_from(beside)
        else:
            require_allowed(state.learned_net, path_text(path))
            if not _is_file(as_path(state.learned_net)):
                raise Origin(path_text(path)).error(f"its caffemodel {abridged(state.learned_net)!r} is missing")
            net.copy_from(state.learned_net)
    for buffer, values in zip(history, state.history):
        buffer.put(np.array(values).reshape(buffer.shape))
    return state.iter


def _is_file(path: Path) -> bool:
    """Whatever the name, even one that is too long to be a file's."""
    return path.is_file() if is_url(path) else os.path.isfile(path)
