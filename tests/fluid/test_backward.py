import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.fluid.backward import append_backward


def overwritten_after_use(hidden):
    early = layers.square(hidden)
    layers.assign(hidden * 3, hidden)
    return layers.sin(hidden) * early


def summed_in_place(hidden):
    other = layers.tanh(hidden)
    layers.sums([hidden, other, hidden], out=hidden)
    return hidden * other


def squared_in_place_twice(hidden):
    for _ in range(2):
        hidden.block.append_op("square", {"X": hidden}, {"Out": hidden})
    return hidden


def reshaped_in_place(hidden):
    return layers.square(layers.reshape(layers.tanh(hidden), [-1], inplace=True))


def partly_used(hidden):
    _, middle, _ = layers.split(hidden, 3, 1)
    return middle * hidden[::-1, 1:2]


def incremented_in_place(hidden):
    total = layers.reduce_sum(hidden)
    return layers.square(total) * layers.increment(total, 2.0)


@pytest.mark.parametrize(
    "body",
    [
        overwritten_after_use,
        summed_in_place,
        squared_in_place_twice,
        reshaped_in_place,
        partly_used,
        incremented_in_place,
    ],
)
def test_gradient_is_the_slope(body, executor):
    x = layers.data("x", [2, 3], append_batch_size=False, dtype="float64", stop_gradient=False)
    loss = layers.mean(body(x * 0.5))
    forward = fluid.default_main_program().clone()
    [(_, gradient)] = append_backward(loss, [x])
    assert len(fluid.default_main_program().clone(for_test=True).global_block().ops) == len(forward.global_block().ops)

    point, step = np.random.default_rng(0).uniform(-1, 1, (2, 3)), 1e-6
    with interpreting():
        [actual] = executor.run(feed={"x": point}, fetch_list=[gradient])
        ends = [
            [executor.run(forward, {"x": point + sign * step * unit}, [loss])[0] for sign in (1, -1)]
            for unit in np.eye(6).reshape(6, 2, 3)
        ]
    np.testing.assert_allclose(actual.ravel(), [(up - down)[0] / (2 * step) for up, down in ends], atol=1e-8)


def test_a_stopped_part_of_a_split_has_a_gradient_of_zero(executor):
    x = layers.data("x", [2], stop_gradient=False)
    stopped, free = layers.split(x, 2)
    stopped.stop_gradient = True
    append_backward(layers.mean(stopped * free))
    assert executor.run(feed={"x": [[3, 5]]}, fetch_list=["x@GRAD"])[0].tolist() == [[0, 3]]


def test_a_loaded_inference_program_can_be_trained(executor, tmp_path):
    output = layers.fc(fluid.data("x", [None, 2]), 1, param_attr=fluid.initializer.Constant(1), bias_attr=False)
    executor.run(fluid.default_startup_program())
    fluid.io.save_inference_model(tmp_path, ["x"], [output], executor)
    program, _, [output] = fluid.io.load_inference_model(tmp_path, executor)
    startup = fluid.Program()
    with fluid.program_guard(program, startup), interpreting():
        fluid.optimizer.SGD(0.5).minimize(layers.mean(output), parameter_list=["fc_0.w_0"])
        executor.run(startup)
        [weights] = executor.run(program, {"x": [[1, 4]]}, ["fc_0.w_0"])
    assert weights.tolist() == [[0.5], [-1]]


def test_minimize_uses_the_programs_of_the_loss():
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup):
        loss = layers.mean(layers.fc(fluid.data("x", [None, 2]), 1))
    fluid.optimizer.Adam().minimize(loss, startup)
    assert main.global_block().ops[-1].type == "adam" and startup.global_block().has_var("fc_0.w_0_moment1_0")
    assert not list(fluid.default_main_program().list_vars()) + list(fluid.default_startup_program().list_vars())


def test_bad_arguments_are_refused_before_any_change():
    rows = layers.fc(fluid.data("x", [None, 2]), 1)
    loss = layers.mean(rows)
    before = str(loss.block.program)
    with pytest.raises(ProgramError, match=r"(?s)is float32\[-1, 1\].*layers\.mean"):
        append_backward(rows)
    with pytest.raises(ProgramError, match="no variable nope"):
        append_backward(loss, ["nope"])
    with pytest.raises(TypeError, match="callbacks"):
        append_backward(loss, callbacks=print)
    with pytest.raises(TypeError, match="no_grad_set"):
        append_backward(loss, no_grad_set="x")
    with pytest.raises(TypeError, match="grad_clip"):
        fluid.optimizer.SGD(0.1, grad_clip=object())
    with pytest.raises(ProgramError, match="epsilon"):
        fluid.optimizer.Adam(epsilon=loss)
    assert str(loss.block.program) == before


def test_a_loss_may_be_weighted_by_a_fed_number(executor):
    w = layers.create_parameter([2], "float32", default_initializer=fluid.initializer.Constant(3))
    weight = layers.reshape(layers.data("weight", [1]), [-1])
    loss = layers.reduce_sum(w * w) * weight
    assert loss.shape == (-1,)
    [(_, gradient)] = append_backward(loss)
    executor.run(fluid.default_startup_program())
    found = executor.run(feed={"weight": np.array([0.5], "float32")}, fetch_list=[loss, gradient])
    assert [each.tolist() for each in found] == [[9], [3, 3]]
    with pytest.raises(ProgramError, match=r"append_backward\(loss\)"):
        executor.run(feed={"weight": np.ones(2, "float32")}, fetch_list=[gradient])
