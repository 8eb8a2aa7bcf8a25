"""The folder of checkpoints: what is kept, and what happens when files are damaged or cannot be written."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fuzz.folders import files_in, resealed, write_files
from recovery.runs import checkpoint, flip_bit, new_process, numbers, run, table_rows, values

from headrace import fluid
from headrace.checkpoints import schedule
from headrace.checkpoints.team import Team
from headrace.distributed.intervals import Interval
from headrace.errors import ProgramError
from headrace.files import as_path, atomic_write, files_below
from headrace.fluid.tables import GrowingTable
from headrace.sealed import manifest_bytes

SAMPLE = Path(__file__).parent / "sample"
FILES = ["manifest.json", "process-0.json", "process-0.bin", "shared.json"]


def counter(shape=(2,), name="count"):
    fluid.layers.create_global_var(shape, 0, "float32", persistable=True, name=name)
    fluid.Executor().run(fluid.default_startup_program())
    return fluid.global_scope().find_var(name).get_tensor()


def save(counts, folder="saved", restores=False, **options):
    with new_process():
        tensor, checkpoints = counter(), fluid.Checkpoints(folder, **options)
        if restores:
            checkpoints.restore()
        for count in counts:
            tensor.set(np.float32([count, -count]), fluid.CPUPlace())
            checkpoints.save(count=count)


def restored(folder="saved"):
    with new_process():
        tensor = counter()
        count = (fluid.Checkpoints(folder).restore() or {"count": 0})["count"]
        assert np.array(tensor).tolist() == [count, -count]
        return count


def test_the_newest_few_are_kept():
    assert restored("sa ved é") == 0
    save(range(1, 6), "sa ved é", keep=2)
    assert numbers("sa ved é") == [4, 5] and restored("sa ved é") == 5


def test_every_type_and_offsets_come_back():
    counter()
    scope = fluid.global_scope()
    for dtype in ("bool", "int8", "int64", "float16", "float64"):
        scope.var(dtype).get_tensor().set(np.arange(3).astype(dtype), fluid.CPUPlace())
    scope.var("empty").get_tensor().set(np.zeros((0, 2), "float32"), fluid.CPUPlace())
    scope.find_var("int64").get_tensor().set_lod([[0, 1, 2], [0, 1, 3]])
    fluid.Checkpoints("saved").save()
    expected = values()
    with new_process():
        counter()
        fluid.Checkpoints("saved").restore()
        assert values() == expected


def test_the_sample_of_version_1_is_restored():
    shutil.copytree(SAMPLE, "saved")
    tensor, checkpoints = counter(), fluid.Checkpoints("saved")
    assert list(checkpoints.resume(["a", "b", "c"], epochs=2)) == [(1, "b"), (1, "c")]
    assert np.array(tensor).tolist() == [1.5, -2] and checkpoints.extra == {"best": 0.25}
    assert np.random.randint(1000) == np.random.RandomState(7).randint(1000)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("harm", [flip_bit, lambda path: path.write_bytes(path.read_bytes()[:-3]), Path.unlink])
def test_a_damaged_one_is_named_and_the_one_before_is_used(file, harm, capsys):
    save([1, 2])
    harm(path := checkpoint(2) / file)
    assert restored() == 1
    is_unfinished = not path.exists() and file == "manifest.json"
    fault, _ = capsys.readouterr().err.splitlines()
    assert (f"{path.parent} has no manifest.json" if is_unfinished else f"{path} is damaged") in fault


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("manifest.json", {"loaded": {"count": []}}, "it['loaded']['count'] cannot be []"),
        ("manifest.json", {"present": [3]}, "is damaged: the manifest does not list it"),
        ("process-0.json", {"arrays": [[7, "float32", [2]]]}, "it['arrays'][0][0] cannot be 7"),
        ("process-0.json", {"arrays": [["count", "S4", [2]]]}, "count cannot be S4[2]"),
        ("process-0.json", {"arrays": []}, "its arrays have 0 bytes, and not 8"),
        ("process-0.json", {"borrowed": ["other"]}, "no process has saved other"),
        ("process-0.json", {"notes": {"has_begun_on_ring": False, "tables": 3}}, "tables cannot be 3"),
        ("process-0.json", {"notes": {"steps": "2"}}, "its notes cannot be used: steps cannot be '2'"),
        ("process-0.json", {"notes": {"progress": {}}}, "its notes cannot be used: progress has no beginnings"),
    ],
)
def test_one_that_makes_no_sense_is_damaged_whatever_its_checksums(file, change, message, capsys):
    save([1, 2])
    files = files_in(checkpoint(2))
    files[file] = json.dumps(json.loads(files[file]) | change).encode()
    write_files(checkpoint(2), resealed(files))
    assert restored() == 1 and message in capsys.readouterr().err


def test_a_damaged_table_changes_nothing_and_the_one_before_is_used(capsys):
    def script():
        fluid.optimizer.Momentum(1, 0.5).minimize(fluid.layers.reduce_sum(table_rows()))
        (executor := fluid.Executor()).run(fluid.default_startup_program())
        for _ in (checkpoints := fluid.Checkpoints("saved")).resume(range(3)):
            executor.run()
            checkpoints.save()
        return GrowingTable("table").rows([-7, 5]).tolist()

    expected = [[-3.25, -3.25], [1, 1]]
    assert run(script)[1:] == (3, expected)
    flip_bit(path := next(checkpoint(3).glob("tables/table/*.rows")))
    assert run(script)[1:] == (1, expected) and f"{path} is damaged" in capsys.readouterr().err


def test_a_damaged_one_pushes_no_good_one_out(capsys):
    save([1, 2, 3])
    flip_bit(checkpoint(3) / "process-0.bin")
    save([4], restores=True)
    assert numbers() == [1, 2, 3, 4] and "its checksum is wrong" in capsys.readouterr().err
    (checkpoint(2) / "process-0.bin").unlink()
    save([5], restores=True)
    assert numbers() == [1, 2, 3, 4, 5]
    save([6], restores=True)
    assert numbers() == [4, 5, 6]


def test_it_is_an_error_if_none_is_whole():
    save([1, 2])
    for number in (1, 2):
        flip_bit(checkpoint(number) / "process-0.bin")
    tensor = counter()
    with pytest.raises(ProgramError, match=r"no checkpoint here is whole:\n.*02/process-0.bin .*\n.*01/process-0.bin"):
        fluid.Checkpoints("saved").restore()
    assert not np.array(tensor).any()


def test_several_with_no_manifest_are_not_taken_for_a_killed_save():
    save([1, 2])
    for number in (1, 2):
        (checkpoint(number) / "manifest.json").unlink()
    with pytest.raises(ProgramError, match=r"no checkpoint here is whole:\n.*02 has no manifest.json\n.*01 has no"):
        restored()
    for path in checkpoint(1).iterdir():
        path.rename(path.with_suffix(f"{path.suffix}.mine"))
    assert restored() == 0


def test_other_programs_parameters_must_fit_and_their_outputs_need_not():
    def script(batch, width):
        counter()
        with fluid.program_guard(testing := fluid.Program(), startup := fluid.Program()):
            fluid.layers.fc(fluid.data("x", [None, 3]), width).persistable = True
        (executor := fluid.Executor()).run(startup)
        executor.run(testing, {"x": np.ones((batch, 3), "float32")})
        checkpoints = fluid.Checkpoints("saved")
        found = checkpoints.restore()
        checkpoints.save()
        return found

    assert [run(lambda batch=batch: script(batch, 2))[2] for batch in (3, 5)] == [None, {}]
    with pytest.raises(ProgramError, match=r"fc_0.b_0 is float32\[2\] there and float32\[4\] here"):
        run(lambda: script(5, 4))


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"shape": [3]}, r"count is float32\[2\] there and float32\[3\] here"), ({"name": "w"}, "w is absent there")],
)
def test_another_models_is_refused(options, reason):
    save([1])
    tensor = counter(**options)
    with pytest.raises(ProgramError, match=f"000001: is from another model: .*{reason}"):
        fluid.Checkpoints("saved").restore()
    assert not np.array(tensor).any()


def test_one_of_a_later_version_is_neither_passed_over_nor_removed():
    save([1])
    (checkpoint(1) / "manifest.json").write_bytes(manifest_bytes("headrace checkpoint", 2, {}))
    with pytest.raises(ProgramError, match="needs a later headrace"):
        restored()
    save([2, 3], keep=1)
    assert numbers() == [1, 3]


def test_unfinished_ones_are_swept_and_nothing_else_is():
    save([1], "elsewhere")
    save([1, 2, 3])
    shutil.rmtree(checkpoint(1))
    checkpoint(1).symlink_to(checkpoint(1, "elsewhere"))
    (checkpoint(3) / "manifest.json").rename(checkpoint(3) / ".0123456789abcdef.tmp")
    others = [checkpoint(2) / "notes.txt", Path("saved/checkpoint-000001"), checkpoint(9)]
    for path in others:
        path.write_text("mine")
    assert restored() == 2
    save([4], keep=1)
    assert numbers() == [1, 2, 9, 10] and list(checkpoint(2).iterdir()) == others[:1]
    assert all(path.read_text() == "mine" for path in others) and restored("elsewhere") == 1


def test_extra_values_that_json_cannot_hold_are_refused():
    counter()
    with pytest.raises(TypeError, match="not a set"):
        fluid.Checkpoints("saved").save(seen={1})
    assert numbers() == []


@pytest.mark.slow
def test_a_full_disk_loses_no_checkpoint():
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "sh", "-c", mount]).returncode:
        pytest.skip("needs the right to mount")
    script = [sys.executable, Path(__file__).parent / "scripts" / "full_disk.py"]
    command = ["unshare", "-m", "sh", "-c", f'{mount} && exec "$@"', "sh", *script]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert ended.returncode == 0, ended.stderr
    report = json.loads(ended.stdout)
    assert "No space left on device" in report.pop("error")
    assert ended.stderr.count("No space left on device. Training goes on") == 2
    assert report == {"while full": [1, 2], "restored": [2, -2.0], "afterwards": [2, 3]}


@pytest.mark.slow
def test_checkpoints_may_be_on_s3(s3, capsys):
    def folders():
        """Some stores go on listing those that are empty."""
        return sorted({path.parent for path in files_below(as_path(s3))})

    save([1, 2, 3], s3, keep=2)
    second, third = folders()
    assert [second.name[-6:], third.name[-6:]] == ["000002", "000003"] and restored(s3) == 3
    with atomic_write(third / "process-0.bin") as file:
        file.write(bytes(8))
    assert restored(s3) == 2 and f"{third}/process-0.bin is damaged" in capsys.readouterr().err
    (third / "manifest.json").unlink()
    save([4], s3, restores=True)
    assert [each.name[-6:] for each in folders()] == ["000002", "000004"]
    with pytest.raises(ProgramError, match="cannot keep checkpoints in s3://no-such-bucket"):
        restored("s3://no-such-bucket/saved")


class Pair(Team):
    """Its other process agrees with all that it says."""

    is_in_step, meetings = True, 0

    def gather(self, gift):
        self.meetings += 1
        return [gift, gift]


def test_a_time_is_agreed_in_few_meetings(monkeypatch):
    step = 0
    monkeypatch.setattr(schedule, "monotonic", lambda: step / 100)
    timetable = schedule.Schedule(Interval(seconds=600), team := Pair())
    while step := step + 1:
        if timetable.is_due_after(1):
            break
    assert step == 60_000 and team.meetings < 30
