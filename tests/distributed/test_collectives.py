"""The ring itself, among processes that were started by hand."""

import signal

import pytest
from distributed.jobs import SCRIPTS, free_endpoints, headrace, ring_variables


def doing(*words):
    return headrace("run", SCRIPTS / "collectives.py", *words)


def test_each_kind_of_collective(jobs):
    for rank in jobs.ring(doing("each_kind"), 3):
        assert rank.reports() == [
            {"SUM": [6, -3], "PROD": [6, 0], "MAX": [3, 0], "MIN": [1, -2]},
            [2, -1],
            [[], [[1, 1]], [[2, 2], [2, 2]]],
        ]


def test_a_sum_goes_on_in_the_background(jobs):
    assert [rank.reports() for rank in jobs.ring(doing("in_the_background"), 2)] == [[2], [2]]


def test_a_rank_that_has_finished_adds_nothing(jobs):
    turns = [[[6, -3], [1, -2], [2, 2, 2]], [[5, -3], [2, -2], [0, 2, 2]], [[3, -2], [3, -2], [0, 0, 2]]]
    assert [rank.reports() for rank in jobs.ring(doing("unequal"), 3)] == [turns[:1], turns[:2], turns]


@pytest.mark.slow
def test_a_rank_that_has_finished_cannot_broadcast(jobs):
    first, second = (rank.failure() for rank in jobs.ring(doing("from_a_finished_rank"), 2))
    assert "rank 0 has ended, but another waits for a broadcast" in first
    assert "rank 0 failed" in second


@pytest.mark.slow
def test_a_caught_error_ends_the_job_only_if_gradients_had_left(jobs):
    first, second = (rank.reports() for rank in jobs.ring(doing("caught_errors"), 2))
    for found, text in zip(second, ["index 9", "stepped", "index 9", "halfway through a step"], strict=True):
        assert text in found
    assert "rank 1 failed" in first[-1]


def test_ranks_that_are_out_of_step_are_told_so(jobs):
    first, second = (rank.failure() for rank in jobs.ring(doing("out_of_step"), 2))
    assert "out of step" in first + second


@pytest.mark.slow
def test_a_slow_rank_is_not_taken_for_a_silent_one(jobs):
    ranks = jobs.ring(doing("slow"), 2, HEADRACE_TIMEOUT="3")
    assert [rank.reports() for rank in ranks] == [[[3, -1]]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL], ids=["silent", "dead"])
def test_a_rank_that_stops_is_named(jobs, number):
    first, second, third = ranks = jobs.ring(doing("forever"), 3, HEADRACE_TIMEOUT="4")
    for rank in ranks:
        rank.wait_for("running")
    second.signal(number)
    assert "rank 1 gave no sign of life for 4 s" in first.failure() + third.failure()


@pytest.mark.parametrize(
    ("fate", "text"),
    [("raise", "rank 1 failed"), ("exit", "rank 1 failed"), ("sleep", "rank 1 kept the others waiting for 3 s")],
)
def test_a_rank_that_fails_or_never_comes_is_named(jobs, fate, text):
    first, _ = jobs.ring(doing("forever", fate), 2, HEADRACE_TIMEOUT="8", HEADRACE_PATIENCE="3")
    assert text in first.failure()


@pytest.mark.parametrize(("started", "missing"), [(0, "rank 1"), (1, "rank 0 at 127.0.0.1")])
def test_a_rank_that_never_starts_is_named(jobs, started, missing):
    variables = ring_variables(free_endpoints(2))[started] | {"HEADRACE_TIMEOUT": "1"}
    output = jobs.start(doing("each_kind"), variables).failure()
    assert missing in output
    assert "gave no sign of life for 1 s" in output
