import secrets

import pytest
from fluid.programs import fresh

from headrace import fluid
from headrace.files import as_path


@pytest.fixture(params=["local", "memory", "with folders", pytest.param("s3", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    """A new place of each kind."""
    fsspec = pytest.importorskip("fsspec")
    if request.param == "s3":
        return as_path(request.getfixturevalue("s3"))
    if request.param == "with folders":
        from fsspec.implementations.dirfs import DirFileSystem
        from fsspec.implementations.local import LocalFileSystem

        class Disk(DirFileSystem):
            """Like HDFS, it has real folders, and shows a file while it is being written."""

            protocol = "disk"

            def __init__(self, **options):
                super().__init__(str(tmp_path), LocalFileSystem())

            def mv(self, source, target):
                assert not self.exists(target)
                (tmp_path / source).rename(tmp_path / target)

        fsspec.register_implementation("disk", Disk, clobber=True)
        return as_path("disk://top/folder")
    return as_path(f"memory://{secrets.token_hex(6)}/folder" if request.param == "memory" else tmp_path / "folder")


@pytest.fixture(params=["memory", pytest.param("s3", marks=pytest.mark.slow)])
def url(request):
    """The text of a new place in an object store."""
    pytest.importorskip("fsspec")
    return request.getfixturevalue("s3") if request.param == "s3" else f"memory://{secrets.token_hex(6)}/folder"


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    """Each test has its own programs, scope and working folder."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with fresh(fluid):
        yield
