"""An optimizer's states in an .npz file: `version`, a JSON text named `contents`, and the arrays which that names."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from headrace.errors import abridged, user_line
from headrace.files import atomic_write
from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.arrays import NDArray
from headrace.kvstore.descriptions import describe, restore
from headrace.kvstore.optimizer import Compiled
from headrace.kvstore.updaters import OptimizerUpdater

_VERSION = 1


def save_states(path: Path, updater: OptimizerUpdater, with_optimizer: bool) -> None:
    arrays: dict[str, Any] = {}

    def listed(state: Any) -> Any:
        if isinstance(state, tuple | list):
            return list(map(listed, state))
        if isinstance(state, NDArray):
            arrays[name := f"state{len(arrays)}"] = np.asarray(state)
            return name
        if state is not None:
            raise user_line().error(f"only NDArrays and tuples of them can be saved, not a {type(state).__name__}")

    optimizer = describe(updater.optimizer) if with_optimizer else None
    if with_optimizer and optimizer is None:
        raise user_line().error("dump_optimizer needs a built-in optimizer and schedule, since code is never saved")
    contents = {"states": [[key, listed(state)] for key, state in updater.states.items()], "optimizer": optimizer}
    try:
        with atomic_write(path) as file:
            np.savez(file, version=_VERSION, contents=json.dumps(contents), **arrays)
    except OSError as error:
        raise user_line().error(f"cannot write {path}: {error.strerror}") from None


def load_states(path: Path, updater: OptimizerUpdater, layouts: Mapping[Key, Layout]) -> OptimizerUpdater:
    """What takes the place of `updater`."""

    def built(listed: Any) -> Any:
        if isinstance(listed, list):
            return tuple(map(built, listed))
        return None if listed is None else NDArray(np.asarray(archive[listed]))

    try:
        if not zipfile.is_zipfile(file := io.BytesIO(path.read_bytes())):
            raise ValueError("it is not an .npz file. MXNet's own are pickles, which are never read")
        file.seek(0)
        with np.load(file, allow_pickle=False) as archive:
            if (version := archive["version"].item()) != _VERSION:
                raise ValueError(f"it has version {version}, and this release reads {_VERSION}")
            contents = json.loads(archive["contents"].item())
            states = {key: built(listed) for key, listed in contents["states"]}
        optimizer = updater.optimizer if contents["optimizer"] is None else restore(contents["optimizer"])
    except Exception as error:  # zipfile and NumPy show damage as almost any error
        raise user_line().error(f"cannot load optimizer states from {path}: {abridged(str(error))}") from None
    loaded = OptimizerUpdater(optimizer, states)
    for key in states.keys() & layouts.keys() if isinstance(optimizer, Compiled) else ():
        needed = _outline(loaded.new_state(key, NDArray(np.zeros(layouts[key].shape, layouts[key].dtype))))
        if (found := _outline(states[key])) != needed:
            raise user_line().error(f"{path} has {found} for the key {key!r}, whose optimizer needs {needed}")
    return loaded


def _outline(state: Any) -> str:
    if isinstance(state, tuple | list):
        return f"({', '.join(map(_outline, state))})"
    return str(Layout.of(state)) if isinstance(state, NDArray) else "no state"
