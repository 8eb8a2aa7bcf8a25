"""Schedules, optimizers, clipping and averages: the original's numbers, and where we differ from it."""

import json
import re
from functools import cache

import numpy as np
import pytest
from fluid.programs import RECORDED, fresh, values_for
from fluid.training_programs import CASES, SCHEDULES, clones_for_testing, model, outcome

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import clip, layers, optimizer

FEED = {"ids": np.array([[0, 1], [2, 2]]), "y": np.array([[3], [-2]], "float32")}
COMPILED = [
    "linear_lr_warmup(piecewise_decay([5], [0.2, 0.1]), 3, 0.0, 0.2)",
    "sparse LookaheadOptimizer(Momentum(0.2, 0.5), 0.3, 3)",
    "clip_set_beforehand",
    "gradient_penalty",
]


@cache
def recorded():
    return dict(np.load(RECORDED / "training.npz"))


def assert_is_the_originals(name, values):
    expected = {key.rpartition("|")[2]: each for key, each in recorded().items() if key.rpartition("|")[0] == name}
    assert values.keys() == expected.keys()
    for key, value in values.items():
        assert (value.dtype, value.shape) == (expected[key].dtype, expected[key].shape), key
        np.testing.assert_allclose(value, expected[key], rtol=2e-5, atol=1e-6, err_msg=key)


@pytest.fixture
def interpreted():
    with interpreting():
        yield


def stored(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def parameters():
    return {param.name: stored(param.name) for param in fluid.default_main_program().all_parameters()}


def start(executor):
    executor.run(fluid.default_startup_program())
    for param in fluid.default_main_program().all_parameters():
        fluid.global_scope().var(param.name).get_tensor().set(values_for(param) - 0.5, fluid.CPUPlace())
    return parameters()


def first_steps(executor):
    """How far one run moves each parameter."""
    before = start(executor)
    executor.run(feed=FEED)
    return {name: value - before[name] for name, value in parameters().items()}


@pytest.mark.parametrize("name", CASES)
def test_trains_as_the_original(name, interpreted):
    assert_is_the_originals(name, outcome(fluid, CASES[name]))


@pytest.mark.parametrize("name", COMPILED)
def test_trains_as_the_original_when_compiled(name):
    assert_is_the_originals(name, outcome(fluid, CASES[name]))


def test_clones_for_testing_keep_what_the_originals_do():
    found = {text: clones_for_testing(fluid, CASES[text]) for text in SCHEDULES}
    assert found == json.loads((RECORDED / "training.json").read_text())


def test_a_schedule_goes_on_from_a_checkpoint(executor, interpreted, tmp_path):
    [rate] = CASES["piecewise_decay([2, 3, 5], [0.4, 0.3, 0.2, 0.1])"](fluid)
    start(executor)
    for _ in range(3):
        executor.run(feed=FEED)
    fluid.io.save_persistables(executor, tmp_path)
    start(executor)
    fluid.io.load_persistables(executor, tmp_path)
    assert (tmp_path / "@LR_DECAY_COUNTER@").exists()
    assert executor.run(feed=FEED, fetch_list=[rate])[0] == np.float32(0.2)


def test_schedules_without_a_first_part(executor, interpreted):
    rates = [layers.piecewise_decay([], [0.25]), layers.linear_lr_warmup(0.5, 0, 0, 1)]
    start(executor)
    assert np.ravel(executor.run(fetch_list=rates)).tolist() == [0.25, 0.5]


def test_each_parameter_has_its_own_clip(executor, interpreted):
    loss, _ = model(fluid, bias=fluid.ParamAttr(gradient_clip=clip.GradientClipByValue(1e-3)))
    clip.set_gradient_clip(clip.GradientClipByGlobalNorm(0.01), ["fc_0.w_0"])
    clip.set_gradient_clip(clip.GradientClipByGlobalNorm(0.01), ["fc_1.w_0"])
    clip.set_gradient_clip(clip.GradientClipByGlobalNorm(0.02, "tables"), ["table"])
    optimizer.SGD(1.0).minimize(loss)
    steps = first_steps(executor)
    norms = {name: np.linalg.norm(step) for name, step in steps.items()}
    found = [np.hypot(norms["fc_0.w_0"], norms["fc_1.w_0"]), norms["table"], np.abs(steps["fc_0.b_0"]).max()]
    np.testing.assert_allclose(found, [0.01, 0.02, 1e-3], rtol=1e-4)
    assert norms["fc_1.b_0"] > 0.03  # it has no clip


def test_a_clip_that_will_not_be_used_warns():
    loss, _ = model(fluid)
    clip.set_gradient_clip(clip.GradientClipByNorm(1))
    with pytest.warns(UserWarning, match="takes the place"):
        optimizer.SGD(1.0, grad_clip=clip.GradientClipByValue(1)).minimize(loss)
    with pytest.warns(UserWarning, match="already made"):
        clip.set_gradient_clip(clip.GradientClipByNorm(1))


@pytest.mark.parametrize(
    "make", [optimizer.Adamax, optimizer.DecayedAdagrad, lambda rate: optimizer.Dpsgd(rate, sigma=0)]
)
def test_a_sparse_gradient_that_the_original_refuses_acts_as_a_dense_one(make, executor, interpreted):
    def table_step(is_sparse):
        with fresh(fluid):
            make(0.1).minimize(model(fluid, is_sparse)[0])
            return first_steps(executor)["table"]

    np.testing.assert_allclose(table_step(True), table_step(False), atol=1e-6)


def test_dgc_on_one_machine_is_momentum(executor, interpreted):
    def trained(made):
        with fresh(fluid):
            made.minimize(model(fluid)[0])
            first_steps(executor)
            executor.run(feed=FEED)
            return parameters()

    dgc = optimizer.DGCMomentumOptimizer(0.1, 0.5, 0, use_nesterov=True)
    np.testing.assert_equal(trained(dgc), trained(optimizer.Momentum(0.1, 0.5, use_nesterov=True)))
    assert "table__dgc_u__0" in dgc.get_opti_var_name_list()


def test_dpsgd_gives_each_element_its_own_noise(executor, interpreted):
    fluid.default_main_program().random_seed = 1
    param = layers.create_parameter([4000], "float32", "w")
    optimizer.Dpsgd(1.0, batch_size=4.0, sigma=2.0).minimize(layers.mean(param * 0))
    before = start(executor)["w"]
    executor.run()
    assert np.std(stored("w") - before) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("name", ["model_average", "moving_average", "LookaheadOptimizer(Momentum(0.2, 0.5), 0.3, 3)"])
def test_evaluating_changes_no_state(name, executor, interpreted):
    fetches, main = CASES[name](fluid), fluid.default_main_program()
    first_steps(executor)
    before = {var.name: stored(var.name) for var in main.list_vars() if var.persistable}
    executor.run(main.clone(for_test=True), FEED, fetches)
    if hasattr(main, "average"):
        with pytest.raises(KeyError), main.average.apply(executor):
            raise KeyError
    np.testing.assert_equal({name: stored(name) for name in before}, before)


@pytest.mark.parametrize("name", ["model_average", "moving_average"])
def test_an_average_of_no_steps_is_the_parameter(name, executor, interpreted):
    CASES[name](fluid)
    before = start(executor)
    with fluid.default_main_program().average.apply(executor, need_restore=False):
        pass
    np.testing.assert_equal(parameters(), before)


def test_error_clip_in_a_branch_is_refused():
    def branch():
        doubled = loss * 2
        doubled.error_clip = clip.ErrorClipByValue(1)
        return doubled

    loss, _ = model(fluid)
    with pytest.raises(ProgramError, match="error_clip is not supported inside"):
        optimizer.SGD(0.1).minimize(layers.cond(loss > 0, branch, lambda: loss))


def clashing_groups():
    loss, _ = model(fluid, bias=fluid.ParamAttr(gradient_clip=clip.GradientClipByGlobalNorm(1)))
    clip.set_gradient_clip(clip.GradientClipByGlobalNorm(2), ["table"])
    optimizer.SGD(0.1).minimize(loss)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: layers.piecewise_decay([1, 2], [0.1, 0.2]), "2 boundaries need 3 values"),
        (lambda: layers.exponential_decay(0.1, 0, 0.5), "decay_steps must be a number above 0"),
        (lambda: clip.GradientClipByValue(-1), "is above the upper limit"),
        (lambda: clip.GradientClipByNorm(0), "clip_norm must be above 0"),
        (lambda: clip.GradientClipByNorm(1, need_clip=True), "need_clip must be a function"),
        (lambda: clip.set_gradient_clip(5.0), "must be one such as"),
        (lambda: clip.set_gradient_clip(clip.GradientClipByNorm(1), [fluid.data("x", [1])]), "x is not one"),
        (clashing_groups, "others of its group"),
        (lambda: optimizer.RMSProp(0.1, rho=None), "rho must be a number"),
        (lambda: optimizer.SGD(0.1).state_dict(), "belongs to imperative mode"),
        (lambda: optimizer.DGCMomentumOptimizer(0.1, 0.9, 0, num_trainers=2), "num_trainers is 2"),
        (lambda: optimizer.PipelineOptimizer(optimizer.SGD(0.1)), "PipelineOptimizer belongs to"),
        (lambda: optimizer.LookaheadOptimizer(optimizer.SGD(0.1), k=0), "k must be a whole number"),
        (lambda: optimizer.RecomputeOptimizer(optimizer.SGD(0.1)).minimize(model(fluid)[0]), "no checkpoints"),
        (lambda: optimizer.ModelAverage(0.1, 20, 10), "above max_average_window"),
        (lambda: optimizer.ExponentialMovingAverage(1.0), "below 1"),
    ],
)
def test_bad_arguments_are_refused_at_the_users_line(call, text):
    with pytest.raises((ProgramError, TypeError), match=f"test_training.py.*{re.escape(text)}"):
        call()
