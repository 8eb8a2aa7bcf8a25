"""Building loops and branches: mistakes, and copies of a program."""

import numpy as np
import pytest
from ops.control.running import integer

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers

X = np.array([[1, 2, 3]], "float32")


@pytest.fixture(autouse=True)
def on_the_interpreter():
    with interpreting():
        yield


@pytest.fixture
def x():
    return fluid.data("x", [None, 3])


def twice(function, x):
    return layers.while_loop(lambda step, _: step < 2, lambda step, x: (step + 1, function(x)), [integer(0), x])[1]


def yes():
    return integer(0) < 1


GUARDS = {
    "While": lambda: layers.While(yes()).block(),
    "StaticRNN": lambda: layers.StaticRNN().step(),
    "DynamicRNN": lambda: layers.DynamicRNN().block(),
    "IfElse": lambda: layers.IfElse(yes()).true_block(),
    "Switch": lambda: layers.Switch().__enter__().case(yes()),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_an_exception_in_a_block_leaves_the_program_usable(guard, x, executor):
    with pytest.raises(ZeroDivisionError), GUARDS[guard]():
        layers.cond(yes(), lambda: layers.assign(x * 9, x), lambda: 1 / 0)
    main = fluid.default_main_program()
    assert (main.num_blocks, main.current_block_idx) == (1, 0)
    np.testing.assert_array_equal(executor.run(feed={"x": X}, fetch_list=[twice(lambda x: x * 2, x * 1)])[0], X * 4)


def use_a_variable_after_its_block(x):
    with layers.While(yes()).block():
        inner = x * 2
    layers.relu(inner)


def forget_to_update_a_memory(x):
    rnn = layers.StaticRNN()
    with rnn.step():
        rnn.memory(rnn.step_input(x))


def make_a_memory_before_any_input(x):
    rnn = layers.DynamicRNN()
    with rnn.block():
        rnn.memory(x)


def give_a_block_no_output(x):
    with layers.IfElse(x > 0).true_block():
        layers.relu(x)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (use_a_variable_after_its_block, ProgramError, "exists only in the loop or branch"),
        (forget_to_update_a_memory, ProgramError, "update_memory was never called"),
        (make_a_memory_before_any_input, ProgramError, "must follow a call of step_input"),
        (give_a_block_no_output, ProgramError, "must call output"),
        (lambda x: layers.DynamicRNN().step_input(x), ProgramError, "only be called inside"),
        (lambda x: layers.StaticRNN()(), ProgramError, "has results only after"),
        (lambda x: layers.Switch().default(), ProgramError, "must follow at least one case"),
        (lambda x: layers.While(x > 0), TypeError, "must be one bool"),
        (lambda x: layers.array_write(x, x), TypeError, "i must be one int64"),
        (lambda x: layers.array_read(x, integer(0)), TypeError, "must be a LOD_TENSOR_ARRAY"),
        (lambda x: layers.cond(yes(), lambda: x), ProgramError, "the other returns None"),
        (lambda x: layers.cond(yes(), lambda: x, lambda: (x, x)), ProgramError, "must return alike"),
        (lambda x: layers.cond(yes(), lambda: x, lambda: integer(0)), ProgramError, "float32 and int64"),
        (lambda x: layers.cond(yes(), x, x), TypeError, "true_fn must be a function"),
        (lambda x: layers.case([]), ProgramError, "is empty"),
        (lambda x: layers.switch_case(integer(0), [(1, yes), (1, yes)]), ProgramError, "a number of its own"),
        (lambda x: layers.while_loop(lambda _: yes(), lambda x: (x, x), [x]), ProgramError, "the like of loop_vars"),
    ],
)
def test_mistakes_are_reported_at_the_users_line(mistake, error, message, x):
    with pytest.raises(error, match=message) as caught:
        mistake(x)
    assert str(caught.value).startswith(__file__)
    assert fluid.default_main_program().current_block_idx == 0


def test_loop_variables_may_be_nested_and_change_places(x, executor):
    def body(step, pair):
        pair["a"], pair["b"] = pair["b"], pair["a"]
        return step + 1, pair

    _, pair = layers.while_loop(lambda step, _: step < 3, body, [integer(0), {"a": x * 1, "b": x * 2}])
    np.testing.assert_array_equal(executor.run(feed={"x": X}, fetch_list=[pair["a"], pair["b"]]), [X * 2, X])


def test_a_copy_for_testing_has_no_dropout_and_no_gradient_blocks(x, executor):
    scaled = x * layers.create_parameter([1], "float32", default_initializer=fluid.initializer.Constant(1))
    out = twice(lambda x: layers.dropout(x, 0.5), scaled)
    fluid.optimizer.SGD(0.1).minimize(layers.mean(out))
    after = layers.cond(yes(), lambda: out * 4, lambda: out)
    copy = fluid.default_main_program().clone(for_test=True)
    assert [(block.idx, block.parent_idx) for block in copy.blocks] == [(0, -1), (1, 0), (2, 0), (3, 0)]
    executor.run(fluid.default_startup_program())
    np.testing.assert_array_equal(executor.run(copy, {"x": X}, [after])[0], X)


def test_pruning_drops_unused_blocks_with_their_parameters(x, executor, tmp_path):
    unused = twice(lambda x: layers.fc(x, 3), fluid.data("other", [None, 3]))
    out = twice(lambda x: layers.cond(yes(), lambda: x * 2, lambda: x), x)
    pruned = fluid.default_main_program()._prune(out)
    assert [(block.idx, block.parent_idx) for block in pruned.blocks] == [(0, -1), (1, 0), (2, 1), (3, 1)]
    assert not pruned.all_parameters() and not pruned.global_block().has_var(unused.name)
    np.testing.assert_array_equal(executor.run(pruned, {"x": X}, [out])[0], X * 4)
    np.testing.assert_array_equal(executor.run(None, {"x": X}, [out], use_prune=True)[0], X * 4)

    fluid.io.save_inference_model(tmp_path, ["x"], out, executor)
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    np.testing.assert_array_equal(executor.run(program, {"x": X}, fetches)[0], X * 4)
    assert [path.name for path in tmp_path.iterdir()] == ["__model__"]


def weight(name):
    return layers.create_parameter([1], "float32", name, default_initializer=fluid.initializer.Constant(1))


def test_training_leaves_a_loops_results_and_skips_parameters_that_the_loss_does_not_need(x, executor):
    def step(x):
        layers.relu(x * weight("idle"))
        return x * weight("used") * 2

    out = twice(step, x * 1)
    _, pairs = fluid.optimizer.SGD(0.1).minimize(layers.mean(out))
    assert [parameter.name for parameter, _ in pairs] == ["used"]
    executor.run(fluid.default_startup_program())
    result, gradient = executor.run(feed={"x": X}, fetch_list=[out, "used@GRAD"])
    np.testing.assert_array_equal(result, X * 4)
    np.testing.assert_allclose(gradient, [16])


def test_two_losses_can_each_be_differentiated_through_one_loop(x, executor):
    scale = weight("scale")
    out = twice(lambda x: x * scale, x * 1)
    gradients = [fluid.backward.append_backward(loss)[0][1] for loss in (layers.mean(out), layers.reduce_sum(out))]
    executor.run(fluid.default_startup_program())
    np.testing.assert_allclose(executor.run(feed={"x": X}, fetch_list=gradients), [[4], [12]])


def test_each_branch_can_have_its_own_optimizer(x, executor):
    task, scale = fluid.data("task", [1], "int64"), weight("scale")
    shared = twice(lambda x: x * scale, x * 1)

    def train(loss, rate):
        fluid.optimizer.Momentum(rate, 0.9, regularization=fluid.regularizer.L2Decay(1)).minimize(loss)
        return loss

    loss = layers.switch_case(
        task, [lambda: train(layers.mean(shared), 0.1), lambda: train(layers.reduce_sum(shared), 1)]
    )
    main = fluid.default_main_program()
    for program, chosen, expected in [(main, 0, [2, 0.5]), (main, 1, [6, -12]), (main.clone(for_test=True), 1, [6, 1])]:
        executor.run(fluid.default_startup_program())
        results = executor.run(program, {"x": X, "task": np.array([chosen])}, [loss, scale])
        np.testing.assert_allclose(np.ravel(results), expected)


def test_stopping_a_memory_truncates_the_gradient(x, executor):
    rnn, scale, steps, start = layers.StaticRNN(), weight("scale"), layers.stack([x, x]), x * 1
    with rnn.step():
        memory = rnn.memory(start)
        memory.stop_gradient = True
        updated = memory * scale + rnn.step_input(steps)
        rnn.update_memory(memory, updated)
        rnn.output(updated)
    fluid.backward.append_backward(layers.reduce_sum(rnn()[1]))
    executor.run(fluid.default_startup_program())
    program = fluid.Program.parse_from_string(fluid.default_main_program().desc.serialize_to_string())
    np.testing.assert_allclose(executor.run(program, {"x": X}, ["scale@GRAD"])[0], [12])
