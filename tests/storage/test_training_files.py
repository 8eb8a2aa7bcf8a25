import gzip
import io
import multiprocessing
import time
from pathlib import Path

import numpy as np
import pytest
from distributed.jobs import Jobs, headrace
from distributed.launched import reports_by_name
from storage.stores import fill

from headrace import fluid, urls
from headrace.errors import ProgramError
from headrace.fluid.dataset import find_files, own_files
from headrace.fluid.dataset.sources import piped


def lines(numbers):
    return "".join(f"1 {number}\n" for number in numbers).encode()


def dataset_of(files, kind="QueueDataset", command="cat"):
    dataset = fluid.DatasetFactory().create_dataset(kind)
    dataset.set_use_var([fluid.data("id", [None, 1], "int64")])
    dataset.set_filelist(files)
    dataset.set_pipe_command(command)
    dataset.set_batch_size(1 << 16)
    return dataset


def read(dataset):
    if isinstance(dataset, fluid.InMemoryDataset):
        dataset.load_into_memory()
    return [number for feed in dataset._feeds() for number in np.ravel(feed["id"]).tolist()]


@pytest.mark.parametrize("kind", ["QueueDataset", "InMemoryDataset"])
def test_datasets_read_urls(url, kind):
    many = range(3, 300_000)
    fill(url, {"a é": b"\xef\xbb\xbf1 1\r\n1 2", "b.gz": gzip.compress(lines(many), 1), "c": lines(many)})
    assert read(dataset_of([f"{url}/a é", f"{url}/b.gz"], kind)) == [1, 2, *many]
    assert read(dataset_of([f"{url}/c", f"{url}/b.gz"], kind, "head -n 2")) == [3, 4, 3, 4]
    assert read(dataset_of([f"{url}/c"], kind, "tail -n 1")) == [many[-1]]
    with pytest.raises(ProgramError, match=f"{url}/absent: the dataset lists"):
        read(dataset_of([f"{url}/c", f"{url}/absent"], kind))


@pytest.mark.parametrize("command", ["cat", "cat -", "cat; exit 3"])
def test_a_download_that_breaks_off_is_not_the_end_of_the_file(monkeypatch, command):
    fill("memory://broken", {"a": lines(range(400_000))})
    readinto = urls._Download.readinto

    def fail_later(self, buffer):
        if self.tell() > 1 << 20:
            raise BrokenPipeError(32, "the store hung up")
        return readinto(self, buffer)

    monkeypatch.setattr(urls._Download, "readinto", fail_later)
    with pytest.raises(ProgramError, match="broken/a: the dataset cannot read this: the store hung up"):
        read(dataset_of(["memory://broken/a"], command=command))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_is_forked_during_a_download_does_not_hold_it_open():
    context = multiprocessing.get_context("fork")
    child = context.Process(target=time.sleep, args=[60])
    with piped(io.BytesIO(bytes(1 << 20))) as pipe:
        child.start()
        try:
            assert len(pipe.read()) == 1 << 20 and child.is_alive()
        finally:
            child.kill()
            child.join()


def test_hadoops_paths_lie_in_the_named_file_system(url):
    fill(url, {"day/a": lines([1]), "day/b.gz": gzip.compress(lines([2]))})
    fill(".", {"local": lines([3])})
    dataset = dataset_of(["hdfs:/day/a", "afs:/day/b.gz", "local"])
    dataset.set_hdfs_config(url, "me,secret")
    assert read(dataset) == [1, 2, 3]


def test_a_download_command_is_given_each_remote_name_as_text():
    fill(".", {"fetch.sh": 'cat "store/${1#afs:/}"', "local": lines([3])})
    fill("store", {"a $(b) 'c": lines([1]), "d.gz": gzip.compress(lines([2]))})
    dataset = dataset_of(["afs:/a $(b) 'c", "afs:/d.gz", "local"])
    dataset.set_download_cmd("sh fetch.sh")
    assert read(dataset) == [1, 2, 3]
    dataset.set_filelist(["afs:/absent"])
    with pytest.raises(ProgramError, match="failed with status 1"):
        read(dataset)


def test_files_are_found(folder):
    names = ["d1/part-0", "d1/part-1.gz", "d1/sub/part-2", "d2/part-0"]
    fill(folder, dict.fromkeys([*names, "d1/_SUCCESS", "d1/.part-0.crc", "d2/_temporary/part-9"], b"x"))
    for patterns, found in {
        ("",): names,
        ("d?",): names,
        ("d2/", "d1/*", "d2/part-0"): names,
        ("d[12]/part-0",): [names[0], names[3]],
        ("**/part-2", "*/*.gz"): names[1:3],
        ("*/_SUCCESS",): ["d1/_SUCCESS"],
    }.items():
        assert find_files(*(f"{folder}/{each}" for each in patterns)) == [f"{folder}/{name}" for name in found]
    for pattern in ("d3", "d3/*", "d1/*.txt"):
        with pytest.raises(ProgramError, match="there is no file at"):
            find_files(f"{folder}/{pattern}")


def test_trainers_share_the_files(monkeypatch):
    fill(".", dict.fromkeys("abcde", b""))
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "3")
    for own, share in enumerate(["ab", "cd", "e"]):
        monkeypatch.setenv("PADDLE_TRAINER_ID", str(own))
        assert own_files("*") == own_files(Path()) == list(share)
    with pytest.raises(ProgramError, match="3 trainers cannot share 2 files"):
        own_files("[ab]")


JOB = """
import json, sys
import numpy as np
from headrace import fluid
from headrace.fluid.incubate.fleet import collective
from headrace.fluid.incubate.fleet.base.role_maker import PaddleCloudRoleMaker
from headrace.fluid.incubate.fleet.parameter_server import distribute_transpiler

url, is_ring = sys.argv[1], sys.argv[2] == "ring"
fleet = collective.fleet if is_ring else distribute_transpiler.fleet
fleet.init(PaddleCloudRoleMaker(is_collective=is_ring))
x = fluid.data("x", [None, 1])
loss = fluid.layers.mean(fluid.layers.fc(x, 1, param_attr="w", bias_attr=False))
fleet.distributed_optimizer(fluid.optimizer.SGD(1.0)).minimize(loss)
executor, files = fluid.Executor(), fluid.dataset.own_files(f"{url}/data")
if fleet.is_server():
    fleet.init_server(f"{url}/start")
    fleet.run_server()
    sys.exit()
executor.run(fleet.startup_program)
if is_ring:
    fluid.io.load_params(executor, f"{url}/start")
dataset = fluid.QueueDataset()
dataset.set_use_var([x])
dataset.set_batch_size(1)
dataset.set_filelist(files)
executor.train_from_dataset(fluid.default_main_program(), dataset)
if fleet.is_first_worker():
    fleet.save_persistables(executor, f"{url}/end")
fleet.stop_worker()
print("REPORT", json.dumps([name.rpartition("/")[2] for name in files]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "options"), [("ring", "--nproc 2"), ("servers", "--servers 1 --trainers 2")])
def test_a_job_reads_and_saves_in_s3(s3, kind, options):
    fill(s3, {f"data/part-{number}": lines([10**number]) for number in range(4)} | {"data/_SUCCESS": b"done"})
    fluid.layers.create_parameter([1, 1], "float32", "w", default_initializer=fluid.initializer.Constant(1000))
    (executor := fluid.Executor()).run(fluid.default_startup_program())
    fluid.io.save_params(executor, f"{s3}/start")
    fill(".", {"job.py": JOB})
    process = Jobs(Path.cwd()).start(headrace("launch", *options.split(), "job.py", s3, kind))
    try:
        reports = reports_by_name(process)
    finally:
        process.end()
    assert [reports[name] for name in sorted(reports)] == [[["part-0", "part-1"]], [["part-2", "part-3"]]]
    assert fluid.load_program_state(f"{s3}/end")["w"].item() == 1000 - 1111 / 2
