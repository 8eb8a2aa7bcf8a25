"""Saving a solver's progress, and taking it up again."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from headrace.caffe.blobs import Buffer
from headrace.caffe.logs import logger
from headrace.caffe.net import Net
from headrace.caffe.transfer import write_files
from headrace.caffe.updates import steps_down
from headrace.errors import Origin
from headrace.program.caffe.prototxt import FilePath
from headrace.program.caffe.schema import Message, enum_name
from headrace.program.caffe.weights import SolverState, read_state, write_hdf5_state, write_state


def require_writable(given: Message, file: str) -> None:
    """Before training, so that none is lost."""
    folder = os.path.dirname(given.snapshot_prefix) or "."
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        message = f"Cannot write to snapshot prefix {given.snapshot_prefix!r}"
        raise Origin(file).error(message, f"make the folder {folder}, and see that it is writable")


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
    write_files({Path(model): net._writer(is_hdf5, given.snapshot_diff), Path(path): lambda file: write(file, state)})


def restore(path: FilePath, net: Net, history: Sequence[Buffer]) -> int:
    """Returns the iteration. If the caffemodel is not where the state says, it is looked for beside the state."""
    state = read_state(path)
    if [each.size for each in state.history] != [np.prod(each.shape) for each in history]:
        found = f"its history has {len(state.history)} blobs, which do not match this solver's {len(history)}"
        raise Origin(os.fspath(path)).error(f"is from another net or type of solver: {found}")
    if state.learned_net:
        beside = Path(path).parent / Path(state.learned_net).name
        net.copy_from(beside if beside.exists() and not os.path.exists(state.learned_net) else state.learned_net)
    for buffer, values in zip(history, state.history):
        buffer.put(np.array(values).reshape(buffer.shape))
    return state.iter
