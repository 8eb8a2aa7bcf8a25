"""The hash table, against a dictionary."""

import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.errors import ProgramError
from headrace.runtime.sharding import Shard
from headrace.tables import probing, records
from headrace.tables.columns import Column
from headrace.tables.table import Policy, Table

EXTREMES = [0, -1, 1, 2**63 - 1, -(2**63), 2**32, -(2**32), 2**31]
WEIGHTS = Column("w", 4, distribution="normal", scale=1, seed=7)


def ids(*numbers):
    return np.array(numbers, np.int64)


def rows_for(keys, step=0):
    return ((keys % 1009)[:, None] + np.arange(4) + step).astype("float32")


def read(table, keys, name="w"):
    return table.read(keys, [name])[0]


@pytest.fixture(params=["memory", "files", "wide slots"])
def table(request, monkeypatch, tmp_path):
    if request.param == "files":
        monkeypatch.setenv("HEADRACE_TABLE_DIR", str(tmp_path / "scratch é"))
    if request.param == "wide slots":
        monkeypatch.setattr(records, "_MOST_NARROW_SLOTS", 1000)
    return Table(WEIGHTS)


def test_it_keeps_every_row_as_it_grows(table):
    random = np.random.default_rng(0)
    keys = np.concatenate([ids(*EXTREMES), np.arange(2, 50_000) << 32, random.integers(-(2**63), 2**63, 250_000)])
    for batch in np.split(keys, [1, 3, 70, 71, 5000, 100_000]):
        table.update(batch, {"w": rows_for(batch)})
    table.update(keys[::3].copy(), {"w": rows_for(keys[::3], 1)})
    expected = rows_for(keys)
    expected[::3] += 1
    np.testing.assert_array_equal(read(table, keys), expected)
    others = random.integers(-(2**63), 2**63, 50_000)
    np.testing.assert_array_equal(read(table, others), WEIGHTS.first_values(others))
    assert len(table.rows) == len(keys)
    assert table.rows.bytes <= 1.5 * len(keys) * (8 + 16) + 8 * len(keys) * (records._MOST_NARROW_SLOTS == 1000)


def test_no_ids_at_all(table):
    table.update(ids(), {"w": rows_for(ids())})
    assert read(table, ids()).shape == (0, 4)
    assert (len(table.rows), table.step) == (0, 1)


@settings(max_examples=40)
@given(
    st.lists(st.sets(st.sampled_from([*EXTREMES, *range(2, 60)])), max_size=25), st.integers(1, 3), st.integers(0, 4)
)
def test_admission_and_eviction_follow_their_rules(steps, min_count, evict_after):
    table, held, counts, touched = Table(WEIGHTS, Policy(min_count, evict_after)), {}, {}, {}
    for step, batch in enumerate(steps, 1):
        keys = ids(*sorted(batch))
        table.update(keys, {"w": rows_for(keys, step)})
        for key, row in zip(keys.tolist(), rows_for(keys, step)):
            counts[key], touched[key] = counts.get(key, 0) + 1, step
            if counts[key] >= min_count:
                held[key] = row
        if evict_after and step % evict_after == 0:
            for key in [key for key in counts if touched[key] <= step - evict_after]:
                del counts[key]
                held.pop(key, None)
        assert len(table.rows) == len(held)
    every = ids(*EXTREMES, *range(2, 60))
    expected = [held.get(key, first) for key, first in zip(every.tolist(), WEIGHTS.first_values(every))]
    np.testing.assert_array_equal(read(table, every), expected)


def test_eviction_outlasts_the_range_of_a_stamp():
    table = Table(WEIGHTS)
    table.step = 2**32 - 3
    for key in range(6):
        table.update(ids(key), {"w": rows_for(ids(key))})
    assert table.evict(5) == 1
    assert table.evict(2) == 3
    np.testing.assert_array_equal(read(table, ids(4, 5)), rows_for(ids(4, 5)))


@pytest.mark.parametrize(
    ("distribution", "mean", "deviation", "limit"),
    [("uniform", 4, 2 / 12**0.5, 5), ("normal", 3, 2, np.inf), ("truncated_normal", 3, 2 * 0.8796, 7.001)],
)
def test_first_values_have_their_distribution(distribution, mean, deviation, limit):
    values = Column("w", 4, "float32", distribution, shift=3, scale=2, seed=1).first_values(np.arange(50_000))
    np.testing.assert_allclose([values.mean(), values.std()], [mean, deviation], rtol=0.01)
    assert values.max() < limit
    assert np.abs(np.corrcoef(np.hstack([values[1:], values[:-1]]).T) - np.eye(8)).max() < 0.02


def test_first_values_depend_on_the_seed_and_the_id_alone():
    keys = ids(*EXTREMES)
    together = WEIGHTS.first_values(keys)
    np.testing.assert_array_equal([WEIGHTS.first_values(ids(key))[0] for key in EXTREMES[::-1]], together[::-1])
    np.testing.assert_array_equal(Column(**vars(WEIGHTS) | {"name": "v", "height": 9}).first_values(keys), together)
    assert not np.isin(Column(**vars(WEIGHTS) | {"seed": 8}).first_values(keys), together).any()
    assert len(np.unique(together)) == together.size


def test_state_can_be_added_beside_rows_that_exist(table):
    keys = np.arange(-500, 500)
    table.update(keys, {"w": rows_for(keys)})
    table.add_column(Column("m", 3, "float64", shift=0.5))
    table.update(ids(7, 9999), {"m": np.full((2, 3), 1 / 3)})
    weights, state = table.read(ids(7, 8, 9999), ["w", "m"])
    np.testing.assert_array_equal(weights, [*rows_for(ids(7, 8)), *WEIGHTS.first_values(ids(9999))])
    np.testing.assert_array_equal(state[:, 0], [1 / 3, 0.5, 1 / 3])


def test_threads_read_while_it_grows():
    table, keys = Table(WEIGHTS), np.arange(2000)
    table.update(keys, {"w": rows_for(keys)})
    with ThreadPoolExecutor(3) as pool:
        reads = [pool.submit(read, table, keys) for _ in range(200)]
        for batch in np.split(np.arange(2000, 202_000), 50):
            table.update(batch, {"w": rows_for(batch)})
    assert all(np.array_equal(each.result(), rows_for(keys)) for each in reads)


def test_an_interrupted_update_leaves_a_table_that_works(monkeypatch):
    table, keys = Table(WEIGHTS), np.arange(20)
    table.update(keys[:10], {"w": rows_for(keys[:10])})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as _keeps_views_alive:
        patch.setattr(probing, "link", lambda *_, **__: signal.raise_signal(signal.SIGINT))
        table.update(keys[10:], {"w": rows_for(keys[10:])})
    more = np.arange(20, 5000)
    table.update(more, {"w": rows_for(more)})
    np.testing.assert_array_equal(read(table, np.arange(5000)), rows_for(np.arange(5000)))


def test_a_forked_process_is_kept_out_of_the_files(monkeypatch, tmp_path):
    monkeypatch.setenv("HEADRACE_TABLE_DIR", str(tmp_path))
    table = Table(WEIGHTS)
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(ProgramError, match="a forked process cannot use"):
        table.update(ids(1), {"w": rows_for(ids(1))})


def test_a_full_disk_is_an_error_and_loses_no_row(monkeypatch, tmp_path):
    monkeypatch.setenv("HEADRACE_TABLE_DIR", str(tmp_path))
    table, keys, limits = Table(WEIGHTS), np.arange(100), resource.getrlimit(resource.RLIMIT_FSIZE)
    table.update(keys, {"w": rows_for(keys)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, limits[1]))
    try:
        with pytest.raises(ProgramError, match=f"{tmp_path}: a growing table cannot keep"):
            table.update(np.arange(400_000), {"w": rows_for(np.arange(400_000), 1)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_array_equal(read(table, keys), rows_for(keys))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keys", [np.arange(30_000), np.arange(30_000) << 40, -3 * np.arange(30_000)])
def test_shards_divide_any_ids_evenly(keys):
    shares = [Shard(number, 3).positions_in(keys) for number in range(3)]
    np.testing.assert_array_equal(np.sort(np.concatenate(shares)), np.arange(len(keys)))
    assert all(9500 < len(share) < 10_500 for share in shares)
    for number in range(2):
        own = Shard(number, 2).positions_in(keys)
        assert [np.isin(share, own).any() for share in shares] == [
            Shard(x, 3).overlaps(Shard(number, 2)) for x in range(3)
        ]
