"""The HDFSClient that copies the contents of folders."""

import os
from collections.abc import Container, Sequence
from pathlib import Path

from headrace.files import as_path, files_below
from headrace.fluid import hadoop
from headrace.fluid.dataset.listing import stretch
from headrace.fluid.hadoop_client import Client
from headrace.notices import warn

__all__ = ["HDFSClient"]


class HDFSClient(Client):
    def cat(self, hdfs_path: str | None = None) -> str:
        """The text without the spaces at its ends, or "" if it is not a file."""
        path = self._path(hdfs_path or "")
        return path.read_bytes().decode("utf-8-sig", "surrogateescape").strip() if path.is_file() else ""

    def is_file(self, hdfs_path: str | None = None) -> bool:
        return self._path(hdfs_path or "").is_file()

    def lsr(self, hdfs_path: str, excludes: Container[str] = ()) -> list[str]:
        return [name for name in self._spelt(hdfs_path, hadoop.files_at(self._path(hdfs_path))) if name not in excludes]

    @staticmethod
    def split_files(files: Sequence[str], trainer_id: int, trainers: int) -> list[str]:
        return stretch(files, trainer_id, trainers)

    def download(
        self, hdfs_path: str, local_path: str, multi_processes: int = 5, overwrite: bool = False, retry_times: int = 5
    ) -> list[str]:
        """Copy a file, or what is in a folder, into `local_path`. Returns all the files that are then below that."""
        self.make_local_dirs(local_path)
        source, target = self._path(hdfs_path), as_path(local_path)
        if source.exists():
            sources = hadoop.copies(source, target / source.name if source.is_file() else target)
            hadoop.copy_files(sources, overwrite, multi_processes)
        return [os.path.join(local_path, file.relative_to(target)) for file in files_below(target)]

    def upload(
        self, hdfs_path: str, local_path: str, multi_processes: int = 5, overwrite: bool = False, retry_times: int = 5
    ) -> None:
        """Copy a file, or what is in a folder, into the folder `hdfs_path`. With `overwrite`, all else there goes.

        Unlike Fluid, the folder is made if it is missing, and nothing is deleted until the copies are whole.
        """
        source, target = as_path(local_path), self._path(hdfs_path)
        if not hadoop.entries(source):
            return warn(f"nothing was uploaded, since {source} is empty or missing")
        sources = hadoop.copies(source, target / source.name if source.is_file() else target)
        _upload(sources, target, overwrite, multi_processes)

    def upload_dir(self, dest_dir: str, local_dir: str, overwrite: bool = False) -> bool:
        """Copy the folder itself into `dest_dir`. False if it is missing, or any of its files is there already."""
        source = as_path(local_dir)
        target = self._path(dest_dir) / as_path(os.path.abspath(local_dir)).name
        return source.exists() and _upload(hadoop.copies(source, target), target, overwrite)


def _upload(sources: dict[Path, Path], folder: Path, overwrite: bool, threads: int = 5) -> bool:
    is_whole = hadoop.copy_files(sources, overwrite, threads)
    if overwrite:
        for file in set(files_below(folder)).difference(sources):
            file.unlink()
    return is_whole
