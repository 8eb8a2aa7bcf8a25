"""The programs that transpilers make, and what a trainer sends when it runs one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from itertools import pairwise

import numpy as np
import pytest
from distributed import models
from distributed.jobs import free_endpoints

from headrace import fluid
from headrace.distributed import client
from headrace.distributed.ring import Ring
from headrace.errors import ProgramError
from headrace.execution import step
from headrace.fluid import layers
from headrace.fluid.transpiler import HashName, ring_programs
from headrace.fluid.transpiler.collective import GradAllReduce, LocalSGD
from headrace.ops.distributed import collectives

SERVERS = ["127.0.0.1:1", "127.0.0.1:2"]


@pytest.fixture(autouse=True)
def fresh_programs():
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.unique_name.guard(), fluid.scope_guard(fluid.Scope()):
        yield


def transpiled(servers=SERVERS, **config):
    transpiler = fluid.DistributeTranspiler(fluid.DistributeTranspilerConfig(**config))
    transpiler.transpile(0, pservers=",".join(servers), trainers=1)
    return transpiler


def types(block):
    return [op.type for op in block.ops]


def shapes(program):
    return {var.name: var.shape for var in fluid.io.get_program_persistable_vars(program)}


def regression(optimizer=None, width=1000):
    loss = layers.mean(layers.fc(fluid.data("x", [None, 1000]), width, param_attr="w", bias_attr="b"))
    (optimizer or fluid.optimizer.SGD(0.1)).minimize(loss)
    return loss


def test_large_parameters_are_sliced_and_their_optimizers_move_to_the_servers():
    regression(fluid.optimizer.Momentum(0.1, 0.9))
    transpiler = transpiled()
    first, second = map(transpiler.get_pserver_program, SERVERS)
    assert shapes(first) == {
        **dict.fromkeys(["b", "b_velocity_0"], (1000,)),
        **dict.fromkeys(["w.block1", "w_velocity_0.block1"], (500, 1000)),
    }
    assert shapes(second) == dict.fromkeys(["w.block0", "w_velocity_0.block0"], (500, 1000))
    assert (types(first.block(0)), types(first.block(1))) == (["listen_and_serv"], ["momentum"] * 2)
    trainer = transpiler.get_trainer_program()
    assert {"send", "send_barrier", "recv", "fetch_barrier"} <= set(types(trainer.block(0))) - {"momentum"}
    assert "momentum" not in types(trainer.block(0))
    assert 'type: "listen_and_serv"' in str(first) and '"w@GRAD.block0"' in str(trainer)
    assert types(trainer.clone(for_test=True).block(0)) == ["mul", "elementwise_add", "mean"]


@pytest.mark.parametrize("config", [{"slice_var_up": False}, {"min_block_size": 10**6}])
def test_slicing_can_be_turned_off(config):
    regression()
    assert [list(shapes(each)) for each in map(transpiled(**config).get_pserver_program, SERVERS)] == [["b"], ["w"]]


def test_hashed_names_go_where_every_process_expects():
    regression()
    programs = map(transpiled(split_method=HashName).get_pserver_program, SERVERS)
    assert [sorted(shapes(each)) for each in programs] == [["w.block0", "w.block1"], ["b"]]


def clamped_by_hand():
    regression()
    layers.assign(layers.clip(weight := fluid.default_main_program().global_block().var("w"), -1, 1), weight)
    transpiled()


def twice(**config):
    regression()
    for _ in range(2):
        fluid.DistributeTranspiler(fluid.DistributeTranspilerConfig(**config)).transpile(
            0, trainers=",".join(SERVERS) if config else 1
        )


def from_a_file(server):
    regression()
    transpiler = transpiled()
    program = transpiler.get_pserver_program(SERVERS[0]) if server else transpiler.get_trainer_program()
    fluid.Executor().run(fluid.Program.parse_from_string(program.desc.serialize_to_string()))


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (transpiled, "trains nothing"),
        (lambda: transpiled(["localhost"]), "HOST:PORT"),
        (lambda: transpiled(SERVERS * 2), "listed twice"),
        (lambda: transpiled(enable_dc_asgd=True), "enable_dc_asgd"),
        (lambda: transpiled(mode="nccl2"), "trainers lists endpoints"),
        (lambda: transpiled(mode="mpi"), "mode must be"),
        (lambda: fluid.DistributeTranspiler().get_pserver_program(SERVERS[0]), "call transpile first"),
        (lambda: regression() and transpiled().get_pserver_program("127.0.0.1:3"), "not among the servers"),
        (lambda: regression() and fluid.Executor().run(transpiled().get_pserver_program(SERVERS[0])), "no value"),
        (clamped_by_hand, "outside its optimizer"),
        (twice, "already been transpiled"),
        (lambda: twice(mode="nccl2"), "already been transpiled"),
        (lambda: from_a_file(server=True), "may not .* use the network"),
        (lambda: from_a_file(server=False), "may not .* use the network"),
    ],
)
def test_mistakes_are_named(mistake, text):
    with pytest.raises(ProgramError, match=text):
        mistake()


@pytest.fixture
def serve():
    """Runs a transpiler's servers on threads, and gives the trainer's Executor."""
    executor, pool, serving = fluid.Executor(), ThreadPoolExecutor(), []

    def start(count, **config):
        endpoints = free_endpoints(count)
        for main, startup in map(transpiled(endpoints, **config).get_pserver_programs, endpoints):
            fluid.Executor().run(startup, scope=(scope := fluid.Scope()))
            serving.append(pool.submit(fluid.Executor().run, main, scope=scope))
        executor.run(fluid.default_startup_program())
        return executor

    yield start
    executor.close()
    assert [each.result(60) for each in serving] == [[]] * len(serving)


def sparse_model(height):
    ids = fluid.data("ids", [None, 1], "int64")
    loss = layers.reduce_sum(layers.embedding(ids, [height, 4], is_sparse=True, param_attr="table"))
    fluid.optimizer.SGD(1.0, regularization=fluid.regularizer.L2Decay(0.0)).minimize(loss)
    return loss


@pytest.mark.parametrize("config", [{}, {"sync_mode": False}, {"geo_sgd_mode": True, "geo_sgd_need_push_nums": 1}])
def test_a_sparse_table_costs_only_its_rows_on_the_wire(serve, monkeypatch, config):
    sparse_model(100_000)
    executor, sizes = serve(2, **config), []
    before = np.array(fluid.global_scope().find_var("table").get_tensor())
    with monkeypatch.context() as patch:
        encode, decode = client.encode, client.decode
        patch.setattr(client, "encode", lambda message: sizes.append(len(data := encode(message))) or data)
        patch.setattr(client, "decode", lambda data: sizes.append(len(data)) or decode(data))
        executor.run(feed={"ids": np.array([[7], [99_999]] * 500)})
        fluid.communicator.Communicator(fluid.default_main_program(), mode=1).stop()
    assert 0 < sum(sizes) < 2000
    before[[7, 99_999]] -= 500
    np.testing.assert_allclose(np.array(fluid.global_scope().find_var("table").get_tensor()), before, atol=1e-4)


def test_a_bad_id_changes_nothing_and_training_goes_on(serve):
    loss, executor = sparse_model(10), serve(1)
    with pytest.raises(ProgramError, match=r"test_transpiler\.py.* the id 10 at \[1, 0\] is outside \[0, 10\)"):
        executor.run(feed={"ids": np.array([[1], [10]])})
    first, second = (executor.run(feed={"ids": np.array([[1]])}, fetch_list=[loss])[0] for _ in range(2))
    assert first - second == pytest.approx(4)
    assert executor.run(feed={"ids": np.zeros((0, 1), "int64")}, fetch_list=[loss]) == [0]


def test_a_sparse_table_can_be_fetched(serve):
    sparse_model(10)
    executor, feed = serve(1), {"ids": np.array([[1]])}
    [first], [second] = (executor.run(feed=feed, fetch_list=["table"]) for _ in range(2))
    np.testing.assert_allclose((first - second).max(1), np.arange(10) == 1, atol=1e-6)


def test_a_table_larger_than_any_message_can_be_read(serve, monkeypatch):
    monkeypatch.setenv("HEADRACE_MESSAGE_MB", "0.1")
    sparse_model(50_000)
    fluid.Executor().run(fluid.default_startup_program().clone(), scope=(scope := fluid.Scope()))
    serve(1)
    found, expected = (np.array(each.find_var("table").get_tensor()) for each in (fluid.global_scope(), scope))
    assert (found.shape, found.std()) == (expected.shape, pytest.approx(expected.std(), rel=0.02))


def test_an_asynchronous_trainer_does_not_wait_for_its_gradient_to_arrive(serve, monkeypatch):
    regression(width=2)
    executor, may_send, push = serve(1, sync_mode=False), threading.Event(), client.Link.push
    monkeypatch.setattr(client.Link, "push", lambda *arguments: may_send.wait(60) and push(*arguments))
    for _ in range(2):
        executor.run(feed={"x": np.ones((1, 1000), "float32")})
    may_send.set()
    assert np.array(fluid.global_scope().find_var("b").get_tensor()) == pytest.approx([-0.1, -0.1])


@pytest.mark.parametrize("name", models.OPTIMIZERS)
@pytest.mark.parametrize("config", [{}, {"sync_mode": False}], ids=["sync", "async"])
def test_each_optimizer_updates_blocks_as_it_would_the_whole(serve, monkeypatch, name, config):
    monkeypatch.setattr(step, "interpret_everything", ContextVar("on every thread", default=True))
    loss, main = models.build("text"), fluid.default_main_program()
    models.OPTIMIZERS[name]().minimize(loss)
    executor = serve(2, min_block_size=16, **config)
    for number in range(models.STEPS):
        executor.run(main, models.feed(models.batch(number), main))
        found = models.values(main)  # which waits for an asynchronous update
    for variable, expected in models.alone("text", name)[1].items():
        np.testing.assert_allclose(found[variable], expected, rtol=1e-4, atol=1e-6, err_msg=variable)


def test_a_hierarchical_sigmoid_trains_on_servers(serve):
    fluid.default_startup_program().random_seed = 1
    costs = layers.hsigmoid(fluid.data("x", [None, 2]), fluid.data("y", [None, 1], "int64"), 9, "w", is_sparse=True)
    fluid.optimizer.SGD(1.0).minimize(layers.mean(costs))
    feed = {"x": np.eye(2, dtype="float32"), "y": np.array([[1], [7]])}
    fluid.Executor().run(fluid.default_startup_program(), scope=(scope := fluid.Scope()))
    expected = [fluid.Executor().run(feed=feed, fetch_list=["w"], scope=scope) for _ in range(3)]
    executor = serve(2, min_block_size=4)
    np.testing.assert_allclose([executor.run(feed=feed, fetch_list=["w"]) for _ in range(3)], expected, atol=1e-6)


def test_a_geo_trainer_with_no_data_sees_the_others_work_after_a_barrier(serve):
    regression(width=2)
    executor = serve(1, geo_sgd_mode=True)
    [session] = executor._sessions
    others_work = {"w@DELTA": np.zeros((1000, 2), "float32"), "b@DELTA": np.ones(2, "float32")}
    session.servers.on_each(lambda link: link.push("fluid", others_work))
    session.gather()
    assert np.array(fluid.global_scope().find_var("b").get_tensor()).tolist() == [-1, -1]


def test_servers_update_in_compiled_code_and_trainers_send_to_each_on_its_own_thread(serve, monkeypatch):
    regression(fluid.optimizer.Adam())
    executor, senders, push = serve(2), set(), client.Link.push
    monkeypatch.setattr(client.Link, "push", lambda *given: senders.add(threading.get_ident()) or push(*given))
    monkeypatch.setattr(step, "_interpret", None)
    executor.run(feed={"x": np.ones((1, 1000), "float32")})
    assert len(senders - {threading.get_ident()}) == 2
    assert np.array(fluid.global_scope().find_var("b").get_tensor()) == pytest.approx([-0.001] * 1000, rel=1e-2)


def test_fetches_and_pruning_are_as_in_one_process(serve):
    loss = regression(fluid.optimizer.SGD(rate := layers.exponential_decay(1.0, 1, 0.5)), width=2)
    executor, feed = serve(1), {"x": np.ones((1, 1000), "float32")}
    for expected_rate, expected_bias in [(1, -0.5), (0.5, -0.75)]:
        _, bias, found_rate = executor.run(feed=feed, fetch_list=[loss, "b", rate], use_prune=True)
        assert (bias.tolist(), found_rate.item()) == ([expected_bias] * 2, expected_rate)


def test_inferring_from_a_dataset_sends_nothing(serve, tmp_path):
    sparse_model(10)
    (tmp_path / "part").write_text("1 3\n")
    dataset = fluid.DatasetFactory().create_dataset()
    dataset.set_use_var([fluid.default_main_program().global_block().var("ids")])
    dataset.set_filelist([str(tmp_path / "part")])
    executor = serve(1, sync_mode=False)
    before = np.array(table := fluid.global_scope().find_var("table").get_tensor())
    executor.infer_from_dataset(dataset=dataset)
    executor.train_from_dataset(dataset=dataset)
    assert (before - np.array(table)).sum(1) == pytest.approx([0, 0, 0, 4, 0, 0, 0, 0, 0, 0])


def test_a_ring_gets_operators_that_broadcast_and_sum():
    regression()
    GradAllReduce().transpile(None, None, 1, SERVERS, SERVERS[1], wait_port=True)
    assert types(fluid.default_startup_program().block(0))[-3:] == ["c_comm_init", "c_broadcast", "c_broadcast"]
    main = types(fluid.default_main_program().block(0))
    assert main.index("mul_grad") < main.index("headrace_allreduce_begin") < main.index("headrace_allreduce_end")
    assert main.index("headrace_allreduce_end") < main.index("sgd")


def test_a_ring_also_averages_gradients_that_minimize_did_not_make():
    regression(fluid.optimizer.SGD(0.1, regularization=fluid.regularizer.L2Decay(0.1)))
    extra = layers.create_parameter([3], "float32")
    [gradient] = fluid.gradients(layers.mean(extra), extra)
    fluid.optimizer.SGD(0.1).apply_gradients([(extra, gradient)])
    ring_programs.average_gradients(main := fluid.default_main_program())
    summed = [name for op in main.block(0).ops if op.type == "headrace_allreduce_end" for name in op.input("X")]
    assert sorted(name for name in summed if name[0] != "@") == sorted(["w@GRAD", "b@GRAD", gradient.name])


def test_buckets_leave_while_the_backward_pass_is_running(monkeypatch):
    events = []

    class Watched(Ring):
        def begin(self, kind, flat, **options):
            events.append(len(flat) // 256**2)
            return super().begin(kind, flat, **options)

        def wait(self, pending):
            events.append("wait")
            return super().wait(pending)

    monkeypatch.setattr(collectives, "current_ring", Watched)
    x = fluid.data("x", [None, 256])
    for _ in range(8):
        x = layers.fc(x, 256, act="tanh")
    fluid.optimizer.SGD(0.1).minimize(layers.mean(x))
    ring_programs.average_gradients(fluid.default_main_program())
    (executor := fluid.Executor()).run(fluid.default_startup_program())
    executor.run(feed={"x": np.ones((4, 256), "float32")})
    assert events == [2] * 4 + ["wait"] * 4

    [(_, executable, _)] = [each.step._latest for each in fluid.default_main_program()._steps.values()]
    ops = fluid.default_main_program().global_block().ops
    waves = [wave.launches for wave in executable._plan.code]
    is_backward = [any(ops[n].type == "mul_grad" for each in wave for n in each.cost.operators) for wave in waves]
    requests = [number for number, wave in enumerate(waves) if wave[0].cost.kernel == "request"]
    assert [any(is_backward[start:end]) for start, end in pairwise(requests[:3])] == [True, True]


def test_one_rank_trains_as_it_would_untranspiled():
    loss = models.build("text")
    models.OPTIMIZERS["clipped"]().minimize(loss)
    ring_programs.average_gradients(main := fluid.default_main_program())
    (executor := fluid.Executor()).run(fluid.default_startup_program())
    losses = [executor.run(main, models.feed(models.batch(n), main), [loss])[0].item() for n in range(models.STEPS)]
    assert losses == pytest.approx(models.alone("text", "clipped")[0], abs=1e-6)


@pytest.mark.parametrize("kind", ["servers", GradAllReduce, LocalSGD])
def test_an_inference_model_holds_nothing_of_the_job(tmp_path, kind):
    loss = regression(width=2)
    fluid.Executor().run(fluid.default_startup_program())
    transpiled() if kind == "servers" else kind().transpile(None, None, 0, SERVERS, SERVERS[0], wait_port=False)
    fluid.io.save_inference_model(tmp_path, ["x"], [loss], fluid.Executor())
    program, _, _ = fluid.io.load_inference_model(tmp_path, fluid.Executor())
    assert set(types(program.block(0))) <= {"feed", "mul", "elementwise_add", "mean", "scale", "fetch"}
