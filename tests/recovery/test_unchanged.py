"""Scripts that know nothing of checkpoints get their state back, where the environment names a folder."""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest
from distributed.caffe_jobs import write_solver
from distributed.jobs import headrace
from recovery.runs import BATCH, STEADY_NET, Killed, feed, model, new_process, numbers, run, samples, table_rows, values

from headrace import caffe, fluid, kvstore
from headrace.distributed import exits
from headrace.errors import ProgramError
from headrace.fluid.tables import GrowingTable
from headrace.kvstore import kinds

FEED = feed(samples()[:BATCH])


@pytest.fixture
def ask(monkeypatch):
    def asked(every="3"):
        monkeypatch.setenv("HEADRACE_CHECKPOINT_DIR", "saved")
        monkeypatch.setenv("HEADRACE_CHECKPOINT_EVERY", every)

    return asked


def training(steps):
    executor = model()
    fluid.global_scope().find_var("fc_0.b_0").get_tensor().set(np.ones(4, "float32"), fluid.CPUPlace())
    for _ in range(steps):
        executor.run(feed=FEED)


def test_state_comes_back_after_the_scripts_own_loading(ask, capsys):
    expected = run(lambda: training(10))[0]
    assert numbers() == []
    ask()
    run(lambda: training(10), dies_in_step=8)
    assert capsys.readouterr().err == ""
    assert run(lambda: training(4))[0] == expected
    [line] = capsys.readouterr().err.splitlines()
    assert line.endswith("headrace-checkpoint-000002, from after step 6. The script's data starts again")
    executor = model(width=5)
    for _ in range(2):
        with pytest.raises(ProgramError, match="is from another model"):
            executor.run(feed=FEED)


def load_from_folder(executor, folder):
    fluid.io.load_persistables(executor, folder)


def load_whole(_, folder):
    fluid.load(fluid.default_main_program(), folder)


def load_as_state(_, folder):
    fluid.set_program_state(fluid.default_main_program(), fluid.load_program_state(folder))


@pytest.mark.parametrize("load", [load_from_folder, load_whole, load_as_state])
def test_a_script_that_resumes_by_itself_is_not_rolled_back(ask, capsys, load):
    def script(steps, source=None, target="unused"):
        executor = model()
        if source:
            load(executor, source)
        for _ in range(steps):
            executor.run(feed=FEED)
        fluid.io.save_persistables(executor, target)
        return np.array(fluid.global_scope().find_var("@LR_DECAY_COUNTER@").get_tensor()).item() + 1

    run(lambda: script(1, target="pretrained"))
    ask()
    assert run(lambda: script(4, "pretrained"))[2] == 1 + 4
    assert run(lambda: script(2, "pretrained", "own"))[2] == 1 + 3 + 2
    assert "is not restored" not in capsys.readouterr().err
    assert run(lambda: script(4, "own"))[2] == 6 + 4
    assert "000001 is not restored: the script has loaded another" in capsys.readouterr().err
    assert run(lambda: script(1, "own"))[2] == 6 + 3 + 1
    assert run(lambda: script(1))[2] == 6 + 3 + 1


def test_what_another_process_of_the_same_attempt_wrote_is_not_restored(ask, capsys, monkeypatch):
    ask()
    monkeypatch.setenv("HEADRACE_ATTEMPT", "first")
    expected = run(lambda: training(4))[0]
    assert run(lambda: training(4))[0] == expected
    assert run(lambda: (model(), fluid.Checkpoints().restore())[1])[2] is None
    assert capsys.readouterr().err.count("another process has written it since the job started") == 2
    monkeypatch.setenv("HEADRACE_ATTEMPT", "second")
    assert run(lambda: training(1))[0] == expected


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_children_have_their_own_folders(ask):
    def train(steps):
        for _ in range(steps):
            executor.run(feed=FEED)

    ask("1")
    executor = model()
    train(1)
    for steps in (2, 3):
        (child := multiprocessing.get_context("fork").Process(target=train, args=[steps], daemon=True)).start()
        child.join(60)
        assert child.exitcode == 0
    assert numbers() == [1]
    assert sorted(map(numbers, Path("saved").glob("child-*/model-2"))) == [[1, 2], [1, 2, 3]]


def test_evaluating_neither_restores_nor_saves(ask):
    ask("1")
    model().run(fluid.default_main_program().clone(for_test=True), FEED)
    assert not Path("saved").exists()


def test_a_script_with_its_own_checkpoints_gets_no_others(ask):
    ask("1")
    fluid.Checkpoints("own")
    training(2)
    assert not Path("saved").exists()


@pytest.mark.parametrize("has_own_scope", [False, True])
def test_a_second_model_that_is_made_after_the_first_step_keeps_its_state(ask, has_own_scope):
    def script(steps):
        executor, second = model(), fluid.Program()
        scope = fluid.Scope() if has_own_scope else fluid.global_scope()
        for step in range(steps):
            executor.run(feed=FEED)
            if not step:
                with fluid.program_guard(second, startup := fluid.Program()):
                    weight = fluid.layers.create_parameter([2], "float32", is_bias=True)
                    rows = table_rows()
                    fluid.optimizer.Momentum(0.1, 0.9).minimize(fluid.layers.reduce_sum(weight + rows))
                executor.run(startup, scope=scope)
            executor.run(second, scope=scope)
        return values(scope), GrowingTable("table", scope).rows([-7]).tolist()

    expected = run(lambda: script(5))[::2]
    ask("1")
    run(lambda: script(3))
    assert run(lambda: script(2))[::2] == expected


def test_a_caffe_solver_ends_at_max_iter_as_it_would_have(ask, capsys):
    path = write_solver("small", 1, "Adam", "random_seed: 3 max_iter: 8", STEADY_NET)

    def solve(dies_at=None):
        def note():
            iterations.append(solver.iter)
            if solver.iter == dies_at:
                raise Killed

        with new_process():
            solver, iterations = caffe.get_solver(path), []
            solver.add_callback(note, lambda: None)
            solver.solve()
        return iterations, Path("small_iter_8.caffemodel").read_bytes(), Path("small_iter_8.solverstate").read_bytes()

    _, *expected = solve()
    ask()
    with pytest.raises(Killed):
        solve(dies_at=7)
    assert solve() == ([6, 7], *expected)
    assert "from after step 6. The data layers start again" in capsys.readouterr().err
    with new_process():
        (solver := caffe.get_solver(path)).apply_update()
        assert solver.iter == 6


@pytest.mark.parametrize(("stride", "last", "expected"), [(1, 6, []), (4, 8, [6, 7]), (8, 8, [6, 7])])
def test_a_caffe_loop_that_watches_the_iteration_does_not_pass_its_end(ask, stride, last, expected):
    def train(stride, last):
        with new_process():
            solver, iterations = caffe.get_solver(path), []
            solver.add_callback(lambda: iterations.append(solver.iter), lambda: None)
            while solver.iter < last:
                solver.step(stride)
        return iterations

    path = write_solver("small", 1, "Adam", "random_seed: 3 max_iter: 8", STEADY_NET)
    ask()
    train(1, 6)
    assert train(stride, last) == expected


def test_a_caffe_solver_that_is_given_a_snapshot_keeps_it(ask):
    path = write_solver("small", 1, "Adam", "random_seed: 3 max_iter: 8", STEADY_NET)
    ask()
    with new_process():
        caffe.get_solver(path).solve()
    with new_process():
        (solver := caffe.get_solver(path)).restore("small_iter_8.solverstate")
        solver.step(1)
        assert solver.iter == 9


def test_a_kvstore_says_once_that_it_is_not_saved(ask):
    ask()
    kinds._warn_of_no_checkpoints.cache_clear()
    with pytest.warns(UserWarning, match="nothing of a KVStore is saved") as caught:
        kvstore.create(), kvstore.create()
    assert len(caught) == 1


def test_a_run_names_its_attempt_unless_it_is_part_of_one(ask, jobs):
    ask()
    Path("show.py").write_text("import os\nprint('REPORT', [int(os.environ['HEADRACE_ATTEMPT'], 16)])")
    first, second, inner = (jobs.start(headrace("run", "show.py"), {"HEADRACE_ATTEMPT": x}) for x in ("", "", "7"))
    assert first.reports() != second.reports() and inner.reports() == [[7]]


@pytest.mark.parametrize(
    ("error", "expected"),
    [(SystemExit(), False), (SystemExit(0), False), (SystemExit(2), True), (EOFError(), False), (Killed(), True)],
)
def test_which_errors_may_be_failures(error, expected, monkeypatch):
    monkeypatch.setattr(exits, "_statuses", [])
    assert not exits.may_be_failing(harmless=EOFError)
    try:
        raise error
    except BaseException:
        assert exits.may_be_failing(harmless=EOFError) == expected
