"""Writing a folder whole or not at all, and never over anything."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from headrace.errors import Origin
from headrace.files import is_draft, is_there, new_folder, write_together


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Origin(str(folder)).error(f"cannot write here: {error.strerror or error}") from None


def require_unused(folder: Path) -> None:
    with _writing(folder):
        if is_there(folder) and not (folder.is_dir() and all(map(is_draft, folder.iterdir()))):
            raise Origin(str(folder)).error("exists, and is not an empty folder", "remove it, or name a new one")


def write_folder(folder: Path, writers: Mapping[str, Callable[[BinaryIO], None]]) -> None:
    require_unused(folder)
    with _writing(folder):
        if folder.is_dir():  # it may be a mount point or somebody's working folder, so it stays
            return write_together({folder / name: write for name, write in writers.items()})
        with new_folder(folder) as draft:
            write_together({draft / name: write for name, write in writers.items()})
