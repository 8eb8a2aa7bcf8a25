"""Hadoop's paths and settings as Fluid's scripts give them, and what its file commands do, on any file system."""

import errno
import getpass
import os
import re
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headrace.errors import ProgramError, user_line
from headrace.files import PathName, as_path, atomic_write, files_below, is_draft, is_url, path_text

_SHORT_FORM = re.compile(r"(?:hdfs|afs):(?://)?(?=/(?!/))")
"""What comes before a path that names no host."""


def is_remote(name: str) -> bool:
    return is_url(name) or _SHORT_FORM.match(name) is not None


@dataclass(frozen=True)
class Hadoop:
    """With no settings, the cluster that Hadoop's own configuration names."""

    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def named(cls, name: str, ugi: str) -> "Hadoop":
        return cls({"fs.default.name": name, "hadoop.job.ugi": ugi})

    def path(self, given: PathName) -> Path:
        """A URL with a host stands for itself. Any other path lies in the default file system."""
        name, user = path_text(given), self.settings.get("hadoop.job.ugi", "").partition(",")[0].strip()
        if not name:
            raise user_line().error("the path is empty")
        if short := _SHORT_FORM.match(name):
            name = name[short.end() :]
        if not is_url(name):
            name = self._root() + (name if name.startswith("/") else f"/user/{user or _login()}/{name}")
        options: dict[str, Any] = {"user": user} if user and name.startswith(("hdfs:", "webhdfs:")) else {}
        if name.startswith("hdfs:"):
            options["extra_conf"] = {key: str(value) for key, value in self.settings.items()}
        return as_path(name, **options)

    def _root(self) -> str:
        name = self.settings.get("fs.defaultFS") or self.settings.get("fs.default.name") or "hdfs://"
        protocol, separator, rest = name.partition("://")
        if not separator:  # the text is not shown, since it may be the password in the wrong place
            raise ProgramError(f"{user_line()}: the file system's name must be a URL such as hdfs://HOST:PORT")
        return f"{protocol}://{rest.rstrip('/')}"


def _login() -> str:
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def entries(path: Path) -> list[Path]:
    """What is in a folder, or the file itself, or nothing."""
    if path.is_dir():
        return sorted(each for each in path.iterdir() if not is_draft(each))
    return [path] if path.exists() else []


def files_at(path: Path) -> list[Path]:
    """All that are below a folder, or the file itself, or nothing."""
    return [path] if path.is_file() else [each for each in files_below(path) if not is_draft(each)]


def destination(source: Path, target: Path) -> Path:
    """Hadoop's commands put things into a target that is a folder."""
    return target / source.name if target.is_dir() else target


def copies(source: Path, target: Path) -> dict[Path, Path]:
    """Each file of `source`, by the name that it has in a copy at `target`."""
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
    return {target / inside(file, source): file for file in files_at(source)}


def inside(file: Path, folder: Path) -> Path:
    """A store allows `..` in a name, which would lead out of the folder that it is copied to."""
    if ".." in (relative := file.relative_to(folder)).parts:
        raise OSError(errno.EINVAL, "the name leads out of its folder", str(file))
    return relative


def copy_files(sources: Mapping[Path, Path], overwrite: bool = True, threads: int = 5) -> bool:
    """Each appears whole or not at all. Returns False if any was left out because its target exists."""

    def copy(target: Path) -> bool:
        if not overwrite and target.exists():
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        with sources[target].open("rb") as source, atomic_write(target) as file:
            shutil.copyfileobj(source, file, 1 << 20)
        return True

    with ThreadPoolExecutor(max(threads, 1), thread_name_prefix="headrace-copier") as pool:
        return False not in list(pool.map(copy, sources))


def move(source: Path, target: Path, overwrite: bool = False) -> None:
    target = destination(source, target)
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
    if not target.exists():
        source.rename(target)
    elif overwrite and source != target and source.is_file() and target.is_file():
        source.replace(target)
    else:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
