"""Whole steps on the device, beside the same on the CPU."""

import os
import signal
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from gpus.on_device import DEVICE, place

import headrace
from headrace import caffe, fluid
from headrace.errors import ProgramError
from headrace.execution.devices import Choice, opened, using
from headrace.fluid import layers
from headrace.runtime.executable import Executable
from headrace.runtime.offloaded import Offloaded
from headrace.runtime.profiling import Profile

pytestmark = pytest.mark.any_gpu
only_opencl = pytest.mark.skipif(DEVICE != "opencl", reason="is about OpenCL")

WORDS, WIDTH = 50, 8


class Tagger:
    """An embedding, a dense layer and dropout. Every test builds the same, so its kernels are built once."""

    def __init__(self, where):
        self.main, startup, self.scope = fluid.Program(), fluid.Program(), fluid.Scope()
        self.main.random_seed = startup.random_seed = 5
        with fluid.program_guard(self.main, startup), fluid.unique_name.guard():
            ids = fluid.data("ids", [None], "int64")
            hidden = layers.dropout(fluid.embedding(ids, [WORDS, WIDTH], param_attr="table"), 0.25)
            self.loss = layers.mean(layers.square(layers.fc(hidden, 12, param_attr="weights") - 1))
            fluid.optimizer.Momentum(0.1, 0.9).minimize(self.loss)
        self.executor = fluid.Executor(where)
        self.executor.run(startup, scope=self.scope)

    def step(self, ids=(3, 1, 4, 1, 5, 9), executor=None):
        return (executor or self.executor).run(self.main, {"ids": np.int64(ids)}, [self.loss], scope=self.scope)[0][0]

    def tensor(self, name):
        return self.scope.find_var(name).get_tensor()

    def state(self):
        return np.concatenate([np.array(self.tensor(name)).ravel() for name in ("table", "weights")])


@pytest.fixture
def pair():
    return Tagger(place()), Tagger(fluid.CPUPlace())


def assert_alike(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


@contextmanager
def copies():
    """The bytes of each copy to the device, and of each from it."""
    driver, up, down = opened(DEVICE, 0)[0], [], []
    with (
        mock.patch.object(driver, "upload", wraps=driver.upload) as upload,
        mock.patch.object(driver, "download", wraps=driver.download) as download,
    ):
        yield up, down
    up += [call.args[1].nbytes for call in upload.call_args_list]
    down += [call.args[1].nbytes for call in download.call_args_list]


def test_training_matches_the_cpu_for_any_batch(pair):
    batches = [range(6), range(2, 45), [7, 7]]
    assert_alike(*([each.step(ids) for ids in batches] for each in pair))
    assert_alike(*(each.state() for each in pair))


def test_parameters_stay_on_the_device_until_somebody_looks(pair):
    pair[0].step()
    with copies() as (up, down):
        pair[0].step()
    assert (up, set(down)) == ([6 * 8], {4})  # the ids; the loss, and the word that tells of a failure
    with copies() as (up, down):
        np.array(pair[0].tensor("table")), np.array(pair[0].tensor("table"))
    assert (up, down) == ([], [WORDS * WIDTH * 4])


def test_a_value_that_is_set_reaches_the_device_and_the_cpu_can_take_turns(pair):
    for each in pair:
        each.step()
        each.tensor("weights").set(np.full((WIDTH, 12), 0.5, "float32"), fluid.CPUPlace())
        each.step()
        each.step(executor=fluid.Executor(fluid.CPUPlace()))
        each.step()
    assert_alike(*(each.state() for each in pair))


def test_a_bad_id_is_named_and_changes_nothing(pair):
    assert_alike(*(each.step() for each in pair))
    with pytest.raises(ProgramError, match=r"test_steps.py:\d+.* 77"):
        pair[0].step([1, 77])
    assert_alike(*(each.step() for each in pair))
    assert_alike(*(each.state() for each in pair))


def test_an_interruption_among_the_updates_leaves_a_whole_step(pair):
    assert_alike(*(each.step() for each in pair))
    before = {name: np.array(pair[0].tensor(name)) for name in ("table", "weights")}

    def interrupt_once_one_has_changed():
        for name, old in before.items():
            pair[0].tensor(name).storage.resident.read(now := np.empty_like(old))
            if not np.array_equal(now, old):
                signal.raise_signal(signal.SIGINT)

    # A profile waits for each kernel, which gives the signal a place between two of them.
    waiting = mock.patch.object(opened(DEVICE, 0)[0], "finish", interrupt_once_one_has_changed)
    with waiting, Profile(), pytest.raises(KeyboardInterrupt):
        pair[0].step()
    pair[1].step()
    assert_alike(*(each.step() for each in pair))
    assert_alike(*(each.state() for each in pair))


def test_a_forked_child_gets_an_error_and_does_not_hang(pair):
    pair[0].step()
    if not (child := os.fork()):
        signal.alarm(20)
        try:
            pair[0].state()
        except ProgramError as error:
            os._exit("spawn" not in str(error))
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@only_opencl
def test_too_little_memory_is_reported_with_the_size(pair):
    pair[0].step()
    small = mock.patch.object(opened(DEVICE, 0)[0], "_device", mock.Mock(max_mem_alloc_size=10**6))
    with small, pytest.raises(ProgramError, match=r"has no room for another [\d,.]+ MB.*at most 1 MB"):
        pair[0].step(np.zeros(10**7))
    pair[1].step()
    assert_alike(*(each.step() for each in pair))


def test_a_tensor_too_large_for_32_bit_indices_is_refused(pair):
    with mock.patch("headrace.runtime.walking.MOST_ELEMENTS", 5000), pytest.raises(ProgramError, match="up to 5,000"):
        pair[0].step(np.zeros(1000))


def on_both(feed, fetches):
    places = place(), fluid.CPUPlace()
    fluid.Executor().run(fluid.default_startup_program())
    results = [fluid.Executor(each).run(feed=feed, fetch_list=fetches, return_numpy=False) for each in places]
    for ours, theirs in zip(*results, strict=True):
        assert ours.lod() == theirs.lod()
        assert_alike(np.array(ours), np.array(theirs))


def test_irregular_operators_run_on_the_cpu_and_the_profile_says_so():
    x = fluid.data("x", [None, 20])
    doubled = fluid.default_main_program().current_block().create_var(dtype="float32", shape=[-1, 20])
    layers.py_func(lambda values: np.array(values) * 2, layers.exp(x), doubled)
    ordered = layers.tanh(layers.argsort(doubled)[0])
    feed = {"x": np.random.default_rng(0).normal(-2, 1, (3, 20)).astype("float32")}
    on_both(feed, [ordered])
    with Profile() as profile:
        fluid.Executor(place()).run(feed=feed, fetch_list=[ordered])
    assert {"exp", "argsort (on the CPU)", "(host calls)", "tanh"} <= {row.name for row in profile.rows()}
    assert profile.steps == 1


def test_a_loop_that_outgrows_the_arena_starts_again():
    x, count = fluid.data("x", [None, 1000]), layers.fill_constant([1], "int64", 0)
    _, grown = layers.while_loop(
        lambda n, _: n < 12, lambda n, y: (n + 1, layers.concat([y, y + 1])), [count, layers.assign(x)]
    )
    gpu = opened(DEVICE, 0)[1]
    before = gpu.arena.size
    on_both({"x": np.ones((1, 1000), "float32")}, [grown])
    assert before < 4096 * 1000 * 4 < gpu.arena.size


@pytest.mark.slow
def test_a_recurrent_layer_and_its_gradient_on_sequences():
    x = fluid.data("x", [None, 12], lod_level=1)
    x.stop_gradient = False
    hidden = layers.dynamic_gru(x, 4)
    rows = np.random.default_rng(0).normal(size=(9, 12)).astype("float32")
    feed = {"x": fluid.create_lod_tensor(rows, [[2, 0, 7]], fluid.CPUPlace())}
    on_both(feed, [hidden, *fluid.gradients(layers.reduce_sum(layers.square(hidden)), x)])


def test_caffes_views_of_weights_follow_the_device(tmp_path):
    (tmp_path / "net").write_text("""
        layer { name: "x" type: "DummyData" top: "x" top: "y"
                dummy_data_param { shape { dim: 4 dim: 3 } shape { dim: 4 dim: 2 } data_filler { value: 1 } } }
        layer { name: "w" type: "InnerProduct" bottom: "x" top: "z" inner_product_param { num_output: 2 } }
        layer { name: "loss" type: "EuclideanLoss" bottom: "z" bottom: "y" top: "loss" }""")
    (tmp_path / "solver").write_text(f'net: "{tmp_path / "net"}" base_lr: 0.1 lr_policy: "fixed"')

    def views(device):
        solver = caffe.SGDSolver(str(tmp_path / "solver"))
        view = solver.net.params["w"][0].data
        with using(Choice.named(device)):
            for _ in range(3):
                solver.step(1)
                yield view.copy()
                view *= 0.5

    assert_alike([*views(DEVICE)], expected := [*views("cpu")])
    assert np.all(expected[0] != 0)


@only_opencl
def test_a_loaded_model_takes_a_device_and_may_store_halves(tmp_path):
    fluid.default_startup_program().random_seed = 1
    scores = layers.fc(layers.fc(fluid.data("x", [None, 64]), 100, act="relu"), 32)
    fluid.Executor().run(fluid.default_startup_program())
    fluid.io.save_inference_model(tmp_path, ["x"], [scores], fluid.Executor())
    x = np.random.default_rng(0).normal(size=(400, 64)).astype("float32")

    with Profile() as whole:
        exact = headrace.load(tmp_path, device="opencl")(x)
    with Profile() as halved:
        rounded = headrace.load(tmp_path, device="opencl:0", half=True)(x)
    assert_alike(exact, headrace.load(tmp_path)(x))
    assert rounded.dtype == np.float32
    assert 1e-5 < np.abs(rounded - exact).max() / np.abs(exact).max() < 2e-3
    assert whole.arena_bytes - halved.arena_bytes == 400 * 100 * 2


@only_opencl
def test_halves_spare_what_is_compared_for_equality_and_all_of_training(pair):
    x = layers.tanh(fluid.data("x", [None, 64]) * layers.create_parameter([64], "float32"))
    is_largest = layers.equal(x, layers.expand(layers.reduce_max(x, 1, keep_dim=True), [1, 64]))
    executor = fluid.Executor(fluid.OpenCLPlace(half=True))
    executor.run(fluid.default_startup_program())
    feed = {"x": np.random.default_rng(0).normal(size=(2000, 64)).astype("float32")}
    assert (executor.run(feed=feed, fetch_list=[is_largest])[0].sum(1) == 1).all()

    assert_alike(pair[0].step(range(WORDS), executor), pair[1].step(range(WORDS)))
    assert_alike(*(each.state() for each in pair))


@only_opencl
def test_halves_spare_a_mask_that_several_softmaxes_share():
    x, is_real = fluid.data("x", [48, 48]), fluid.data("is_real", [48, 1])
    mask = layers.scale(layers.matmul(is_real, layers.transpose(is_real, [1, 0])) * layers.sqrt(x * x + 1), 1e9, -1e9)
    for _ in range(2):
        x = layers.softmax(layers.fc(x, 48) + layers.clip(mask, -1e9, 0))
    fluid.Executor().run(fluid.default_startup_program())
    feed = {"x": np.ones((48, 48), "float32"), "is_real": np.float32([[1]] * 40 + [[0]] * 8)}
    halved, exact = (
        fluid.Executor(each).run(feed=feed, fetch_list=[x])[0] for each in (fluid.OpenCLPlace(half=True), None)
    )
    np.testing.assert_allclose(halved, exact, atol=1e-4, equal_nan=False)


@only_opencl
@pytest.mark.parametrize("slower", ["cpu", "opencl"])
def test_auto_takes_the_faster_device_and_its_trials_change_nothing(pair, slower, capsys):
    """The clock is a stand-in, which moves only while the `slower` device runs."""
    clock, runs = [0.0], []

    def timed(kind, run):
        def run_and_note(*arguments):
            clock[0] += 0.1 * (kind == slower)
            runs.append(kind)
            return run(*arguments)

        return run_and_note

    on_auto, reference = Tagger(fluid.CPUPlace()), pair[1]
    ids = range(8 + (slower == "cpu"))  # each case has its own verdict in the cache
    with (
        mock.patch.object(Executable, "run", timed("cpu", Executable.run)),
        mock.patch.object(Offloaded, "run", timed("opencl", Offloaded.run)),
        mock.patch("headrace.execution.racing.time", mock.Mock(perf_counter=lambda: clock[0])),
        using(Choice.named("auto")),
    ):
        losses = [on_auto.step(ids), on_auto.step(ids)]
        assert set(runs) == {"cpu", "opencl"} and slower not in runs[-2:]
        runs.clear()
        losses.append(on_auto.step(ids, fluid.Executor()))
        assert len(runs) == 1 and slower not in runs
    assert f"using {'cpu' if slower == 'opencl' else 'opencl:0'}" in capsys.readouterr().err
    assert_alike(losses, [reference.step(ids) for _ in range(3)])


@only_opencl
def test_auto_leaves_a_step_that_calls_python_on_the_cpu_and_runs_it_once():
    calls = []
    layers.py_func(calls.append, fluid.data("x", [2]), None)
    with using(Choice.named("auto")):
        fluid.Executor().run(feed={"x": np.ones(2, "float32")})
    assert len(calls) == 1


@only_opencl
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "must be cpu, .* or auto, not 'gpu'"),
        ({"device": "opencl:99"}, "cannot use opencl:99: the OpenCL devices are numbered from 0"),
        ({"half": True}, "half precision is for GPUs"),
        ({"device": "opencl", "tf32": True}, "TF32 is for CUDA"),
    ],
)
def test_a_wrong_device_is_refused_at_the_users_line(tmp_path, options, message):
    with pytest.raises(ProgramError, match=rf"test_steps.py:\d+: .*{message}"):
        headrace.load(tmp_path, **options)
