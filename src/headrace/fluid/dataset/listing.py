"""Finding a job's files, and each trainer's share of them."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from headrace.distributed.job import current_job
from headrace.errors import user_line
from headrace.files import PathName, as_path, files_below, path_text
from headrace.urls import Url

_File = TypeVar("_File")

_HIDDEN = (".", "_")


def find_files(*patterns: PathName) -> list[str]:
    """The files that paths or URLs name, sorted. A folder stands for all below it, and `*`, `?` and `[]` for many.

    As in Hadoop, neither finds a name that begins with `.` or `_`, such as `_SUCCESS`. Finding nothing is an error.
    """
    found: set[str] = set()
    for pattern in patterns:
        if not (files := _matches(as_path(pattern))):
            raise user_line().error(f"there is no file at {path_text(pattern)}")
        found.update(map(str, files))
    return sorted(found)


def own_files(*patterns: PathName) -> list[str]:
    """This trainer's share of what `find_files` finds, as `fleet.split_files` deals it. A server's share is empty."""
    if (job := current_job()).is_server:
        return []
    if len(files := find_files(*patterns)) < job.trainers:
        raise user_line().error(f"{job.trainers} trainers cannot share {len(files)} files", "split the files")
    return stretch(files, job.index, job.trainers)


def stretch(files: Sequence[_File], own: int, count: int) -> list[_File]:
    each, extra = divmod(len(files), count)
    start = own * each + min(own, extra)
    return list(files[start : start + each + (own < extra)])


def _matches(pattern: Path) -> list[Path]:
    top = pattern
    while re.search(r"[*?[]", str(top)) and top != top.parent:
        top = top.parent
    if top == pattern and pattern.is_file():
        return [pattern]
    is_folder: dict[Path, bool]
    if top == pattern:
        is_folder = {top: True}
    elif isinstance(top, Url):
        is_folder = top.glob(str(pattern.relative_to(top)))
    else:
        is_folder = {path: path.is_dir() for path in map(Path, glob.glob(str(pattern), recursive=True))}
    files = [file for path in is_folder for file in (files_below(path) if is_folder[path] else [path])]
    spelt = set(pattern.relative_to(top).parts)
    return [file for file in files if not any(x.startswith(_HIDDEN) for x in set(file.relative_to(top).parts) - spelt)]
