"""ParallelExecutor and Trainer in a job, and the layers for collectives."""

import pytest
from distributed.jobs import SCRIPTS, headrace

pytestmark = pytest.mark.slow


def doing(*words):
    return headrace("run", SCRIPTS / "old_ways.py", *words)


@pytest.mark.parametrize(("scale", "weight"), [("CoeffNumDevice", -1.5), ("One", -3)])
def test_num_trainers_makes_a_ring(jobs, scale, weight):
    assert [rank.reports() for rank in jobs.ring(doing("parallel_executor", scale), 2)] == [[weight]] * 2


def test_a_trainer_object_joins_a_ring(jobs):
    assert [rank.reports() for rank in jobs.ring(doing("trainer"), 2, PADDLE_TRAINING_ROLE="TRAINER")] == [[-1.5]] * 2


def test_a_trainer_object_uses_servers(jobs):
    [server], trainers = jobs.with_servers(doing("trainer"), 1, 2, PADDLE_TRAINING_ROLE="TRAINER")
    assert [each.reports() for each in (server, *trainers)] == [[-1.5]] * 3


def test_the_layers_for_collectives(jobs):
    first, second = (rank.reports()[0] for rank in jobs.ring(doing("collectives"), 2))
    assert first == [[1, 10, 2, 20], [4, 40], [2, 20], [3], [2, 200], [2, 20]]
    assert second == [[1, 10, 2, 20], [8, 80], [2, 20], [30], [2, 200], [2, 20]]
