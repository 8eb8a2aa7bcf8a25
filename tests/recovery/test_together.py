"""The checkpoints of several processes: on a ring, on servers, and of Caffe's solvers."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from distributed import caffe_jobs
from distributed.jobs import headrace
from recovery.runs import STEADY_NET, checkpoint, flip_bit, numbers

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parent / "scripts" / "together.py"
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "recovery.py"
TOPOLOGIES = pytest.mark.parametrize("servers", [0, 1], ids=["ring", "servers"])
ASKING = {"HEADRACE_CHECKPOINT_DIR": "saved", "HEADRACE_CHECKPOINT_EVERY": "3"}


@pytest.fixture
def train(jobs):
    """Gives each trainer's steps and bits, and what the first has printed."""

    def trained(servers, trainers=2, variables=None, **options):
        command = headrace("run", SCRIPT, json.dumps(options))
        processes = caffe_jobs.start(jobs, command, servers, trainers, **variables or {})
        reports = [each.reports() for each in processes]
        return [report for [report] in reports[:trainers]], processes[0].output

    return trained


def forget_after(number):
    """As if the job had been killed then."""
    for later in (each for each in numbers() if each > number):
        shutil.rmtree(checkpoint(later))


@pytest.mark.parametrize(("shape", "kills"), [("ring", 2), ("servers", 4)])
def test_a_job_that_is_killed_ends_with_the_same_bits(jobs, shape, kills):
    process = jobs.start([sys.executable, BENCHMARK, shape, f"--kills={kills}"])
    assert process.popen.wait(600) == 0, process.output
    assert re.fullmatch(rf"{shape}: {kills} kills .* the same bits in \d\d+ variables\n", process.output)


def test_ranks_agree_on_what_is_whole_for_all_and_keep_their_own_statistics(train):
    expected, _ = train(0, folder="saved")
    own = json.loads((checkpoint(1) / "process-1.json").read_text())["arrays"]
    assert {"batch_norm_0.w_1", "batch_norm_0.w_2"} == {name for name, *_ in own} - {"@RANDOM_STATE@"}
    forget_after(2)
    flip_bit(damaged := checkpoint(2) / "process-1.bin")
    found, log = train(0, folder="saved")
    assert found == expected and f"{damaged} is damaged" in log and "from after step 2" in log


def test_a_rank_may_skip_batches_and_finish_first(train):
    options = {"folder": "saved", "batches": [6, 4], "skips": 0.5}
    [expected, (steps, _)], _ = train(0, **options)
    assert 0 < steps < 8 and not (checkpoint(5) / "process-1.json").exists()
    forget_after(5)
    assert train(0, **options)[0][0] == expected


def test_a_trainer_that_closes_its_executor_amid_an_error_has_finished_only_if_it_ends_well(jobs, train):
    command = headrace("run", SCRIPT, json.dumps({"folder": "saved", "raises": [1, 3]}))
    [server], trainers = jobs.with_servers(command, 1, 2)
    assert all("trainer 1 failed" in each.failure() for each in (server, trainers[0])) and numbers() == [1]
    found, _ = train(1, folder="saved", raises=[1, 6], forgives=True)
    assert [steps for steps, _ in found] == [8, 6]


def test_trainers_may_reach_barriers_after_unequally_many_steps(train):
    options = {"batches": [5, 2], "has_barriers": True, "epochs": 3}
    expected, _ = train(1, **options)
    assert train(1, folder="saved", every="0.001s", **options)[0] == expected
    forget_after(numbers()[len(numbers()) // 2])
    found, log = train(1, folder="saved", every=3, **options)
    assert found == expected and "restored" in log


def test_what_asynchronous_trainers_saved_is_restored_on_fewer_servers_and_on_a_larger_ring(train):
    options = {"folder": "saved", "mode": {"sync_mode": False}, "every": 3}
    saved, _ = train(2, saves=True, batches=[5, 3], **options)
    assert train(1, only_restores=True, **options)[0] == saved
    found, log = train(0, 3, only_restores=True, **options)
    assert found == saved[:1] * 3 and "The job had 2 and has 3, so each rank takes the first one's state" in log


def test_trainers_in_geo_sgd_get_the_servers_parameters_and_their_own_optimizers(train):
    options = {"folder": "saved", "mode": {"geo_sgd_mode": True, "geo_sgd_need_push_nums": 3}}
    [first, (steps, second)], _ = train(1, saves=True, **options)
    parameters = {name: first[1][name] for name in second if name.endswith((".w_0", ".b_0"))}
    assert train(1, only_restores=True, **options)[0] == [first, [steps, second | parameters]]


def test_a_failure_of_one_trainer_to_save_stops_nobody(train):
    found, log = train(1, folder="saved", cannot_write=1, saves=True)
    assert [steps for steps, _ in found] == [8, 8] and numbers() == []
    assert log.count("in trainer 1: [Errno 27] File too large. Training goes on") == 3
    assert "caught: cannot save a checkpoint in" in log


@TOPOLOGIES
def test_an_unchanged_script_gets_its_state_back(train, servers):
    expected, _ = train(servers, variables=ASKING, unchanged=8)
    found, log = train(servers, variables=ASKING, unchanged=2)
    assert found == expected and "from after step 6. The script's data starts again" in log
    if servers:
        found, log = train(servers, variables=ASKING, unchanged=1, loads="after-8")
        assert "is not restored: the script has loaded another" in log and found != expected


@TOPOLOGIES
def test_caffes_solvers_go_on_together(jobs, servers):
    command = caffe_jobs.train(caffe_jobs.write_solver("small", 2, "Adam", "random_seed: 3 max_iter: 8", STEADY_NET))

    def solve():
        log = caffe_jobs.finish(caffe_jobs.start(jobs, command, servers, 2, **ASKING))
        return log, [Path(f"small_iter_8.{kind}").read_bytes() for kind in ("caffemodel", "solverstate")]

    _, expected = solve()
    log, found = solve()
    assert found == expected and "from after step 6" in log and "Iteration 4" not in log
