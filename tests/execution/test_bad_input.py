"""Each error names the variable and the user's line or file, and a step that fails changes nothing."""

import re

import numpy as np
import pytest
from execution.training import CLASSES, Classifier, batch, state

from headrace import fluid
from headrace.errors import ProgramError

GOOD = batch(300)


def with_last_label(value):
    return GOOD | {"label": np.vstack([GOOD["label"][:-1], [[value]]])}


BAD_FEEDS = {
    "missing": ("label", {"image": GOOD["image"]}),
    "channels": ("image", GOOD | {"image": GOOD["image"][:, :1]}),
    "rank": ("image", GOOD | {"image": GOOD["image"].reshape(300, -1)}),
    "rows": ("label", GOOD | {"label": GOOD["label"][:7]}),
    "float64": ("image", GOOD | {"image": GOOD["image"].astype("float64")}),
    "float16": ("image", GOOD | {"image": GOOD["image"].astype("float16")}),
    "float-label": ("label", GOOD | {"label": GOOD["label"].astype("float32")}),
    "label-too-large": ("label", with_last_label(CLASSES)),
    "label-negative": ("label", with_last_label(-1)),
    "label-beyond-32-bits": ("label", with_last_label(1 << 32)),
}


@pytest.fixture(scope="module", params=["fluid.data", "layers.data"])
def model(request, classifier):
    """Only `fluid.data` has its feeds checked against the declaration. With the other, an operator must object."""
    return classifier if request.param == "fluid.data" else Classifier(fluid.layers.data, batch_axis=())


def assert_blames(error, variable):
    """The message starts with a line of ours, names the variable, and quotes that line."""
    headline, source = str(error).splitlines()[:2]
    file, line, problem = re.fullmatch(r"(.*(?:training|test_bad_input)\.py):(\d+): (.*)", headline).groups()
    assert re.search(rf"\b{re.escape(variable)}\b", problem), problem
    with open(file, encoding="utf-8") as lines:
        assert source.strip() == list(lines)[int(line) - 1].strip()


@pytest.mark.parametrize("fetches_loss", [True, False])
@pytest.mark.parametrize("fault", BAD_FEEDS)
def test_a_bad_feed_is_named_and_changes_nothing(model, fault, fetches_loss):
    variable, feed = BAD_FEEDS[fault]
    scope, undisturbed = model.new_scope(), model.new_scope()
    for each in (scope, undisturbed):
        model.step(each, GOOD)

    with pytest.raises(ProgramError) as caught:
        model.executor.run(model.main, feed, [model.loss] if fetches_loss else [], scope=scope)
    assert_blames(caught.value, variable)
    assert state(model.main, scope) == state(model.main, undisturbed)
    assert model.step(scope, GOOD) == model.step(undisturbed, GOOD), "the random stream moved on"


def test_a_good_step_changes_every_kind_of_state(classifier):
    scope = classifier.new_scope()
    before = state(classifier.main, scope)
    classifier.executor.run(classifier.main, GOOD, scope=scope)
    unchanged = [name for name, value in state(classifier.main, scope).items() if value == before[name]]
    assert unchanged == ["learning_rate_0"] and {"batch_norm_0.w_1", "fc_0.w_0_beta1_pow_acc_0"} <= set(before)


def test_float16_is_refused_even_where_it_is_declared(executor):
    doubled = fluid.data("half", [1], "float16") * 2
    with pytest.raises(ProgramError, match="float16") as caught:
        executor.run(feed={"half": [1]}, fetch_list=[doubled])
    assert_blames(caught.value, "half")


def test_a_forgotten_startup_program_is_named(classifier):
    scope = fluid.Scope()
    with pytest.raises(ProgramError, match="run the startup program") as caught:
        classifier.step(scope, GOOD)
    assert_blames(caught.value, "conv2d_0.w_0")
    assert not scope.tensors


@pytest.mark.parametrize("filename", [None, "checkpoint"])
def test_a_cut_off_checkpoint_is_named_and_changes_nothing(classifier, tmp_path, filename):
    scope = classifier.new_scope()
    with fluid.scope_guard(scope):
        fluid.io.save_persistables(classifier.executor, tmp_path, classifier.main, filename)
        classifier.step(scope, GOOD)
        before = state(classifier.main, scope)
        last = max(before)
        path = tmp_path / (filename or last)
        path.write_bytes(path.read_bytes()[:-2])
        with pytest.raises(ProgramError, match=rf"^{re.escape(str(path))}: .*{last}.*cut off"):
            fluid.io.load_persistables(classifier.executor, tmp_path, classifier.main, filename)
    assert state(classifier.main, scope) == before
