"""Reading LMDB and LevelDB, without locking them or changing them."""

import ctypes
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from headrace.caffe.data.lmdb_file import CutOff, LmdbFile, Record, Unreadable
from headrace.caffe.logs import logger
from headrace.errors import OperandError
from headrace.extras import library
from headrace.files import is_url
from headrace.graph import require

_MARKS = {"lmdb": "data.mdb", "leveldb": "CURRENT"}
_NAMES = {"lmdb": "LMDB", "leveldb": "LevelDB"}
_FIRST_PROCESS = os.getpid()


class Database:
    """It keeps no position, so that readers and forked processes can share it. It closes when it is dropped."""

    def __init__(self, path: str, failure: type[Exception]) -> None:
        self.path, self._opened_at, self._failure = path, path, failure

    def read(self, after: bytes | None, count: int) -> list[Record]:
        """The records that follow that key, or the first ones. There are fewer than `count` only at the end."""
        try:
            return self._read(after, count)
        except self._failure as error:
            raise _damaged(self.path, _reason(error).replace(self._opened_at, self.path)) from None

    def __iter__(self) -> Iterator[Record]:
        key = None
        while records := self.read(key, 64):
            yield from records
            key = records[-1][0]

    def _read(self, after: bytes | None, count: int) -> list[Record]:
        raise NotImplementedError


class _Lmdb(Database):
    def __init__(self, path: str) -> None:
        super().__init__(path, Unreadable)
        try:
            self._file = LmdbFile(Path(path, "data.mdb"))
        except CutOff as error:
            raise OperandError(f"the database {path} is cut off: {error}") from None
        except (Unreadable, OSError) as error:
            raise _damaged(path, error) from None

    def _read(self, after: bytes | None, count: int) -> list[Record]:
        return list(islice(self._file.records(after), count))


class _LevelDb(Database):
    """LevelDB locks and rewrites whatever it opens. So it gets a temporary folder, with links to the tables."""

    def __init__(self, path: str) -> None:
        plyvel = library("plyvel", "leveldb")
        super().__init__(path, plyvel.Error)
        folder, opened = Path(tempfile.mkdtemp(prefix="headrace-leveldb-")), list[Any]()
        close = weakref.finalize(self, _close_leveldb, opened, folder, os.getpid())
        try:
            tables = [file for file in Path(path).absolute().iterdir() if file.suffix in (".ldb", ".sst")]
            for file in (Path(path, "CURRENT"), *Path(path).glob("MANIFEST-*"), *Path(path).glob("*.log")):
                shutil.copyfile(file, folder / file.name)
            for file in tables:  # opening may write over a table that is not in use, and must not do so through a link
                (folder / file.name).write_bytes(b"-")
            opened.append(plyvel.DB(str(folder), paranoid_checks=True, write_buffer_size=1 << 29, max_open_files=100))
            for file in tables:
                if (stand_in := folder / file.name).exists() and stand_in.stat().st_size == 1:
                    (folder / "link").symlink_to(file)
                    (folder / "link").replace(stand_in)
        except (plyvel.Error, OSError) as error:
            close()
            raise _damaged(path, _reason(error).replace(str(folder), path)) from None
        self._store, self._opened_at = opened[0], str(folder)

    def _read(self, after: bytes | None, count: int) -> list[Record]:
        with self._store.iterator(start=after, include_start=after is None, verify_checksums=True) as records:
            return list(islice(records, count))


def _close_leveldb(opened: list[Any], folder: Path, owner: int) -> None:
    for store in opened:
        if os.getpid() == _FIRST_PROCESS:
            store.close()
        else:  # closing waits for LevelDB's own thread, which a forked process lacks
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(store))
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _reason(error: object) -> str:
    words = getattr(error, "args", ())[:1]
    return os.fsdecode(words[0]) if words and isinstance(words[0], bytes) else str(error)


def _damaged(path: str, error: object) -> OperandError:
    return OperandError(f"the database {path} is damaged or cannot be read: {_reason(error)}")


_open: weakref.WeakValueDictionary[Hashable, Database] = weakref.WeakValueDictionary()
_opening = threading.Lock()
os.register_at_fork(before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_opening.release)


def open_database(path: str, backend: str) -> Database:
    """`backend` is "lmdb" or "leveldb". The database has at least one record."""
    require(bool(path), "needs a source: the folder of its database")
    require_local(path, backend)
    mark = _mark(path, backend)
    require(mark.st_size > 0, f"the database {path} is cut off: its {_MARKS[backend]} is empty")
    identity = mark.st_dev, mark.st_ino, mark.st_mtime_ns  # a file's number may pass to a new one
    with _opening:
        if (database := _open.get(identity)) is None:
            database = _open[identity] = (_Lmdb if backend == "lmdb" else _LevelDb)(path)
    logger.info("Opened %s %s", backend, path)
    if not database.read(None, 1):
        del database  # or the traceback would keep it open
        raise OperandError(f"the database {path} is empty")
    return database


def require_local(path: str, backend: str) -> None:
    require(not is_url(path), f"{_NAMES[backend]} needs a local folder, and {path} is a URL", "copy the database")
    require("\0" not in path, f"the path {path!r} holds a zero byte", "write it with / between its folders")


def _mark(path: str, backend: str) -> os.stat_result:
    """The file that every database of that kind has."""
    try:
        names = os.listdir(path)
        if _MARKS[backend] in names:
            return os.stat(os.path.join(path, _MARKS[backend]))
    except FileNotFoundError:
        hint = "" if os.path.isabs(path) else f"a relative path starts at the working folder, {os.getcwd()}"
        raise OperandError(f"the database {path} does not exist", hint) from None
    except NotADirectoryError:
        raise OperandError(f"{path} is a file, and a database is a folder") from None
    except OSError as error:
        raise OperandError(f"cannot read the database {path}: {error.strerror}") from None
    for other, mark in _MARKS.items():
        if mark in names:
            hint = f"write `backend: {other.upper()}` in data_param, or give a tool `-backend {other}`"
            raise OperandError(f"the backend is {_NAMES[backend]}, but {path} is in the format {_NAMES[other]}", hint)
    raise OperandError(f"the folder {path} holds no database: it has no {_MARKS[backend]}")
