"""Fluid programs on a ring."""

import numpy as np
import pytest
from distributed import models
from distributed.training import alone, assert_as_alone, assert_saved, losses_of, training, unequal_batches

from headrace import fluid

GRAD_ALLREDUCE = {"mode": "collective", "collective_mode": "grad_allreduce"}


@pytest.mark.parametrize(
    ("size", "model", "optimizer", "options"),
    [
        (2, "text", "clipped", {}),
        pytest.param(4, "text", "clipped", {"config": GRAD_ALLREDUCE}, marks=pytest.mark.slow),
        (2, "recurrent", "adagrad", {}),
        (2, "images", "scheduled", {"strategy": {"sync_batch_norm": True}}),
        pytest.param(4, "images", "scheduled", {"strategy": {"sync_batch_norm": True}}, marks=pytest.mark.slow),
        (2, "dense", "sgd", {"config": {"mode": "collective", "collective_mode": "local_sgd"}}),
    ],
)
def test_a_ring_trains_as_one_process_does(jobs, size, model, optimizer, options):
    assert_as_alone(jobs, jobs.ring(training(model, optimizer, **options), size), model, optimizer)
    first, last = (fluid.load_program_state(str(jobs.folder / f"saved{rank}")) for rank in (0, size - 1))
    assert all(np.array_equal(first[name], last[name]) for name in first)


@pytest.mark.slow
def test_batch_norm_is_each_ranks_own_unless_it_is_synchronised(jobs):
    losses = np.mean(losses_of(jobs.ring(training("images", "scheduled"), 2)), axis=0)
    assert np.abs(losses - alone("images", "scheduled")[0]).max() > 1e-3


@pytest.mark.slow
def test_each_rank_may_have_several_places(jobs):
    assert_as_alone(jobs, jobs.ring(training("text", "adagrad", strategy={}), 2, CPU_NUM="2"), "text", "adagrad")


@pytest.mark.slow
def test_the_interpreter_agrees(jobs):
    ranks = jobs.ring(training("images", "scheduled", strategy={"sync_batch_norm": True}), 2, HEADRACE_INTERPRET="1")
    assert_as_alone(jobs, ranks, "images", "scheduled")


def test_the_others_go_on_when_a_rank_runs_out_of_data(jobs):
    losses_of(jobs.ring(training("text", "clipped", steps="2,5"), 2))
    assert_saved(jobs.folder / "saved1", models.alone("text", "clipped", unequal_batches([2, 5]))[1])


@pytest.mark.slow
def test_a_compiled_program_trains_when_rank_0_has_no_data(jobs):
    losses_of(jobs.ring(training("dense", "sgd", steps="0,3", strategy={}), 2))
    assert_saved(jobs.folder / "saved1", models.alone("dense", "sgd", unequal_batches([0, 3]))[1])


@pytest.mark.slow
def test_a_checkpoint_that_rank_0_loads_reaches_all(jobs):
    losses_of(jobs.ring(training("text", "clipped", steps=3), 2))
    (jobs.folder / "saved0").rename(jobs.folder / "half")
    losses_of(jobs.ring(training("text", "clipped", steps=3, first_step=3, load="half", strategy={}), 2))
    assert_saved(jobs.folder / "saved1", alone("text", "clipped")[1])


def test_bad_data_is_reported_where_it_is_and_ends_the_job(jobs):
    command = training("images", "scheduled", strategy={"sync_batch_norm": True}, steps="9,2", fate="bad data")
    first, second = jobs.ring(command, 2)
    assert "label 7" in second.failure()
    assert "rank 1 failed" in first.failure()
