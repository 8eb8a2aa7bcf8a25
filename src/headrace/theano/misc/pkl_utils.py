"""Pickles whose arrays lie beside them in a zip file, which `numpy.load` can read too."""

import os
import pickle
from contextlib import nullcontext
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from headrace.sealed import parsing
from headrace.theano.compile.sharedvalue import SharedVariable


class _Writer(pickle.Pickler):
    def __init__(self, file: BytesIO, protocol: int, archive: ZipFile) -> None:
        super().__init__(file, protocol)
        self._archive = archive
        self._wanted: dict[int, str] = {}
        self._written: dict[int, tuple[str, Any]] = {}
        """With each array, so that its id is not used again."""

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, SharedVariable) or not obj.name:
            return NotImplemented
        reduced: Any = obj.__reduce_ex__(2)
        self._wanted[id(reduced[2]["value"])] = obj.name
        return reduced

    def persistent_id(self, obj: Any) -> str | None:
        if type(obj) is not np.ndarray or obj.dtype.hasobject:
            return None
        if id(obj) not in self._written:
            name = stem = self._wanted.get(id(obj), f"array_{len(self._written)}")
            count = 1
            while name == "pkl" or name in self._archive.NameToInfo:
                name = f"{stem}_{(count := count + 1)}"
            with self._archive.open(name, "w", force_zip64=True) as file:
                np.save(file, obj)
            self._written[id(obj)] = name, obj
        return f"ndarray.{self._written[id(obj)][0]}"


class _Reader(pickle.Unpickler):
    def __init__(self, archive: ZipFile, file_name: str) -> None:
        super().__init__(BytesIO(archive.read("pkl")), encoding="latin1")
        self._archive, self._file_name, self._arrays = archive, file_name, dict[str, Any]()

    def persistent_load(self, pid: str) -> Any:
        if (name := pid.partition(".")[2]) not in self._arrays:
            with parsing(self._file_name, f"its array {name} cannot be read"):
                self._arrays[name] = np.load(BytesIO(self._archive.read(name)))
        return self._arrays[name]


def dump(obj: Any, file_handler: Any, protocol: int = pickle.DEFAULT_PROTOCOL) -> None:
    """A shared variable's array takes its name."""
    with ZipFile(file_handler, "w", ZIP_DEFLATED) as archive:
        _Writer(pickled := BytesIO(), protocol, archive).dump(obj)
        archive.writestr("pkl", pickled.getvalue())


def load(f: Any) -> Any:
    with open(f, "rb") if isinstance(f, str | os.PathLike) else nullcontext(f) as file:
        with parsing(name := str(getattr(file, "name", "the file")), "it is not a zip file with a pickle"):
            reader = _Reader(ZipFile(file), name)
        return reader.load()
