"""Our walk of an LMDB gives what the library wrote, and no damage makes it crash or hang."""

import random
from itertools import islice

import lmdb
import pytest

from headrace.caffe.data.lmdb_file import LmdbFile, Unreadable


def written(folder, count):
    """In several transactions and no order, with long keys so that the tree is deep."""
    draw = random.Random(count)
    records = {
        draw.randbytes(draw.choice([1, 8, 400])): draw.randbytes(draw.choice([0, 800, 9000])) for _ in range(count)
    }
    with lmdb.open(str(folder), map_size=1 << 26, sync=False) as environment:
        for part in range(3):
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(list(records.items())[part::3])
    return sorted(records.items())


@pytest.mark.parametrize("count", [0, 1, 7, 1500])
def test_records_from_any_key_on(tmp_path, count):
    expected = written(tmp_path, count)
    file = LmdbFile(tmp_path / "data.mdb")
    assert list(file.records(None)) == expected
    for at, (key, _) in enumerate(expected):
        assert list(islice(file.records(key), 2)) == expected[at + 1 : at + 3]


def test_damage_is_an_error_or_stays_within_records(tmp_path):
    count = len(written(tmp_path, 100))
    whole, refusals = (tmp_path / "data.mdb").read_bytes(), 0
    for seed in range(400):
        draw, damaged = random.Random(seed), bytearray(whole)
        start = draw.randrange(len(whole) // 4096) * 4096 + draw.choice([0, 10, 12, 16, draw.randrange(4000)])
        damaged[start : start + 64] = draw.randbytes(64) if seed % 2 else bytes(64)
        (tmp_path / "damaged").write_bytes(damaged)
        try:
            assert len(list(LmdbFile(tmp_path / "damaged").records(None))) <= count
        except Unreadable:
            refusals += 1
    assert refusals > 20
