"""Saving a table in shards and in changes, and loading it in other shards."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.errors import ProgramError
from headrace.files import as_path, atomic_write
from headrace.runtime.sharding import Shard
from headrace.sealed import Damaged, manifest_bytes
from headrace.tables import records, tasks
from headrace.tables.columns import Column
from headrace.tables.manifest import MANIFEST, Manifest
from headrace.tables.records import ids_of
from headrace.tables.saving import saving
from headrace.tables.table import Policy, Table

NAMES = ["w", "m"]
SAMPLE = Path(__file__).parent / "version_1"


class Sharded:
    """What servers are to a trainer, without the network."""

    name = "w"

    def __init__(self, total, policy=None):
        weights = Column("w", 2, distribution="uniform", scale=1, seed=3, height=10)
        self.shards = [Table(weights, policy, Shard(number, total)) for number in range(total)]
        for shard in self.shards:
            shard.add_column(Column("m", 2, shift=0.25))

    def ask(self, task, arguments):
        return [json.loads(json.dumps(tasks.TASKS[task](shard, **arguments))) for shard in self.shards]

    def train(self, keys):
        for shard in self.shards:
            own = (ids := np.array(sorted(keys), np.int64))[shard.shard.positions_in(ids)]
            weights, state = shard.read(own, NAMES)
            shard.update(own, {"w": weights + state, "m": state + 1})
        return self

    def save(self, folder, names=NAMES, **options):
        with saving(self, folder, names, **options) as manifest:
            (folder / MANIFEST).write_bytes(manifest)
        return Manifest.read(folder)

    def load(self, folder, names=NAMES):
        for task in ("check", "load"):
            self.ask(task, {"folder": str(folder), "names": names})
        return self

    def contents(self):
        """Every word of every record, stamps included."""
        rows = [piece for shard in self.shards for piece in shard.rows.pieces()]
        counts = [piece[piece[:, 3] != 0] for shard in self.shards for piece in shard.waiting.pieces()]
        by_id = [
            {key: row for x in pieces for key, row in zip(ids_of(x).tolist(), x.tolist())} for pieces in (rows, counts)
        ]
        return by_id, {shard.step for shard in self.shards}


def trained(total, policy=None):
    return Sharded(total, policy).train(range(-300, 300)).train(range(200, 900)).train([2**63 - 1, -(2**63), 5])


@pytest.mark.parametrize(("saved", "loaded"), [(3, 2), (2, 3), (1, 4), (5, 1), (2, 2)])
def test_any_number_of_shards_loads_what_any_number_saved(saved, loaded, tmp_path):
    table = trained(saved, Policy(min_count=2))
    table.save(tmp_path)
    copy = Sharded(loaded).train([123_456]).load(tmp_path)
    assert copy.contents() == table.contents() == trained(loaded, Policy(min_count=2)).contents()
    assert sum(len(shard.rows) for shard in copy.shards) == 101


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sets(st.integers(-12, 12)), st.sampled_from(["", "", "save", "move"])), max_size=16),
    st.integers(1, 3),
    st.integers(0, 3),
)
def test_a_full_save_and_its_changes_equal_a_later_full_save(tmp_path_factory, steps, min_count, evict_after):
    changes, checkpoint, full = (tmp_path_factory.mktemp("table") for _ in range(3))
    policy = Policy(min_count, evict_after)
    table, served, saves = Sharded(3, policy), Sharded(1), 0
    for keys, event in [*steps, ({1}, "save")]:
        table.train(keys)
        if event == "move":
            table.save(checkpoint)
            table = Sharded(5 - len(table.shards), policy).load(checkpoint)
        elif event == "save":
            assert len(table.save(changes, only_changes=True).saves) == (saves := saves + 1)
            assert served.load(changes).contents() == table.contents()
    table.save(full)
    assert Sharded(2).load(changes).contents() == Sharded(2).load(full).contents() == table.contents()


def test_changes_hold_only_what_changed_and_a_copy_reads_only_those(tmp_path):
    table = trained(2)
    [first] = table.save(tmp_path, only_changes=True).saves
    served = Sharded(1).load(tmp_path)
    _, second = table.train([1, 2, 5000]).save(tmp_path, only_changes=True).saves
    assert sum(seal["bytes"] for part in second.parts for seal in part.files["rows"]) == 3 * 28
    for name in first.file_names:
        (tmp_path / name).unlink()
    assert served.load(tmp_path).contents() == table.contents()
    with pytest.raises(Damaged, match="it is missing"):
        served.train([1]).load(tmp_path)


def test_a_large_shard_takes_several_files(monkeypatch, tmp_path):
    monkeypatch.setattr(records, "PIECE_BYTES", 1000)
    monkeypatch.setattr(tasks, "_FILE_BYTES", 5000)
    [save] = trained(1).save(tmp_path).saves
    assert [seal["bytes"] for seal in save.parts[0].files["rows"]] == [5880] * 5 + [4256]
    assert Sharded(3).load(tmp_path).contents() == trained(1).contents()


def test_changes_to_another_tables_save_are_a_full_save(tmp_path):
    table = trained(2)
    table.save(tmp_path / "checkpoint")
    table.train([1]).save(tmp_path / "served")
    restarted = Sharded(2).load(tmp_path / "checkpoint").train([2])
    [save] = restarted.save(tmp_path / "served", only_changes=True).saves
    assert {path.name for path in (tmp_path / "served").iterdir()} == {MANIFEST, *save.file_names}
    assert Sharded(1).load(tmp_path / "served").contents() == restarted.contents()


def test_what_is_not_loaded_is_kept(tmp_path):
    policy, keys = Policy(min_count=2), np.arange(190, 310)
    (saved := trained(1, policy)).save(tmp_path, ["w"], has_counts=False)
    table = trained(1, policy).train(range(295, 305))
    [state] = table.shards[0].read(keys, ["m"])
    state[keys >= 300] = 0.25  # they had no rows then
    waiting = table.contents()[0][1].keys()
    found = table.load(tmp_path, ["w"]).shards[0].read(keys, NAMES)
    np.testing.assert_array_equal(found, [saved.shards[0].read(keys, ["w"])[0], state])
    assert table.contents()[0][1].keys() == waiting and len(waiting) > 1000


@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
@pytest.mark.parametrize("suffix", [".rows", ".counts", ".json"])
def test_damage_is_named_and_changes_nothing(harm, suffix, tmp_path):
    trained(2, Policy(min_count=2)).save(tmp_path)
    data = bytearray((path := max(tmp_path.glob(f"*{suffix}"))).read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink() if harm == "remove" else path.write_bytes(data if harm == "flip" else data[:-28])
    table = Sharded(1).train([4])
    with pytest.raises(Damaged, match=path.name):
        table.load(tmp_path)
    assert table.contents() == Sharded(1).train([4]).contents()


def test_a_save_that_fails_leaves_the_earlier_one(tmp_path):
    table = trained(2)
    table.save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(OSError, match="full"), saving(table.train([1]), tmp_path, NAMES):
        raise OSError("full")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_ranks_may_save_to_one_folder_at_once(tmp_path):
    (left_by_a_kill := tmp_path / f"{1:016x}-0-of-1.0.rows").touch()
    (notes := tmp_path / "notes.txt").touch()
    with saving(trained(1), tmp_path, NAMES) as manifest:
        trained(1).save(tmp_path)
        (tmp_path / MANIFEST).write_bytes(manifest)
    assert Sharded(1).load(tmp_path).contents() == trained(1).contents()
    assert notes.exists() and not left_by_a_kill.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields["saves"][0].update(id="../../etc/passwd"), "does not describe a table"),
        (lambda fields: fields["saves"][0]["parts"].pop(), "not all of a table's shards"),
        (lambda fields: fields["saves"][0]["parts"][0]["files"].clear(), "does not describe a table"),
        (lambda fields: fields["columns"][0].update(width=-1), "does not describe a table"),
        (lambda fields: fields["columns"][0].update(seed="x"), "does not describe a table"),
        (lambda fields: fields["columns"][1].update(name=[]), "the names of its columns"),
        (lambda fields: fields["columns"][1].update(name="w"), "two columns have one name"),
        (lambda fields: fields.update(version=2), "needs a later headrace"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(change, message, tmp_path):
    trained(2).save(tmp_path)
    fields = json.loads((tmp_path / MANIFEST).read_text())
    change(fields)
    del fields["crc32"]
    (tmp_path / MANIFEST).write_bytes(manifest_bytes("headrace table", 1, fields))
    with pytest.raises(ProgramError, match=message):
        Sharded(1).load(tmp_path)


def sample_table(folder=None):
    table = Sharded(3, Policy(2, 3)).train(range(-6, 6)).train(range(-3, 9))
    if folder:
        table.save(folder)
    return table.train([0, 7, 2**63 - 1]).train([-(2**63), 0]).train([-(2**63), 1]).train([8, 20])


def test_version_1_opens():
    """It was made by `sample_table(SAMPLE).save(SAMPLE, only_changes=True)`."""
    loaded = Sharded(2).load(SAMPLE)
    assert loaded.contents() == sample_table().contents()
    assert [sorted(ids_of(piece).tolist()) for shard in loaded.shards for piece in shard.rows.pieces()] == [
        [0, 1],
        [-9223372036854775808, 8],
    ]


@pytest.mark.slow
def test_on_s3(s3):
    folder, table = as_path(s3) / "w", trained(3)
    for keys in ([1], [2, 7777]):
        with (
            saving(table.train(keys), folder, NAMES, only_changes=True) as data,
            atomic_write(folder / MANIFEST) as file,
        ):
            file.write(data)
    assert len(Manifest.read(folder).saves) == 2
    assert Sharded(2).load(folder).contents() == table.contents()
