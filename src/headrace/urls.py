"""Paths in the file systems that fsspec reaches, such as S3 and HDFS, with as much of pathlib's interface as we use."""

import errno
import glob
import io
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath, PurePosixPath
from typing import Any, BinaryIO, cast

from headrace.errors import ProgramError, user_line
from headrace.extras import library

# These have no folders and no renaming, but a file appears only once it is whole.
_OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss", "memory"})
_BLOCK_BYTES = 8 << 20
_ERROR_NUMBERS: dict[type, int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
}


@dataclass(frozen=True, order=True)
class Url:
    """It holds no connection and no listing, so it may cross a fork, and sees what other processes write.

    Whatever the client raises becomes an OSError that names the URL. A failure is never taken for a missing file.
    """

    protocol: str
    host: str
    key: PurePosixPath
    options: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str, options: Mapping[str, Any]) -> "Url":
        protocol, _, rest = text.partition("://")
        host, _, key = rest.partition("/")
        if ":" in host.rpartition("@")[0]:
            # Not user_line().error, which would quote the line.
            raise ProgramError(f"{user_line()}: a URL must not hold a password: put it in fsspec's configuration")
        protocol = protocol.lower()
        try:
            library("fsspec", "cloud").get_filesystem_class(protocol)
        except ValueError:
            raise user_line().error(f"cannot use {text}: fsspec knows no protocol {protocol!r}") from None
        return cls(protocol, host, PurePosixPath("/", key.lstrip("/")), options)

    def __str__(self) -> str:
        return f"{self.protocol}://{self.host}{self.key}"

    def __truediv__(self, name: "str | PurePath | Url") -> "Url":
        return name if isinstance(name, Url) else replace(self, key=self.key / name)

    def __rtruediv__(self, folder: PurePath) -> "Url":
        return self  # as for any absolute path

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parent(self) -> "Url":
        return replace(self, key=self.key.parent)

    @property
    def parents(self) -> list["Url"]:
        return [replace(self, key=key) for key in self.key.parents]

    def with_name(self, name: str) -> "Url":
        return replace(self, key=self.key.with_name(name))

    def relative_to(self, folder: "Url") -> PurePosixPath:
        return self.key.relative_to(folder.key)

    def absolute(self) -> "Url":
        return self

    resolve = absolute

    @property
    def is_in_object_store(self) -> bool:
        return self.protocol in _OBJECT_STORES

    @contextmanager
    def client(self) -> Iterator[tuple[Any, str]]:
        """fsspec's file system, and this path's name in it."""
        # Not url_to_fs, for which `::` in a file's name would bring in another protocol.
        kind = library("fsspec", "cloud").get_filesystem_class(self.protocol)
        with _failures_of(self):
            options = {**kind._get_kwargs_from_urls(f"{self.protocol}://{self.host}/"), **self.options}
            if self.protocol not in ("sftp", "ssh"):  # which cache nothing, and hand every option to their connection
                options["use_listings_cache"] = False
            system = kind(**options)
            name = system._strip_protocol(str(self))
            if not name.rstrip("/").endswith(str(self.key).strip("/")):  # `?` or `#` has cut it short
                raise OSError(errno.EINVAL, f"{self.protocol} cannot spell this name")
            yield system, name

    def stat(self) -> os.stat_result:
        """Only the kind of file and its size."""
        with self.client() as (system, name):
            info = system.info(name)
        mode = stat.S_IFDIR if info["type"] == "directory" else stat.S_IFREG
        return os.stat_result((mode, 0, 0, 1, 0, 0, info.get("size") or 0, 0, 0, 0))

    def _kind(self) -> int | None:
        try:
            return self.stat().st_mode
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == stat.S_IFREG

    def is_dir(self) -> bool:
        return self._kind() == stat.S_IFDIR

    def iterdir(self) -> Iterator["Url"]:
        """In an object store, a folder that is not there is an empty one."""
        found: list[str] = []
        with suppress(*[FileNotFoundError] * self.is_in_object_store), self.client() as (system, name):
            found = [each for each in system.ls(name, detail=False) if each.rstrip("/") != name.rstrip("/")]
        return (self / each for each in sorted({PurePosixPath(each).name for each in found}))

    def files(self) -> list["Url"]:
        """All that lie below this folder, in one listing."""
        with self.client() as (system, name):
            prefix = name.rstrip("/") + "/"
            found = [each for each in system.find(name) if each.startswith(prefix) and not each.endswith("/")]
        return [self / each.removeprefix(prefix).lstrip("/") for each in found]

    def glob(self, pattern: str) -> dict["Url", bool]:
        """What matches below this folder, and whether each is a folder."""
        with self.client() as (system, name):
            prefix = name.rstrip("/") + "/"
            found = system.glob(glob.escape(prefix) + pattern, detail=True)
        return {self / each.removeprefix(prefix): info["type"] == "directory" for each, info in found.items()}

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """An object store needs no folders. Its buckets are never made: a misspelt name must be an error."""
        if not exist_ok and self.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(self))
        if not self.is_in_object_store:
            with self.client() as (system, name):
                system.makedirs(name, exist_ok=True)

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok:
            self.stat()
        with suppress(FileNotFoundError), self.client() as (system, name):
            system.rm_file(name)

    def remove_folder(self) -> None:
        if self.is_in_object_store:
            for file in self.files():  # fsspec's `rm` would take the name for a pattern
                file.unlink(missing_ok=True)
        else:
            with self.client() as (system, name):
                system.rm(name, recursive=True)

    def open(self, mode: str = "rb") -> BinaryIO:
        """Only for reading bytes, which are fetched as they are needed. `atomic_write` writes."""
        if mode != "rb":
            raise io.UnsupportedOperation(f"{self} cannot be opened in mode {mode!r}")
        with self.client() as (system, name):
            return io.BufferedReader(_Download(self, system.open(name, "rb", block_size=_BLOCK_BYTES)), 1 << 16)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    @contextmanager
    def upload(self) -> Iterator[BinaryIO]:
        """A local file with no name, which is sent if the block ends without an error.

        fsspec's own files cannot seek, and publish what they have when they are closed, after an error too.
        """
        with tempfile.TemporaryFile() as file:
            yield cast(BinaryIO, file)
            file.seek(0)
            file.flush()
            with self.client() as (system, name):
                system.put_file(f"/dev/fd/{file.fileno()}", name)

    def keep_as(self, second: "Url") -> None:
        """Give the file a second name, before it is replaced. Outside object stores it loses its first."""
        with second.client() as (_, target), self.client() as (system, name):
            (system.cp_file if self.is_in_object_store else system.mv)(name, target)

    def rename(self, target: "Url") -> None:
        """An object store copies and removes, a file at a time."""
        if (self.protocol, self.host) != (target.protocol, target.host) or target.key.is_relative_to(self.key):
            raise OSError(errno.EINVAL, f"it cannot be renamed to {target}", str(self))
        if not self.is_in_object_store:
            return self.keep_as(target)
        files = self.files() if self.is_dir() else [self]
        for file in files:
            file.keep_as(target / file.relative_to(self))
        for file in files:
            file.unlink(missing_ok=True)

    def replace(self, target: "Url") -> None:
        """For a file."""
        if self.is_in_object_store:
            self.keep_as(target)
            self.unlink(missing_ok=True)
        else:
            target.unlink(missing_ok=True)  # HDFS does not rename onto a file
            self.keep_as(target)


@contextmanager
def _failures_of(url: Url) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: {url} needs it, so `pip install {error.name}`", name=error.name) from None
    except MemoryError:
        raise
    except Exception as error:
        number = getattr(error, "errno", None) or _ERROR_NUMBERS.get(type(error), errno.EIO)
        reason = os.strerror(number) if number == errno.ENOENT else getattr(error, "strerror", None) or str(error)
        if number == errno.ENOENT and "bucket does not exist" in str(error):
            reason = "No such bucket"
        raise OSError(number, reason or type(error).__name__, str(url)) from error


class _Download(io.RawIOBase):
    def __init__(self, url: Url, file: Any) -> None:
        self._url, self._file = url, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _failures_of(self._url):
            self._file.seek(offset, whence)
            return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def readinto(self, buffer: Any) -> int:
        with _failures_of(self._url):
            data = self._file.read(min(len(buffer), _BLOCK_BYTES))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        with _failures_of(self._url):
            return bytes(self._file.read())

    def close(self) -> None:
        self._file.close()
        super().close()
