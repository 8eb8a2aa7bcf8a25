"""Fluid's wrappers of file systems, which tell the collective fleet where its checkpoints are."""

import errno
import os
from pathlib import Path

from headrace.files import PathName, as_path, remove_tree
from headrace.fluid import hadoop

__all__ = ["BDFS", "FS", "LocalFS"]


class FS:
    """What both do alike."""

    def _path(self, fs_path: PathName) -> Path:
        if not fs_path:  # which would be the working folder
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), fs_path)
        return as_path(fs_path)

    def list_dirs(self, fs_path: PathName) -> list[str]:
        return [path.name for path in hadoop.entries(self._path(fs_path)) if path.is_dir()]

    def stat(self, fs_path: PathName) -> bool:
        """Whether it exists."""
        return bool(fs_path) and self._path(fs_path).exists()

    def mkdir(self, fs_path: PathName) -> None:
        self._path(fs_path).mkdir(parents=True, exist_ok=True)

    def delete(self, fs_path: PathName) -> None:
        if self.stat(fs_path):
            remove_tree(self._path(fs_path))


class LocalFS(FS):
    """It takes URLs too."""

    def ls_dir(self, fs_path: PathName) -> list[str]:
        return sorted(path.name for path in self._path(fs_path).iterdir())

    def mv(self, fs_src_path: PathName, fs_dst_path: PathName) -> None:
        self._path(fs_src_path).rename(self._path(fs_dst_path))

    def rm(self, fs_path: PathName) -> None:
        self._path(fs_path).unlink()

    def rmr(self, fs_path: PathName) -> None:
        (path := self._path(fs_path)).stat()  # as in Fluid, it must exist
        remove_tree(path)

    def need_upload_download(self) -> bool:
        return False


class BDFS(FS):
    """`hdfs_name` may be any URL. The store's own client times requests, so the last two arguments have no effect."""

    def __init__(self, hdfs_name: str, hdfs_ugi: str, time_out: int = 1200000, sleep_inter: int = 1000) -> None:
        self._hadoop = hadoop.Hadoop.named(hdfs_name, hdfs_ugi)

    def _path(self, fs_path: PathName) -> Path:
        return self._hadoop.path(fs_path)

    def ls_dir(self, fs_path: PathName) -> tuple[list[str], list[str]]:
        """The names of the folders, and of the files."""
        folders = self.list_dirs(fs_path)
        return folders, [path.name for path in hadoop.entries(self._path(fs_path)) if path.name not in folders]

    def is_dir(self, fs_path: PathName) -> bool:
        return self._path(fs_path).is_dir()

    def upload(self, local_path: PathName, fs_path: PathName) -> None:
        _copy(as_path(local_path), self._path(fs_path))

    def download(self, fs_path: PathName, local_path: PathName) -> None:
        _copy(self._path(fs_path), as_path(local_path))

    def mv(self, fs_src_path: PathName, fs_dst_path: PathName) -> None:
        hadoop.move(self._path(fs_src_path), self._path(fs_dst_path))

    def rm(self, fs_path: PathName) -> None:
        self._path(fs_path).unlink(missing_ok=True)

    def rmr(self, fs_path: PathName) -> None:
        self.delete(fs_path)

    def need_upload_download(self) -> bool:
        return True


def _copy(source: Path, target: Path) -> None:
    target = hadoop.destination(source, target)
    if not hadoop.copy_files(hadoop.copies(source, target), overwrite=False):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
