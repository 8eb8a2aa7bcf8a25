"""Writing a folder whole or not at all, and never over anything."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from headrace.conversion.sources import Source
from headrace.errors import Origin
from headrace.files import is_draft, is_there, new_folder, write_together


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Origin(str(path)).error(f"cannot write here: {error.strerror or error}") from None


def require_unused(folder: Path) -> None:
    with writing_to(folder):
        if is_there(folder) and not (folder.is_dir() and all(map(is_draft, folder.iterdir()))):
            raise Origin(str(folder)).error("exists, and is not an empty folder", "remove it, or name a new one")


def require_apart(file: Path, source: Source) -> None:
    """An ONNX file replaces any other, but never one that it is made from."""
    if _located(file) in map(_located, filter(None, (source.definition, source.weights))):
        raise Origin(str(file)).error("is a file of the model that is being read", "name another for the result")


def _located(file: Path) -> str:
    """It may be a URL."""
    return os.path.realpath(file) if isinstance(file, Path) else str(file)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Where to write the folder's files, which must be written together."""
    require_unused(folder)
    with writing_to(folder):
        if folder.is_dir():  # it may be a mount point or somebody's working folder, so it stays
            yield folder
        else:
            with new_folder(folder) as draft:
                yield draft


def write_folder(folder: Path, writers: Mapping[str, Callable[[BinaryIO], None]]) -> None:
    with filling(folder) as place:
        write_together({place / name: write for name, write in writers.items()})
