"""FLAGS_check_nan_inf. Which programs it stops, and at which operator, is as on Fluid 1.8.5."""

import re
import sys

import numpy as np
import pytest
from execution.training import batch, state
from legacy.launching import HEADRACE_RUN, launch, write

from headrace import fluid
from headrace.fluid import layers
from headrace.fluid.profiler import Profile

FLAG = "FLAGS_check_nan_inf"


@pytest.fixture(autouse=True)
def checking():
    before = fluid.get_flags(FLAG)
    fluid.set_flags({FLAG: True})
    yield
    fluid.set_flags(before)


def here():
    return re.escape(f"{__file__}:{sys._getframe(1).f_lineno}: ")


def run(executor, output, x):
    return executor.run(feed={"x": np.array(x, "float32")}, fetch_list=[output])[0].tolist()


def test_it_names_the_operator_its_output_and_its_line_and_can_be_switched(executor):
    x = fluid.data("x", [None])
    y, line = layers.log(x + 1, name="{odd}"), here()
    out = layers.sigmoid(y)
    assert run(executor, out, [0]) == [0.5]
    for value, shown in [(-2, "nan"), (-1, "-inf")]:
        with pytest.raises(ValueError, match=rf"^{line}log\(.*its output {re.escape(y.name)} has {shown} at \[1\]"):
            run(executor, out, [0, value])
    fluid.set_flags({FLAG: False})
    assert run(executor, out, [0, -1]) == [0.5, 0]


def test_of_two_faults_the_earlier_is_named(executor):
    x = fluid.data("x", [1])
    first, second = layers.sqrt(x), layers.log(x)
    with pytest.raises(ValueError, match=r"sqrt\("):
        run(executor, second + first, [-1])


def test_what_is_fed_counts_only_once_it_reaches_an_output(executor):
    x = fluid.data("x", [2])
    positive, copy = layers.relu(x), layers.assign(x)
    assert run(executor, positive, [-np.inf, 3e38]) == [0, np.float32(3e38)]
    with pytest.raises(ValueError, match=r"(?s)assign\(.*has nan at \[0\].*before the step there was one in x$"):
        run(executor, copy, [np.nan, 1])


def test_a_failed_step_changes_no_state_and_good_steps_stay_native(classifier):
    scope, feed = classifier.new_scope(), batch(6)
    with Profile() as profile:
        loss = classifier.step(scope, feed)
    assert profile.steps == 1 and "(interpreted)" not in {row.name for row in profile.rows()}
    before = state(classifier.main, scope)
    feed["image"][3, 1, 4, 4] = np.nan
    with pytest.raises(ValueError, match=r"training\.py:\d+: conv2d\("):
        classifier.step(scope, feed)
    assert state(classifier.main, scope) == before
    fluid.set_flags({FLAG: False})
    assert classifier.step(classifier.new_scope(), batch(6)) == pytest.approx(loss, rel=1e-6)


@pytest.mark.parametrize(("x", "rate", "culprit"), [(0, 1.0, "sqrt_grad"), (1e4, 3e38, "sgd")])
def test_a_fault_in_a_gradient_or_an_update_leaves_every_parameter_alone(executor, x, rate, culprit):
    weight, other = (
        layers.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(1)) for _ in "ab"
    )
    loss = layers.sqrt(fluid.data("x", [1]) * weight) + other
    fluid.optimizer.SGD(rate).minimize(loss)
    executor.run(fluid.default_startup_program())
    before = state(fluid.default_main_program(), fluid.global_scope())
    with pytest.raises(ValueError, match=rf": {culprit}\("):
        run(executor, loss, [x])
    assert state(fluid.default_main_program(), fluid.global_scope()) == before


def test_a_fault_in_one_pass_of_a_loop_is_found_though_it_does_not_last(executor):
    x, count, total = fluid.data("x", [1]), layers.zeros([1], "float32"), layers.zeros([1], "float32")
    lines = []

    def body(count, total):
        inverse, line = layers.reciprocal(x - count), here()
        lines.append(line)
        return count + 1, total + layers.tanh(inverse)

    _, total = layers.while_loop(lambda count, _: count < 4, body, [count, total])
    assert run(executor, total, [1.5]) == pytest.approx([0], abs=1e-6)
    with pytest.raises(ValueError, match=rf"^{lines[0]}reciprocal\(.* has inf"):
        run(executor, total, [2])


def test_a_fault_in_a_recurrence_over_sequences(executor):
    x, rnn = fluid.data("x", [None, 1], lod_level=1), layers.DynamicRNN()
    with rnn.block():
        word, memory = rnn.step_input(x), rnn.memory(shape=[1])
        new, line = layers.sqrt(memory + word), here()
        rnn.update_memory(memory, new)
        rnn.output(new)
    last = layers.sequence_last_step(rnn())

    def on(*words):
        tensor = fluid.create_lod_tensor(np.array(words, "float32")[:, None], [[1, 2]], fluid.CPUPlace())
        return executor.run(feed={"x": tensor}, fetch_list=[last])[0].tolist()

    assert on(9, 4, -1) == [[3], [1]]
    with pytest.raises(ValueError, match=rf"^{line}sqrt\("):
        on(9, 4, -3)


@pytest.mark.parametrize(("value", "error"), [("True", "train.py:2: log("), ("0", ""), ("often", f"{FLAG} must be")])
def test_a_script_may_set_the_variable_in_its_environment(tmp_path, value, error):
    script = f"""import os, numpy, paddle.fluid as fluid; os.environ["{FLAG}"] = "{value}"
y = fluid.layers.log(fluid.data("x", [1]))
fluid.Executor(fluid.CPUPlace()).run(feed={{"x": numpy.zeros(1, "float32")}}, fetch_list=[y])"""
    write(tmp_path, {"train.py": script})
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "train.py")
    assert status == bool(error) and error in errors


def test_flags_are_set_together_or_not_at_all():
    before = fluid.get_flags([FLAG, "FLAGS_eager_delete_tensor_gb"])
    with pytest.raises(ValueError, match="FLAGS_nothing"):
        fluid.set_flags({FLAG: False, "FLAGS_nothing": 1})
    with pytest.raises(TypeError, match=FLAG):
        fluid.set_flags({"FLAGS_eager_delete_tensor_gb": 1, FLAG: "false"})
    assert fluid.get_flags(list(before)) == before
    fluid.set_flags({FLAG: 0, "FLAGS_eager_delete_tensor_gb": 1})
    assert fluid.get_flags(list(before)) == {FLAG: False, "FLAGS_eager_delete_tensor_gb": 1.0}
    fluid.set_flags(before)
