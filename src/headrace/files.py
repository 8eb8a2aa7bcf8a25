"""Paths that may be URLs, and writing files so that no reader, and no crash, sees half of one."""

import errno
import os
import re
import secrets
import shutil
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, cast

from headrace.urls import Url

PathName: TypeAlias = str | bytes | os.PathLike[str]


def path_text(name: PathName) -> str:
    """As it was spelt, with any slash at its end."""
    return str(name) if isinstance(name, Url) else os.fsdecode(name)


def is_url(name: PathName) -> bool:
    return re.match(r"(?!file:)[a-z][a-z0-9+.-]+://", path_text(name), re.IGNORECASE) is not None


def as_path(name: PathName, **options: Any) -> Path:
    """For a URL, a `Url` that stands in for a Path. `options` are for its fsspec file system."""
    if isinstance(name, Url):
        return cast(Path, name)
    text = os.fsdecode(name)
    return cast(Path, Url.parse(text, options)) if is_url(text) else Path(text.removeprefix("file://"))


def path_from_file(name: str) -> Path:
    """A path that a file has named. A file must not choose whom to connect to, so the user must allow a URL."""
    if "\0" in name:
        raise OSError(errno.EINVAL, "a path cannot hold a zero byte, which is what \\0 means in a prototxt", name)
    if not is_url(name):
        return as_path(name)
    prefixes = os.environ.get("HEADRACE_ALLOW_URLS", "").split(",")
    is_allowed = any(name.startswith(prefix.strip().rstrip("/") + "/") for prefix in prefixes if is_url(prefix.strip()))
    if not is_allowed or ".." in urllib.parse.unquote(name).split("/"):
        raise PermissionError(errno.EACCES, "a URL in a file must lie in a folder that HEADRACE_ALLOW_URLS lists", name)
    return as_path(name)


def files_below(folder: Path) -> list[Path]:
    """At any depth, sorted."""
    if isinstance(folder, Url):
        return sorted(folder.files())
    return sorted(Path(root, name) for root, _, names in os.walk(folder) for name in names)


def numbered(folder: Path, prefix: str) -> dict[int, Path]:
    """What is named by the prefix and a number, in the order of the numbers. The folder need not exist."""
    paths = folder.iterdir() if folder.is_dir() else ()
    found = ((re.fullmatch(re.escape(prefix) + "([0-9]+)", path.name), path) for path in paths)
    return dict(sorted((int(match[1]), path) for match, path in found if match))


def remove_tree(path: Path) -> None:
    """Remove a file, or a folder and all in it, if it is there."""
    with suppress(FileNotFoundError):
        if not path.is_dir():
            path.unlink()
        elif isinstance(path, Url):
            path.remove_folder()
        elif path.is_symlink():
            path.unlink()
        else:
            shutil.rmtree(path)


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
    if isinstance(path, Url):
        with path.upload() if path.is_in_object_store else _uploaded_beside(path) as file:
            yield file
        return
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


@contextmanager
def _uploaded_beside(path: Path) -> Iterator[BinaryIO]:
    with _replacing([path]) as drafts, _created(drafts[path]) as file:
        yield file


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` if the block ends without an error.

    An object store cannot rename, so there it is `path` itself: write last the file by which readers know it is whole.
    """
    is_in_place = isinstance(path, Url) and path.is_in_object_store
    draft = path if is_in_place else _beside(path)
    draft.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        if not is_in_place:
            draft.rename(path)  # which fails if a file has appeared there since
    except BaseException:
        with suppress(OSError):
            remove_tree(draft)
        raise


def write_bytes(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(data)


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_together(writers: Mapping[Path, Callable[[BinaryIO], None]]) -> None:
    """Replace all of the files or, after any exception, none."""
    with _replacing(list(writers)) as drafts:
        for path, write in writers.items():
            with _created(drafts[path]) as file:
                write(file)


@contextmanager
def _replacing(paths: list[Path]) -> Iterator[dict[Path, Path]]:
    """The names of drafts, which take the places of `paths` after the block."""
    drafts, earlier = ({path: _beside(path) for path in paths} for _ in range(2))
    begun: list[Path] = []
    try:
        yield drafts
        for path in filter(is_there, paths):
            _keep(path, earlier[path])
        for path, draft in drafts.items():
            begun.append(path)
            _move(draft, path)
    except BaseException:
        for path in paths:
            if is_there(earlier[path]):
                _move(earlier[path], path)
            elif path in begun:
                path.unlink(missing_ok=True)
        _remove(earlier.values())  # not before all are back, since these may be the only copies
        raise
    finally:
        _remove(drafts.values())
    _remove(earlier.values())


def _created(path: Path) -> AbstractContextManager[BinaryIO]:
    return path.upload() if isinstance(path, Url) else path.open("x+b")


def _move(path: Path, target: Path) -> None:
    (Url.replace if isinstance(path, Url) else os.replace)(path, target)


def is_there(path: Path) -> bool:
    """A link that leads nowhere is there too."""
    return path.exists() if isinstance(path, Url) else os.path.lexists(path)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _keep(path: Path, second_name: Path) -> None:
    if isinstance(path, Url):
        return path.keep_as(second_name)
    try:
        os.link(path, second_name, follow_symlinks=False)
    except (OSError, NotImplementedError):  # a file system that has no links
        os.replace(path, second_name)
