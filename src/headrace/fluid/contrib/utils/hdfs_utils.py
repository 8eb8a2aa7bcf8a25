"""The HDFSClient that copies a file at a time."""

import os

from headrace.errors import user_line
from headrace.files import as_path
from headrace.fluid import hadoop
from headrace.fluid.hadoop_client import Client
from headrace.notices import warn

__all__ = ["HDFSClient", "multi_download", "multi_upload"]


class HDFSClient(Client):
    def upload(self, hdfs_path: str, local_path: str, overwrite: bool = False, retry_times: int = 5) -> bool:
        """Copy a file into a folder. False if it is there already, or `local_path` is a folder.

        Unlike Fluid, `overwrite` replaces that one file, and does not delete the folder.
        """
        if (source := as_path(local_path)).is_dir():
            return False
        return hadoop.copy_files(hadoop.copies(source, self._path(hdfs_path) / source.name), overwrite)

    def download(self, hdfs_path: str, local_path: str, overwrite: bool = False, unzip: bool = False) -> bool:
        """Copy into a folder. False if it is missing, or there already. As in Fluid, `unzip` has no effect."""
        source = self._path(hdfs_path)
        target = as_path(local_path) / source.name
        return (
            source.exists() and (overwrite or not target.exists()) and hadoop.copy_files(hadoop.copies(source, target))
        )

    def lsr(self, hdfs_path: str, only_file: bool = True, sort: bool = True) -> list[str]:
        """By name, as in Fluid, where `sort` has no effect either."""
        top = self._path(hdfs_path)
        if only_file:
            return self._spelt(hdfs_path, hadoop.files_at(top))
        found = []
        for name in self.ls(hdfs_path):
            found += [name, *(self.lsr(name, only_file=False) if self.is_dir(name) else ())]
        return found


def multi_download(
    client: HDFSClient, hdfs_path: str, local_path: str, trainer_id: int, trainers: int, multi_processes: int = 5
) -> list[str]:
    """Fetch every `trainers`-th file below a folder, from the `trainer_id`-th. Those that are here already are kept."""
    if not 0 <= trainer_id < trainers:
        raise user_line().error(f"trainer_id must be a number below trainers, got {trainer_id} and {trainers}")
    client.make_local_dirs(local_path)
    top = client._path(hdfs_path)
    own = hadoop.files_at(top)[trainer_id::trainers]
    names = [os.path.join(local_path, file.name if file == top else hadoop.inside(file, top)) for file in own]
    hadoop.copy_files(dict(zip(map(as_path, names), own)), overwrite=False, threads=multi_processes)
    return names


def multi_upload(
    client: HDFSClient,
    hdfs_path: str,
    local_path: str,
    multi_processes: int = 5,
    overwrite: bool = False,
    sync: bool = True,
) -> None:
    """Copy all that is below a local folder. As in Fluid, it waits whatever `sync` is."""
    if not (source := as_path(local_path)).is_dir():
        return warn(f"nothing was uploaded, since {source} is not a folder")
    hadoop.copy_files(hadoop.copies(source, client._path(hdfs_path)), overwrite, multi_processes)
