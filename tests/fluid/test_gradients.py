"""`fluid.gradients`, gradients of gradients, and callbacks."""

import numpy as np
import pytest

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers

SHAPE = (3, 2, 4, 4)


def labels():
    return layers.assign(np.array([[0], [2], [1]]))


def in_a_branch(x):
    return layers.cond(layers.mean(x) < 9, lambda: layers.sin(x), lambda: x)


BODIES = {
    "conv2d": lambda x: layers.conv2d(x, 2, 3, stride=2, padding=1, act="tanh"),
    "conv2d_transpose": lambda x: layers.conv2d_transpose(x, 2, filter_size=2, stride=2, act="sigmoid"),
    "batch_norm": lambda x: layers.batch_norm(layers.conv2d(x, 2, 1), act="leaky_relu"),
    "layer_norm": lambda x: layers.layer_norm(x),
    "l2_normalize": lambda x: layers.l2_normalize(x, 1),
    "pool2d": lambda x: layers.pool2d(x * x, 2, "max", 2) / (2 + layers.pool2d(x, 2, "avg", 2)),
    "softmax_with_cross_entropy": lambda x: layers.softmax_with_cross_entropy(layers.fc(x, 3), labels()),
    "cross_entropy": lambda x: layers.cross_entropy(layers.fc(x, 3, act="softmax"), labels(), ignore_index=2),
    "views": lambda x: layers.matmul(layers.concat(layers.split(x, 2, 3)[::-1], 2), layers.reshape(x, [3, 2, 2, 8])),
}


def fed_input():
    x = fluid.data("x", (None, *SHAPE[1:]), "float64")
    x.stop_gradient = False
    return x


def assert_gradients_are_slopes(loss, x, executor):
    """Along one direction for `x` and for each parameter."""
    main, random = fluid.default_main_program(), np.random.default_rng(0)
    forward = main.clone()
    pairs = fluid.backward.append_backward(loss, [x, *(param for param in main.all_parameters() if param.trainable)])
    point = {var.name: random.uniform(-1, 1, SHAPE if var is x else var.shape) for var, _ in pairs}
    with interpreting():
        executor.run(fluid.default_startup_program())
        for name, gradient in zip(point, executor.run(main, point, [grad for _, grad in pairs])):
            step = 1e-6 * random.uniform(-1, 1, gradient.shape)
            up, down = (executor.run(forward, point | {name: point[name] + way}, [loss])[0] for way in (step, -step))
            assert np.sum(gradient * step) * 1e6 == pytest.approx((up - down)[0] * 5e5, rel=1e-5, abs=1e-7), name


@pytest.mark.parametrize("name", BODIES)
def test_a_gradient_can_be_differentiated(name, executor):
    x = fed_input()
    [slope] = fluid.gradients(layers.sin(BODIES[name](x)), x)
    assert_gradients_are_slopes(layers.mean(layers.square(slope)), x, executor)


def test_third_order_through_batch_norm(executor):
    x = fed_input()
    y = layers.batch_norm(x, act="tanh")
    for _ in range(2):
        [y] = fluid.gradients(layers.sin(y), x)
    assert_gradients_are_slopes(layers.mean(layers.square(y)), x, executor)


def test_each_order_of_a_power(executor):
    x = y = fed_input()
    y, found = x * x * x * x, []
    for _ in range(4):
        found.append(y := fluid.backward.calc_gradient(y, x))
    with interpreting():
        values = executor.run(feed={"x": np.full(SHAPE, 2.0)}, fetch_list=found)
    assert [np.unique(value).item() for value in values] == [32, 48, 48, 24]


def test_gradients_reach_target_gradients(executor):
    x = fed_input()
    [slope] = fluid.gradients(layers.exp(x), x, layers.cos(x))
    assert_gradients_are_slopes(layers.mean(slope), x, executor)


def test_a_target_may_lead_to_another_and_gradients_stop_where_told(executor):
    x, frozen = fed_input(), fluid.data("frozen", [1], "float64")
    double, blocked = x * 2, x * 100
    slope, nothing = fluid.gradients([double, double * 3 + blocked + frozen], [x, frozen], no_grad_set={blocked.name})
    with interpreting():
        [value] = executor.run(feed={"x": np.ones(SHAPE), "frozen": np.ones(1)}, fetch_list=[slope])
    assert nothing is None and np.unique(value).item() == 8


def test_a_branch_is_differentiated_once_and_no_more(executor):
    x = fed_input()
    [slope] = fluid.gradients(in_a_branch(x), x)
    with interpreting():
        np.testing.assert_allclose(executor.run(feed={"x": np.ones(SHAPE)}, fetch_list=[slope])[0], np.cos(1))
    with pytest.raises(ProgramError, match=r"conditional_block_grad.*a second time"):
        fluid.gradients(slope, x)


def test_a_routine_is_not_differentiated_twice(executor):
    scores, tags = fluid.data("scores", [None, 3], lod_level=1), fluid.data("tags", [None, 1], "int64", lod_level=1)
    scores.stop_gradient = False
    [slope] = fluid.gradients(layers.linear_chain_crf(scores, tags, fluid.ParamAttr("moves")), scores)
    feed = {"scores": np.ones((2, 3), "float32"), "tags": np.ones((2, 1), "int64")}
    with pytest.raises(ProgramError, match=r"linear_chain_crf_grad.*a second time"), interpreting():
        curvature = fluid.gradients(slope, scores)
        executor.run(fluid.default_startup_program())
        executor.run(None, {name: fluid.create_lod_tensor(x, [[2]], None) for name, x in feed.items()}, curvature)


def test_a_saved_model_can_give_second_derivatives(executor, tmp_path):
    x = fed_input()
    curvature = fluid.gradients(fluid.gradients(layers.sin(x), x), x)
    fluid.io.save_inference_model(tmp_path, ["x"], curvature, executor)
    program, _, fetches = fluid.io.load_inference_model(tmp_path, executor)
    np.testing.assert_allclose(executor.run(program, {"x": np.ones(SHAPE)}, fetches)[0], -np.sin(1))


def test_callbacks_follow_each_operator_and_may_add_their_own(executor):
    def halve(block, context):
        op = context["__current_op_desc__"]
        seen.append((op.type(), [context[name] for name in op.output_arg_names()]))
        block.append_op("scale", {"X": op.output("X@GRAD")}, {"Out": op.output("X@GRAD")}, {"scale": 0.5})

    x, seen = fed_input(), []
    [(_, slope)] = fluid.backward.append_backward(layers.reduce_sum(layers.square(x)), [x], callbacks=[halve])
    assert seen == [("reduce_sum_grad", ["square_0.tmp_0"]), ("square_grad", ["x"])]
    assert len(fluid.default_main_program().clone(for_test=True).global_block().ops) == 2
    with interpreting():
        assert np.unique(executor.run(feed={"x": np.ones(SHAPE)}, fetch_list=[slope])[0]).item() == 0.5


def test_bad_arguments_are_refused_before_any_change():
    x, other = fed_input(), fluid.data("other", [2], "float64")
    y = x * 2
    with fluid.program_guard(fluid.Program()):
        stranger = fed_input()
    before = str(x.block.program)
    for arguments, text in [
        (([], x), "targets must be one Variable or more"),
        ((y, "x"), "inputs must be one Variable or more"),
        ((y, x, [None, None]), "1 targets, but 2 target_gradients"),
        ((y, x, other), r"its gradient other is float64\[2\]"),
        ((y, stranger), "not in the program"),
    ]:
        with pytest.raises((ProgramError, TypeError), match=text):
            fluid.gradients(*arguments)
    assert str(x.block.program) == before
