"""The layers HDF5Data and HDF5Output."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Blob
from headrace.caffe.data.lists import read_lines, spelt_here, unquoted
from headrace.caffe.data.prefetching import Batch, PrefetchingLayer, pause_for_forks
from headrace.caffe.definitions import MANY, layer_type
from headrace.caffe.layer import Layer
from headrace.caffe.logs import logger
from headrace.caffe.settings import new_generator
from headrace.caffe.shares import Share, current_share
from headrace.errors import OperandError
from headrace.extras import library
from headrace.files import is_url, path_from_file
from headrace.graph import require
from headrace.program.caffe.weights import hdf5_source
from headrace.runtime.scope import Array

_ListedFile = tuple[str, str]
"""A path, and the place that lists it."""


@cache
def _h5py() -> Any:
    h5py = library("h5py", "caffe")
    pause_for_forks()
    return h5py


@layer_type("HDF5Data", bottoms=0, tops=(1, MANY))
class HDF5Data(PrefetchingLayer):
    """Rows of the datasets that are named as the tops are. It holds one file at a time in memory."""

    def batches(self) -> Iterator[Batch]:
        given = self._spec.hdf5_data_param
        require(not self._spec.HasField("transform_param"), "does not transform data, so it takes no transform_param")
        require(given.batch_size > 0, "needs a batch_size")
        logger.info("Loading list of HDF5 filenames from: %s", given.source)
        files = _listed_files(given.source)
        logger.info("Number of HDF5 files: %d", len(files))
        random = new_generator() if given.shuffle else None
        return _batches(_contents(files, list(self._spec.top), random), given.batch_size, random, current_share())


def _listed_files(source: str) -> list[_ListedFile]:
    if os.path.isfile(source) and os.access(source, os.R_OK) and _h5py().is_hdf5(source):
        raise OperandError(f"the source {source} is an HDF5 file", "give a text file that lists it")
    files = []
    for number, line in read_lines(source, "list of HDF5 files"):
        whole, words = spelt_here(unquoted(line)), [spelt_here(word) for word in line.split()]
        for path in words if not os.path.exists(whole) and os.path.exists(words[0]) else [whole]:
            require(is_url(path) or os.path.exists(path), f"{source}:{number}: the HDF5 file {path} does not exist")
            files.append((path, f"{source}:{number}"))
    return files


def _order(count: int, random: np.random.Generator | None) -> Array:
    return np.arange(count) if random is None else random.permutation(count)


def _contents(
    files: Sequence[_ListedFile], names: Sequence[str], random: np.random.Generator | None
) -> Iterator[list[Array]]:
    loaded, first = None, None
    while True:
        for path, place in (files[at] for at in _order(len(files), random)):
            if path != loaded:
                loaded, arrays = path, _load(path, place, names)
                rows = {name: list(array.shape[1:]) for name, array in zip(names, arrays)}
                first = first or (path, rows)
                require(rows == first[1], f"{place}: {path} has rows of {rows}, but {first[0]} has {first[1]}")
            yield arrays


def _load(path: str, place: str, names: Sequence[str]) -> list[Array]:
    arrays = []
    try:
        with hdf5_source(path_from_file(path)) as source, _h5py().File(source, "r") as file:
            for name in names:
                if not isinstance(dataset := file.get(name), _h5py().Dataset):
                    hint = f"the tops are named as the datasets are, and it has {list(file)}"
                    raise OperandError(f"{place}: {path} has no dataset {name!r}", hint)
                subject = f"{place}: the dataset {name!r} of {path}"
                require(dataset.dtype.kind in "fiub", f"{subject} holds {dataset.dtype}, and not numbers")
                require(bool(dataset.shape) and dataset.shape[0] > 0, f"{subject} has no rows")
                arrays.append(dataset[...])
    except OSError as error:
        raise OperandError(f"{place}: Failed opening HDF5 file {path}: {error}") from None
    counts = dict(zip(names, map(len, arrays)))
    require(len(set(counts.values())) == 1, f"{place}: the datasets of {path} differ in their rows: {counts}")
    return arrays


def _batches(
    contents: Iterator[list[Array]], size: int, random: np.random.Generator | None, share: Share
) -> Iterator[Batch]:
    parts: list[list[Array]] = []
    missing = total = size * share.count
    for arrays in contents:
        rows = _order(len(arrays[0]), random)
        while len(rows):
            taken, rows = rows[:missing], rows[missing:]
            own = taken[(share.rank - (total - missing)) % share.count :: share.count]
            parts.append([array[own] for array in arrays])
            missing -= len(taken)
            if not missing:
                yield [np.concatenate(each, dtype=FLOAT) for each in zip(*parts)]
                parts, missing = [], total


@layer_type("HDF5Output", bottoms=2, tops=0)
class HDF5Output(Layer):
    """Each forward pass adds rows to the datasets `data` and `label`. The file is closed between passes."""

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        self._name = self._spec.hdf5_output_param.file_name
        require(bool(self._name), "needs a file_name")
        require(not is_url(self._name), f"adds to a local file, and cannot write to the URL {self._name}")
        require(current_share().count == 1, "cannot be in the training net of several solvers, which share its file")
        self._path = os.path.abspath(self._name)
        with self._opened("w"):
            pass

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        shapes = [(*blob.shape, 1, 1, 1, 1)[: max(4, len(blob.shape))] for blob in bottom]
        arrays = {
            name: blob._data.peek().reshape(shape) for name, blob, shape in zip(("data", "label"), bottom, shapes)
        }
        count = shapes[0][0]
        require(count == shapes[1][0], f"needs as many labels as rows of data; got {shapes[1][0]} and {count}")
        logger.info("Saving HDF5 file %s", self._name)
        with self._opened("a") as file:
            for name, array in arrays.items():
                if name in file and (held := file[name].shape[1:]) != array.shape[1:]:
                    raise OperandError(f"cannot add rows of {list(array.shape[1:])} to the {name} of {list(held)}")
            for name, array in arrays.items():
                if name not in file:
                    file.create_dataset(name, (0, *array.shape[1:]), FLOAT, maxshape=(None, *array.shape[1:]))
                start = len(dataset := file[name])
                dataset.resize(start + count, axis=0)
                dataset[start:] = array
        logger.info("Successfully saved %d rows", count)

    @contextmanager
    def _opened(self, mode: str) -> Iterator[Any]:
        try:
            with _h5py().File(self._path, mode) as file:
                yield file
        except OSError as error:
            raise OperandError(
                f"cannot write {self._name}: {os.strerror(error.errno) if error.errno else error}"
            ) from None
