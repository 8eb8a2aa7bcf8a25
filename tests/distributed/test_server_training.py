"""Fluid programs on parameter servers."""

import signal

import pytest
from distributed import models
from distributed.jobs import free_endpoints, server_variables
from distributed.training import alone, assert_as_alone, assert_saved, losses_of, training, unequal_batches

ASYNC = {"sync_mode": False}


def assert_ended_well(servers):
    assert [server.reports() for server in servers] == [[]] * len(servers)


@pytest.mark.parametrize(
    ("servers", "trainers", "model", "optimizer", "options"),
    [
        (2, 2, "text", "clipped", {}),
        pytest.param(3, 4, "text", "adagrad", {}, marks=pytest.mark.slow),
        pytest.param(
            1, 2, "text", "scheduled", {"config": {"sync_mode": False, "half_async": True}}, marks=pytest.mark.slow
        ),
        (2, 2, "recurrent", "adagrad", {}),
        pytest.param(2, 2, "dense", "lars", {}, marks=pytest.mark.slow),
        pytest.param(5, 1, "dense", "sgd", {"config": {"slice_var_up": False}}, marks=pytest.mark.slow),
    ],
)
def test_synchronous_training_is_that_of_one_process(jobs, servers, trainers, model, optimizer, options):
    servers, trainers = jobs.with_servers(training(model, optimizer, **options), servers, trainers)
    assert_as_alone(jobs, trainers, model, optimizer)
    assert_ended_well(servers)


@pytest.mark.slow
def test_each_trainer_may_have_several_places(jobs):
    _, trainers = jobs.with_servers(training("text", "adagrad", strategy={}), 1, 2, CPU_NUM="2")
    assert_as_alone(jobs, trainers, "text", "adagrad")


def test_a_lone_trainer_in_geo_sgd_loses_nothing(jobs):
    config = {"geo_sgd_mode": True, "geo_sgd_need_push_nums": 2}
    _, trainers = jobs.with_servers(training("text", "clipped", config=config), 2, 1)
    assert_as_alone(jobs, trainers, "text", "clipped")


def test_trainers_may_start_first_and_have_unequal_numbers_of_batches(jobs):
    command = training("text", "adagrad", steps="5,2")
    for_servers, for_trainers = server_variables(free_endpoints(2), 2)
    trainers = [jobs.start(command, each) for each in for_trainers]
    for trainer in trainers:
        trainer.wait_for("starting")
    assert_ended_well([jobs.start(command, each) for each in for_servers])
    assert list(map(len, losses_of(trainers))) == [5, 2]
    assert_saved(jobs.folder / "saved0", models.alone("text", "adagrad", unequal_batches([5, 2]))[1])


@pytest.mark.slow
def test_what_two_servers_saved_resumes_on_three(jobs):
    losses_of(jobs.with_servers(training("text", "clipped", steps=3), 2, 2)[1])
    (jobs.folder / "saved0").rename(jobs.folder / "half")
    losses_of(jobs.with_servers(training("text", "clipped", steps=3, first_step=3, load="half"), 3, 1)[1])
    assert_saved(jobs.folder / "saved0", alone("text", "clipped")[1])


def running(jobs, config=None, **variables):
    servers, trainers = jobs.with_servers(training("dense", "sgd", steps=10**6, config=config or {}), 2, 2, **variables)
    for trainer in trainers:
        trainer.wait_for("running")
    return servers, trainers


@pytest.mark.slow
@pytest.mark.parametrize(("number", "config"), [(signal.SIGKILL, {}), (signal.SIGSTOP, {}), (signal.SIGKILL, ASYNC)])
def test_a_dead_or_silent_trainer_is_named_by_all(jobs, number, config):
    servers, (first, second) = running(jobs, config, HEADRACE_TIMEOUT="8")
    second.signal(number)
    assert "trainer 1 was lost" in first.failure()
    assert all("trainer 1 was lost" in server.failure() for server in servers)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "config"), [(signal.SIGKILL, ASYNC), (signal.SIGSTOP, {})])
def test_a_dead_or_silent_server_is_named(jobs, number, config):
    (first, second), trainers = running(jobs, config, HEADRACE_TIMEOUT="8")
    second.signal(number)
    for process in (*trainers, first):
        assert f"the server 127.0.0.1:{second.variables['PADDLE_PORT']} was lost" in process.failure()


def test_a_trainer_that_raises_is_named(jobs):
    [server], (first, second) = jobs.with_servers(training("dense", "sgd", steps="9,1", fate="bad data"), 1, 2)
    assert "label 7" in second.failure()
    assert "trainer 1 failed" in first.failure() and "trainer 1 failed" in server.failure()


@pytest.mark.slow
def test_a_trainer_that_is_alive_but_never_comes_is_named(jobs):
    _, (first, _) = jobs.with_servers(training("dense", "sgd", steps="9,1", fate="sleep"), 1, 2, HEADRACE_PATIENCE="8")
    assert "trainer 1 kept the others waiting for 8 s" in first.failure()


def test_a_server_that_never_starts_is_named(jobs):
    [endpoint] = free_endpoints(1)
    trainer = jobs.start(training("dense", "sgd"), server_variables([endpoint], 1)[1][0] | {"HEADRACE_TIMEOUT": "1"})
    assert f"the server {endpoint} gave no sign of life for 1 s" in trainer.failure()


@pytest.mark.slow
def test_a_trainer_of_another_model_is_refused(jobs):
    [for_server], [for_trainer] = server_variables(free_endpoints(1), 1)
    jobs.start(training("dense", "sgd"), for_server)
    assert "transpiled from another model" in jobs.start(training("dense", "lars"), for_trainer).failure()
