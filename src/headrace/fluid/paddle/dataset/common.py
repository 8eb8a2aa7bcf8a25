"""The folder of downloaded files, and cutting a reader into files for several trainers."""

import glob
import hashlib
import itertools
import os
import pickle
import sys
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from http.client import HTTPException
from pathlib import Path
from pickle import dump
from typing import IO, Any, BinaryIO

from headrace import pickles
from headrace.errors import user_line
from headrace.files import atomic_write
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.reader.decorator import Reader, batch
from headrace.notices import warn

__all__ = ["DATA_HOME", "cluster_files_reader", "download", "md5file", "split"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")

_TIMEOUT_SECONDS = 30
_ATTEMPTS = 3


class _BadTransfer(Exception):
    """The server answered, but not with the whole file. It is worth asking again."""


def md5file(fname: str) -> str:
    with open(fname, "rb") as file:
        return _checksum(_pieces(file))


def download(url: str, module_name: str, md5sum: str, save_name: str | None = None) -> str:
    """The path of the file in `DATA_HOME/module_name`. If it is missing it is downloaded, and must match `md5sum`.

    Unlike Fluid, a file that is in place is used even if its checksum differs, after one warning: people put
    stand-ins there, which Fluid overwrites.
    """
    path = Path(DATA_HOME, module_name, save_name or url.rpartition("/")[2])
    if path.is_file():
        _warn_if_different(str(path), md5sum, path.stat().st_mtime_ns)
        return str(path)
    print(f"Downloading {url} to {path}", file=sys.stderr, flush=True)
    for _ in range(_ATTEMPTS):
        try:
            _transfer(url, path, md5sum)
            return str(path)
        except _BadTransfer as error:
            cause = str(error)
        except (OSError, ValueError, HTTPException) as error:
            cause = str(error)
            break
    raise RuntimeError(f"cannot download {url}: {cause}\nhint: get that file (MD5 {md5sum}) and save it as {path}")


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")


def _checksum(pieces: Iterable[bytes]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


@cache
def _warn_if_different(path: str, md5sum: str, modified: int) -> None:
    if md5file(path) != md5sum:
        warn(f"{path} is used, though its checksum is not the published one; delete it to have that file downloaded")


def _transfer(url: str, path: Path, md5sum: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, atomic_write(path) as file:
        try:
            found = _checksum(piece for piece in _pieces(response) if file.write(piece))
        except (ConnectionError, HTTPException) as error:
            raise _BadTransfer(f"the transfer broke off: {error}") from None
        if found != md5sum:
            raise _BadTransfer(f"what arrived has the checksum {found}")


def load(file: IO[bytes]) -> Any:
    """A pickle of arrays and plain containers."""
    return pickles.load(file, file.name)


def split(reader: Reader, line_count: int, suffix: str = "%05d.pickle", dumper: Callable[..., Any] = dump) -> None:
    """Write `line_count` samples to each of the files `suffix % 0`, `suffix % 1` and so on.

    `dumper(samples, file)` gets a text file, unless it is `pickle.dump`.

    Unlike Fluid, the first file is no longer than the others, and pickles can be written under Python 3.
    """
    for number, samples in enumerate(batch(reader, line_count)()):
        with atomic_write(Path(suffix % number)) as file:
            if dumper is dump:
                dump(samples, file)
            else:
                with open(file.fileno(), "w", encoding="utf-8", closefd=False) as text:
                    dumper(samples, text)


def cluster_files_reader(
    files_pattern: str, trainer_count: int, trainer_id: int, loader: Callable[..., Any] = load
) -> Reader:
    """The samples in this trainer's share of the files that `split` wrote. The files are dealt out in sorted order.

    Unlike Fluid, the default loader reads only arrays and plain containers, so that a file cannot run code.
    """
    if not 0 <= trainer_id < trainer_count:
        raise user_line().error(f"trainer_id must be from 0 to {trainer_count - 1}, got {trainer_id}")

    def read() -> Iterator[Any]:
        for path in itertools.islice(sorted(glob.glob(files_pattern)), trainer_id, None, trainer_count):
            with open(path, "rb") if loader in (load, pickle.load) else open(path, encoding="utf-8-sig") as file:
                yield from loader(file)

    return read


__getattr__ = missing_names("paddle.dataset.common")
