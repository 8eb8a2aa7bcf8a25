"""What Fluid's two classes named HDFSClient have in common."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from headrace.files import as_path, remove_tree
from headrace.fluid import hadoop


class Client:
    """`configs` has `fs.default.name`, which may be any URL, and `hadoop.job.ugi`. No `hadoop` command is run.

    Requests are tried again by the store's own client, so `retry_times` has no effect.

    Unlike Fluid, a store that fails raises an OSError, where Fluid would answer as if the file were missing.
    """

    def __init__(self, hadoop_home: str, configs: Mapping[str, str]) -> None:
        """`hadoop_home` is where HDFS's library is looked for, unless HADOOP_HOME is set."""
        if os.path.isdir(hadoop_home or ""):
            os.environ.setdefault("HADOOP_HOME", hadoop_home)
        self._path = hadoop.Hadoop(dict(configs)).path

    def is_exist(self, hdfs_path: str | None = None) -> bool:
        return self._path(hdfs_path or "").exists()

    def is_dir(self, hdfs_path: str | None = None) -> bool:
        return self._path(hdfs_path or "").is_dir()

    def delete(self, hdfs_path: str) -> bool:
        remove_tree(self._path(hdfs_path))
        return True

    def rename(self, hdfs_src_path: str, hdfs_dst_path: str, overwrite: bool = False) -> bool:
        """False if the source is missing, or something is in the way. `overwrite` lets a file replace a file."""
        try:
            hadoop.move(self._path(hdfs_src_path), self._path(hdfs_dst_path), overwrite)
        except (FileNotFoundError, FileExistsError):
            return False
        return True

    @staticmethod
    def make_local_dirs(local_path: str) -> None:
        as_path(local_path).mkdir(parents=True, exist_ok=True)

    def makedirs(self, hdfs_path: str) -> bool | None:
        """As in Fluid, None if it exists."""
        if (path := self._path(hdfs_path)).exists():
            return None
        path.mkdir(parents=True, exist_ok=True)
        return True

    def ls(self, hdfs_path: str) -> list[str]:
        return self._spelt(hdfs_path, hadoop.entries(self._path(hdfs_path)))

    def _spelt(self, given: str, paths: Iterable[Path]) -> list[str]:
        """Hadoop's listings begin as the path that was asked for does."""
        top = self._path(given)
        return [given if path == top else f"{given.removesuffix('/')}/{path.relative_to(top)}" for path in paths]
