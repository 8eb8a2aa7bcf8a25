"""Both fleets, on scikit-learn's handwritten digits."""

import sys
from pathlib import Path

import numpy as np
import pytest
from distributed.jobs import SCRIPTS, Jobs, headrace
from sklearn.datasets import load_digits

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid.incubate.fleet import collective
from headrace.fluid.incubate.fleet.base import role_maker
from headrace.fluid.incubate.fleet.parameter_server import distribute_transpiler as with_servers

EPOCHS = 25


def training(jobs, mode, epochs=EPOCHS, *others):
    pixels, labels = load_digits(return_X_y=True)
    np.savez(jobs.folder / "digits.npz", pixels=pixels, labels=labels)
    return headrace("run", SCRIPTS / "digits_with_fleet.py", mode, epochs, *others)


@pytest.fixture(scope="module")
def accuracy_alone(tmp_path_factory):
    jobs = Jobs(tmp_path_factory.mktemp("alone"))
    process = jobs.start(training(jobs, "ring"))
    try:
        [report] = process.reports()
    finally:
        process.end()
    assert report["accuracy"] > 0.93
    return report["accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["async", "geo", "sync", "ring", "local_sgd"])
def test_each_mode_reaches_the_accuracy_of_one_process(jobs, accuracy_alone, mode):
    command = training(jobs, mode)
    is_ring = mode in ("ring", "local_sgd")
    servers, workers = ([], jobs.ring(command, 2)) if is_ring else jobs.with_servers(command, 2, 2)
    [first], [second] = (worker.reports() for worker in workers)
    assert first["accuracy"] > accuracy_alone - 0.02  # the standard error of 360 test images is 0.012
    assert first["batches"] == second["batches"] == 45
    assert second["accuracy"] == first["accuracy"], "after a barrier, the workers see one model"
    assert [server.status() for server in servers] == [0] * len(servers)

    expected = np.load(jobs.folder / "predicted.npz")
    with fluid.scope_guard(fluid.Scope()):
        program, [name], targets = fluid.io.load_inference_model(jobs.folder / "model", executor := fluid.Executor())
        np.testing.assert_allclose(
            executor.run(program, {name: expected["words"]}, targets)[0], expected["scores"], 1e-4, 1e-4
        )


@pytest.mark.slow
def test_servers_start_from_a_checkpoint_and_mpiexec_can_deal_out_the_roles(jobs):
    [before] = jobs.with_servers(training(jobs, "sync", 2), 1, 1)[1][0].reports()
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")
    job = jobs.start([mpiexec, "-n", 4, *training(jobs, "sync", 0, "checkpoint")], {"UCX_TLS": "sm,self"})
    assert job.reports() == [before] * 2
    assert before["accuracy"] > 0.8


def fleet_of(role=role_maker.Role.WORKER, own=0):
    fleet = with_servers.DistributedTranspiler()
    fleet.init(role_maker.UserDefinedRoleMaker(own, role, 3, ["127.0.0.1:1", "127.0.0.1:2"]))
    return fleet


def test_a_role_given_by_the_script():
    worker, server = fleet_of(own=1), fleet_of(role_maker.Role.SERVER, 1)
    assert (worker.is_worker(), worker.is_first_worker(), worker.worker_index()) == (True, False, 1)
    assert (server.is_server(), server.server_index(), server.server_num(), server.worker_num()) == (True, 1, 2, 3)
    assert worker.server_endpoints(to_string=True) == "127.0.0.1:1,127.0.0.1:2"
    assert [fleet_of(own=own).split_files(list("abcde")) for own in range(3)] == [["a", "b"], ["c", "d"], ["e"]]


def test_a_dataset_counts_the_samples_of_all_the_workers(monkeypatch):
    fleet = fleet_of()
    monkeypatch.setattr(fleet._role_maker, "_gathered", lambda own: [own, own + 2, own + 3])
    assert fluid.InMemoryDataset().get_memory_data_size(fleet) == 5


def test_the_older_variables_give_a_role(monkeypatch):
    variables = {
        "TRAINING_ROLE": "PSERVER",
        "PSERVER_IPS": "127.0.0.1, 127.0.0.2",
        "PSERVER_PORT": "7",
        "TRAINERS": "3",
    }
    for name, value in (variables | {"CURRENT_IP": "127.0.0.2"}).items():
        monkeypatch.setenv(f"PADDLE_{name}", value)
    role = role_maker.PaddleCloudRoleMaker()
    assert (role.is_server(), role.server_index(), role.worker_num()) == (True, 1, 3)
    monkeypatch.setenv("PADDLE_CURRENT_IP", "127.0.0.3")
    with pytest.raises(ProgramError, match=r"'127\.0\.0\.3:7', which is not among the servers"):
        role_maker.PaddleCloudRoleMaker().generate_role()


def test_a_strategy_keeps_its_mode_through_changes():
    strategy = with_servers.StrategyFactory.create_async_strategy()
    strategy.set_program_config(fluid.DistributeTranspilerConfig())
    strategy.set_program_config({"min_block_size": 5})
    assert (strategy.get_program_config().sync_mode, strategy.get_program_config().min_block_size) == (False, 5)
    with pytest.raises(ProgramError, match="has no nonsense"):
        strategy.set_build_strategy({"nonsense": 1})


def minimize(fleet, strategy=None):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        loss = fluid.layers.mean(fluid.layers.fc(fluid.data("x", [None, 2]), 1))
        fleet.distributed_optimizer(fluid.optimizer.SGD(1), strategy).minimize(loss)


def without_servers():
    (fleet := with_servers.DistributedTranspiler()).init(role_maker.PaddleCloudRoleMaker())
    minimize(fleet)


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda: collective.Collective().is_worker(), "call fleet.init first"),
        (lambda: fleet_of().run_server(), "run_server is for servers"),
        (lambda: fleet_of(role_maker.Role.SERVER).init_server(), "call minimize"),
        (lambda: fleet_of(own=3), "current_id must be a number below 3"),
        (without_servers, "headrace launch --servers"),
        (lambda: minimize(collective.Collective(), collective.DistributedStrategy(use_amp=True)), "use_amp"),
        (lambda: with_servers.SyncStrategy().set_debug_opt({}), "dumps"),
    ],
)
def test_mistakes_are_named(mistake, text):
    with pytest.raises(ProgramError, match=text):
        mistake()


def test_the_names_that_scripts_take_from_inside_the_fleets(monkeypatch):
    from headrace.fluid.incubate.fleet.parameter_server import version

    assert version.is_transpiler()
    assert with_servers.DistributedMode is fluid.communicator.DistributedMode
    fleet = collective.Collective()
    assert not fleet._is_initialized
    fleet.init(role_maker.UserDefinedCollectiveRoleMaker(0, ["127.0.0.1:1", "127.0.0.1:2"]))
    minimize(fleet)
    assert fleet._is_initialized
    assert isinstance(fleet._optimizer._optimizer, fluid.optimizer.SGD)
    assert "headrace_allreduce_end" in str(fleet._transpiled_program)
    assert "headrace_allreduce_end" not in str(fleet._origin_program)

    monkeypatch.setattr(fleet._role_maker, "_gathered", lambda own: [own, own + 1])
    fleet._role_maker._all_reduce(np.array([1, 2]), total := np.zeros(2))
    assert total.tolist() == [3, 5]


@pytest.fixture
def program():
    with fluid.program_guard(made := fluid.Program(), fluid.Program()):
        yield made


def test_a_program_is_printed_like_code_and_searched(program, capsys):
    details = fluid.transpiler.details
    out = fluid.layers.fc(fluid.data("x", [None, 2]), 3, param_attr="w")
    details.program_to_code(program)
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[-1]) == ("{ // block 0", "}")
    assert "    persist trainable parameter w : fluid.VarType.LOD_TENSOR.shape(2, 3).astype(VarType.FP32)" in lines
    assert "']} = mul(inputs={X=['x'], Y=['w']}, " in lines[-3]

    block = program.global_block()
    assert (details.find_op_by_input_arg(block, "w"), details.find_op_by_output_arg(block, out.name)) == (0, 1)
    details.delete_ops(block, block.ops)
    assert details.find_op_by_output_arg(block, out.name, reverse=True) == -1
    assert not block.ops


def test_a_scripts_own_role_maker_sets_what_fluids_do():
    class Own(role_maker.RoleMakerBase):
        def generate_role(self):
            if not self._role_is_generated:
                self._role, self._current_id = role_maker.Role.SERVER, 1
                self._server_endpoints = ["127.0.0.1:1", "127.0.0.1:2"]

    (fleet := with_servers.DistributedTranspiler()).init(Own())
    assert (fleet.is_server(), fleet.is_worker(), fleet.server_index(), fleet.server_num()) == (True, False, 1, 2)
    assert fleet_of(own=2)._role_maker._current_id == 2


def test_transpile_takes_the_keywords_of_early_fluid(program, capsys):
    class Last(fluid.transpiler.ps_dispatcher.PSDispatcher):
        def dispatch(self, varlist):
            return [self.eps[-1]] * len(varlist)

    out = fluid.layers.fc(fluid.data("x", [None, 200]), 200, param_attr="w", bias_attr=False)
    fluid.optimizer.SGD(1).minimize(fluid.layers.mean(out))
    transpiler = fluid.DistributeTranspiler(config := fluid.DistributeTranspilerConfig(print_log=True))
    transpiler.transpile(0, program, "127.0.0.1:1,127.0.0.1:2", slice_var_up=False, split_method=Last)
    assert capsys.readouterr().out == "127.0.0.1:2 holds w\n"
    assert config.slice_var_up
