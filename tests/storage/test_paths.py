import multiprocessing
import os
import signal
import subprocess
import sys

import pytest
from storage.stores import contents

from headrace import sealed
from headrace.errors import ProgramError
from headrace.files import as_path, atomic_write, remove_tree, write_bytes, write_together
from headrace.urls import Url


def test_files_are_written_listed_read_and_removed(folder):
    odd = "a b+é%20[1]*c#d"
    assert not folder.exists()
    write_bytes(folder / odd / "inner", b"one\ntwo\n")
    write_bytes(folder / "empty", b"")
    assert [path.name for path in sorted(folder.iterdir())] == [odd, "empty"]
    assert contents(folder) == {f"{odd}/inner": b"one\ntwo\n", "empty": b""}
    inner = as_path(str(folder / odd / "inner"))
    assert (inner.is_file(), inner.is_dir(), inner.parent.is_dir(), inner.stat().st_size) == (True, False, True, 8)
    with inner.open("rb") as file:
        assert (file.readline(2), file.seek(-4, os.SEEK_END), list(file)) == (b"on", 4, [b"two\n"])
    for _ in range(2):
        remove_tree(folder / odd)
    assert contents(folder) == {"empty": b""}
    with pytest.raises(FileNotFoundError, match=r"No such file or directory.*inner"):
        inner.read_bytes()


def test_a_failed_write_keeps_the_earlier_file(folder):
    write_bytes(folder / "a", b"first")
    write_bytes(folder / "a", b"second")
    with pytest.raises(KeyboardInterrupt), atomic_write(folder / "a") as file:
        file.write(b"third")
        raise KeyboardInterrupt
    assert contents(folder) == {"a": b"second"}


def test_files_written_together_are_all_replaced_or_none(folder, monkeypatch):
    write_bytes(folder / "b", b"old")
    write_bytes(folder / "c", b"old")
    writers = {folder / name: lambda file: file.write(b"new") for name in "abc"}
    owner = Url if isinstance(folder, Url) else os
    replace, calls = owner.replace, iter(range(99))

    def fail_third(source, target):
        if next(calls) == 2:
            raise OSError("the connection broke")
        replace(source, target)

    monkeypatch.setattr(owner, "replace", fail_third)
    with pytest.raises(OSError, match="broke"):
        write_together(writers)
    assert contents(folder) == {"b": b"old", "c": b"old"}
    write_together(writers)
    assert contents(folder) == dict.fromkeys("abc", b"new")


def test_sealed_files_show_damage(folder):
    folder.mkdir(parents=True, exist_ok=True)
    seal = sealed.write_sealed(folder / "data", [b"abc", b"de"])
    assert list(sealed.read_sealed(folder / "data", seal, 2)) == [b"ab", b"cd", b"e"]
    write_bytes(folder / "data", b"abcdf")
    with pytest.raises(sealed.Damaged, match="checksum"):
        list(sealed.read_sealed(folder / "data", seal))


def test_a_url_keeps_its_host_and_file_urls_are_local(tmp_path):
    assert str(as_path("hdfs://me@namenode:9000/a/") / "b") == "hdfs://me@namenode:9000/a/b"
    assert as_path(f"file://{tmp_path}") == tmp_path


def test_bad_urls_say_what_to_do(monkeypatch):
    with pytest.raises(ProgramError, match=r"test_paths.py:\d+: .* knows no protocol 's4'"):
        as_path("s4://bucket/a")
    with pytest.raises(ValueError, match="must not hold a password") as caught:
        as_path("ftp://me:hunter2@127.0.0.1/a")
    assert "hunter2" not in str(caught.value)
    monkeypatch.setitem(sys.modules, "ocifs", None)
    with pytest.raises(ImportError, match="Install ocifs"):
        as_path("oci://bucket/a")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match=r"headrace\[cloud\]"):
        as_path("s3://bucket/a")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_writes_and_this_one_sees_it(s3):
    folder = as_path(s3)
    write_bytes(folder / "a", b"1")
    assert len(list(folder.iterdir())) == (folder / "a").stat().st_size == 1
    child = multiprocessing.get_context("fork").Process(target=lambda: [write_bytes(folder / x, b"22") for x in "ab"])
    child.start()
    child.join(60)
    assert len(list(folder.iterdir())) == (folder / "a").stat().st_size == 2


KILLED_IN_AN_UPLOAD = """
import os, sys, s3fs
from headrace.files import as_path, atomic_write
call = s3fs.S3FileSystem._call_s3
async def die_at_the_end(self, method, *args, **options):
    if method == "complete_multipart_upload":
        os.kill(os.getpid(), 9)
    return await call(self, method, *args, **options)
s3fs.S3FileSystem._call_s3 = die_at_the_end
with atomic_write(as_path(sys.argv[1])) as file:
    file.truncate(101 << 20)
"""


@pytest.mark.slow
def test_a_killed_upload_keeps_the_earlier_object(s3):
    write_bytes(as_path(s3) / "a", b"earlier")
    assert subprocess.run([sys.executable, "-c", KILLED_IN_AN_UPLOAD, f"{s3}/a"]).returncode == -signal.SIGKILL
    assert contents(as_path(s3)) == {"a": b"earlier"}


@pytest.mark.slow
def test_failures_of_the_store_are_not_taken_for_missing_files(s3):
    with pytest.raises(PermissionError, match=s3):
        as_path(f"{s3}/a", key="headrace-tests", secret="wrong").is_file()
