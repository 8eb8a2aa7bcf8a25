import os

import pytest

from headrace.runtime.cache import Cache, digest
from headrace.runtime.cores import usable_cores

KEY = digest("key")


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "código", limit_bytes=10_000)


def test_an_entry_comes_back_and_is_private(cache):
    assert cache.get(KEY) is None
    cache.put(KEY, b"code")
    assert cache.get(KEY) == b"code"
    assert cache.folder.stat().st_mode & 0o077 == (cache.folder / KEY).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_missing(cache, damage):
    cache.put(KEY, b"code")
    (cache.folder / KEY).write_bytes(damage((cache.folder / KEY).read_bytes()))
    assert cache.get(KEY) is None


def test_an_entry_under_another_key_is_missing(cache):
    cache.put(KEY, b"code")
    (cache.folder / KEY).rename(cache.folder / digest("other"))
    assert cache.get(digest("other")) is None


def test_an_entry_that_others_could_write_is_missing(cache):
    cache.put(KEY, b"code")
    (cache.folder / KEY).chmod(0o666)
    assert cache.get(KEY) is None


def test_the_oldest_entries_go_and_other_files_stay(cache):
    cache.put(KEY, b"code")
    (cache.folder / "notes.txt").write_text("mine")
    os.utime(cache.folder / "notes.txt", (0, 0))
    for number in range(50):
        cache.put(digest(str(number)), bytes(500))
        os.utime(cache.folder / digest(str(number)), (number + 1, number + 1))
    assert sum(path.stat().st_size for path in cache.folder.iterdir()) <= 10_000
    assert cache.get(digest("0")) is None and cache.get(digest("49")) == bytes(500)
    assert cache.get(KEY) == b"code" and (cache.folder / "notes.txt").exists()


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, files, limit):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (limit or unlimited)
