"""Writing files so that no reader, and no crash, sees half of one."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathName: TypeAlias = str | bytes | os.PathLike[str]


def as_path(name: PathName) -> Path:
    return Path(os.fsdecode(name))


def _beside(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}.tmp")


def is_draft(path: Path) -> bool:
    """Whether this is what a process left behind when it was killed while writing."""
    return re.fullmatch(r"\.[0-9a-f]{16}\.tmp", path.name) is not None


@contextmanager
def atomic_write(path: Path, mode: int = 0o666, durable: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only if the block ends without an error.

    A `durable` file has reached the disk by then, and so outlives a power cut.
    """
    draft = _beside(path)
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
        if durable:
            _sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_together(writers: Mapping[Path, Callable[[BinaryIO], None]]) -> None:
    """Replace all of the files or, after any exception, none."""
    drafts, earlier = ({path: _beside(path) for path in writers} for _ in range(2))
    begun: list[Path] = []
    try:
        for path, write in writers.items():
            with drafts[path].open("x+b") as file:
                write(file)
        for path in filter(os.path.lexists, writers):
            _keep(path, earlier[path])
        for path, draft in drafts.items():
            begun.append(path)
            os.replace(draft, path)
    except BaseException:
        for path in writers:
            if os.path.lexists(earlier[path]):
                os.replace(earlier[path], path)
            elif path in begun:
                path.unlink(missing_ok=True)
        _remove(earlier.values())  # not before all are back, since these may be the only copies
        raise
    finally:
        _remove(drafts.values())
    _remove(earlier.values())


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _keep(path: Path, second_name: Path) -> None:
    try:
        os.link(path, second_name, follow_symlinks=False)
    except (OSError, NotImplementedError):  # a file system that has no links
        os.replace(path, second_name)
