"""A model's inputs from NumPy's files, in batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from headrace.errors import Origin
from headrace.execution import Sequences
from headrace.files import files_below
from headrace.inference.trained import Port, offsets_names
from headrace.notices import warn
from headrace.runtime.scope import Array

Feed = Array | Sequences

DEFAULT_BATCH_SIZE = 8


class DataFiles:
    """Each time that it is gone through, it reads the files again, one set of inputs at a time.

    A `batch_size` of 0 leaves each set whole. With none, it is what the model declares, if that is fixed.
    """

    def __init__(self, paths: Sequence[Path], ports: Sequence[Port], batch_size: int | None = None) -> None:
        self._ports = ports
        self._names = [name for port in ports for name in (port.name, *offsets_names(port.name, port.lod_level))]
        fixed = [port.shape[0] for port in ports if not port.lod_level and port.shape and port.shape[0] > 0]
        self._is_fixed = batch_size is None and bool(fixed)
        self._batch_size = [*fixed, DEFAULT_BATCH_SIZE][0] if batch_size is None else batch_size
        self._sets: dict[Path, list[Path]] = defaultdict(list)
        for file in dict.fromkeys(file for path in paths for file in _files(path)):
            is_part = file.suffix.lower() == ".npy" and len(self._names) > 1
            self._sets[file.parent if is_part else file].append(file)

    def __iter__(self) -> Iterator[dict[str, Feed]]:
        for place, files in self._sets.items():
            origin, arrays = Origin(str(place)), dict[str, Array]()
            for file in files:
                arrays |= _read(file, self._names)
            if missing := [name for name in self._names if name not in arrays]:
                hint = "name each array of an .npz file after its input, or else each .npy file of a folder"
                raise origin.error(f"has no array called {' or '.join(missing)}", hint)
            yield from self._batches({port.name: _feed(port, arrays, origin) for port in self._ports}, origin)

    def _batches(self, feeds: dict[str, Feed], origin: Origin) -> Iterator[dict[str, Feed]]:
        if not self._batch_size:
            yield feeds
            return
        cut = {port.name: feeds[port.name] for port in self._ports if not _is_scalar(port, feeds[port.name])}
        counts = {name: len(x.levels[0]) - 1 if isinstance(x, Sequences) else len(x) for name, x in cut.items()}
        if len(set(counts.values())) > 1:
            hint = "with a batch size of 0, each set of inputs is one batch"
            raise origin.error(f"the inputs have different numbers of samples: {counts}", hint)
        count, size = max(counts.values(), default=1), self._batch_size
        if self._is_fixed and count < size:
            raise origin.error(f"has {count} samples, and the model takes batches of {size}")
        for start in range(0, count - count % size if self._is_fixed else count, size):
            yield feeds | {name: _part(feed, start, start + size) for name, feed in cut.items()}


def _is_scalar(port: Port, feed: Feed) -> bool:
    """Such as a temperature, which every batch gets."""
    return port.shape in ((), (1,)) and not isinstance(feed, Sequences) and feed.shape == port.shape


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise Origin(str(path)).error("there is no such file or folder")
    found = [file for file in files_below(path) if file.suffix.lower() in (".npy", ".npz") and file.name[0] != "."]
    if not found:
        raise Origin(str(path)).error("holds no .npy or .npz file")
    return found


def _read(path: Path, names: list[str]) -> dict[str, Array]:
    """Those of its arrays that are wanted. If only one is, and the file has only one, its name does not matter."""
    try:
        with path.open("rb") as file:
            is_mapped = isinstance(path, Path) and file.read(6) == np.lib.format.MAGIC_PREFIX
            file.seek(0)
            loaded = np.load(path, mmap_mode="r") if is_mapped else np.load(file, allow_pickle=False)
            arrays = {path.stem: loaded} if isinstance(loaded, np.ndarray) else loaded
            if len(names) == len(arrays) == 1:
                return {names[0]: np.asarray(*arrays.values())}
            return {name: np.asarray(arrays[name]) for name in names if name in arrays}
    except (OSError, MemoryError) as error:
        raise Origin(str(path)).error(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None
    except Exception:  # zipfile and NumPy show damage as almost any error
        hint = "write arrays of numbers with numpy.save or numpy.savez; pickled objects are never read"
        raise Origin(str(path)).error("this is not an .npy or .npz file of numbers, or it is damaged", hint) from None


def _feed(port: Port, arrays: dict[str, Array], origin: Origin) -> Feed:
    values = arrays[port.name]
    if values.dtype.kind not in ("biuf" if port.dtype.kind == "f" else "biu"):
        raise origin.error(f"{port.name} must be an array of {port.dtype}, got {values.dtype}")
    if not (port.shape or port.lod_level) and values.size == 1:
        return values.reshape(())
    if values.ndim == len(port.shape) - 1 and values.ndim and port.shape[-1] == 1 and values.shape != port.shape[1:]:
        values = values[..., np.newaxis]
    elif not values.ndim or (values.ndim == len(port.shape) - 1 and not port.lod_level):
        values = values[np.newaxis]
    sizes_fit = all(wanted in (-1, size) for wanted, size in zip(port.shape[1:], values.shape[1:]))
    if port.shape and not (values.ndim == len(port.shape) and sizes_fit):
        warn(f"{port.name} is declared {list(port.shape)}, but the data has samples of {list(values.shape[1:])}")

    levels, items = list[Array](), len(values)
    for name in reversed(offsets_names(port.name, port.lod_level)):
        level = arrays[name]
        is_list = level.ndim == 1 and level.size and level.dtype.kind in "iu"
        if not (is_list and level[0] == 0 and level[-1] == items and (level[1:] >= level[:-1]).all()):
            raise origin.error(f"{name} must be a vector of integers that rise from 0 to {items}")
        levels, items = [level.astype(np.int64), *levels], len(level) - 1
    return Sequences(values, levels) if levels else values


def _part(feed: Feed, start: int, end: int) -> Feed:
    if not isinstance(feed, Sequences):
        return feed[start:end]
    levels = []
    for level in feed.levels:
        offsets = np.asarray(level[start : end + 1])
        levels.append(offsets - offsets[0])
        start, end = offsets[0], offsets[-1]
    return Sequences(feed.rows[start:end], levels)
