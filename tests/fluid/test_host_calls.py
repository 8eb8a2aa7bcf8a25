"""`py_func` and `Print`: Python that runs in the middle of a step."""

import re
from contextlib import nullcontext

import numpy as np
import pytest

from headrace import fluid
from headrace.execution.settings import interpreting

layers = fluid.layers
POINTS = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(autouse=True, params=[nullcontext, interpreting], ids=["compiled", "interpreted"])
def each_way(request):
    with request.param():
        yield


def variable(name, shape, dtype="float32", lod_level=0):
    block = fluid.default_main_program().current_block()
    return block.create_var(name=name, shape=shape, dtype=dtype, lod_level=lod_level)


def run(*fetches, x=POINTS, **options):
    return fluid.Executor().run(feed={"x": x}, fetch_list=list(fetches), **options)


def test_results_may_have_any_size_where_it_is_declared_to_vary():
    x, large, count = fluid.data("x", [None, 3]), variable("large", [-1]), variable("count", [1], "int64")
    layers.py_func(lambda a: (np.array(a)[np.array(a) > 6], a.shape()[0]), x * 2, [large, count])
    following = large + 1
    for points, expected in [(POINTS, [9, 11]), (POINTS[:1], []), (np.ones((1000, 3), "float32") * 4, [9] * 3000)]:
        assert [each.tolist() for each in run(following, count, x=points)] == [expected, [len(points)]]


def test_sequences_go_both_ways():
    def doubled(tensor):
        [lengths] = tensor.recursive_sequence_lengths()
        return fluid.create_lod_tensor(np.repeat(tensor, 2, 0), [[2 * n for n in lengths]], fluid.CPUPlace())

    out = layers.py_func(doubled, fluid.data("x", [None, 3], lod_level=1), variable("out", [-1, 3], lod_level=1))
    [sums] = run(layers.sequence_pool(out, "sum"), x=fluid.create_lod_tensor(POINTS, [[1, 1]], fluid.CPUPlace()))
    assert sums.tolist() == (2 * POINTS).tolist()


def test_a_gradient_in_python_trains_what_comes_before():
    def backward(y, dy):
        return np.array(dy) * (1 - np.square(y)), None

    x, weight = fluid.data("x", [None, 3]), layers.create_parameter([3], "float32")
    product, y = x * weight, variable("y", [-1, 3])
    layers.py_func(lambda a, b: np.tanh(a), [product, weight], y, backward, [product, weight])
    [(_, gradient)] = fluid.backward.append_backward(layers.reduce_sum(y))
    fluid.Executor().run(fluid.default_startup_program())
    start, result = run(weight, gradient)
    np.testing.assert_allclose(result, ((1 - np.tanh(POINTS * start) ** 2) * POINTS).sum(0), atol=1e-5)


def test_calls_run_once_each_and_in_order_though_nothing_reads_them():
    seen, x = [], fluid.data("x", [None, 3])

    def note(label, value):
        layers.py_func(lambda tensor: seen.append((label, np.array(tensor).flat[-1])), value, None)

    def body(step, grown):
        note("pass", step)
        return step + 1, layers.expand(grown, [200, 1])  # the arena runs out, and the step starts again

    note("first", layers.exp(x * 0))
    _, grown = layers.while_loop(lambda step, _: step < 3, body, [layers.zeros([1], "int64"), x])
    layers.cond(layers.reduce_sum(x) < 0, lambda: note("never", x), lambda: note("otherwise", x))
    note("last", x)
    run(layers.reduce_max(grown))
    assert seen == [("first", 1), ("pass", 0), ("pass", 1), ("pass", 2), ("otherwise", 5), ("last", 5)]


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_recurrent_net_prints_each_step_once_and_still_trains(capsys, is_dynamic):
    x = fluid.data("x", [None, 3], lod_level=1) if is_dynamic else fluid.data("x", [2, 1, 3])
    rnn = layers.DynamicRNN() if is_dynamic else layers.StaticRNN()
    with rnn.block() if is_dynamic else rnn.step():
        rnn.output(layers.fc(layers.Print(rnn.step_input(x), message="step"), 1, bias_attr=False))
    [(_, gradient)] = fluid.backward.append_backward(layers.reduce_sum(rnn()))
    fluid.Executor().run(fluid.default_startup_program())
    feed = fluid.create_lod_tensor(POINTS, [[2]], fluid.CPUPlace()) if is_dynamic else POINTS[:, None]
    assert run(gradient, x=feed)[0].ravel().tolist() == [3, 5, 7]
    assert re.findall("data: (.*)", capsys.readouterr().out) == ["0,1,2,", "3,4,5,"]


def test_an_exception_reaches_the_caller_and_changes_no_parameter():
    total = layers.create_global_var([1], 0, "float32", persistable=True)
    layers.increment(total)
    layers.py_func(lambda a: 1 / int(np.array(a).max()), fluid.data("x", [None, 3]), None)
    fluid.Executor().run(fluid.default_startup_program())
    with pytest.raises(ZeroDivisionError):
        run(x=POINTS * 0)
    assert run(total)[0] == 1


def test_a_function_may_run_another_program():
    inner = fluid.Program()
    with fluid.program_guard(inner):
        tripled = fluid.data("x", [None, 3]) * 3
    x, out = fluid.data("x", [None, 3]), variable("out", [-1, 3])
    layers.py_func(lambda a: fluid.Executor().run(inner, {"x": a}, [tripled]), x + 1, out)
    assert run(out + x)[0].tolist() == (4 * POINTS + 3).tolist()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros((2, 4), "int32"), r"the shape \[2, 4\] for out, which is \[-1, 3\]"),
        ((POINTS, POINTS), "2 values, not 1"),
        (POINTS, "float32 for out, which is declared int32"),
        (None, "result for out has the dtype object"),
    ],
)
def test_a_result_that_does_not_fit_is_refused(result, message):
    out = layers.py_func(lambda _: result, fluid.data("x", [None, 3]), variable("out", [-1, 3], "int32"))
    with pytest.raises(fluid.core.EnforceNotMet, match=rf"test_host_calls.py:\d+: .*{message}"):
        run(out)


def test_print_has_the_format_of_the_original(capsys):
    x = fluid.data("x", [None, 3], lod_level=1)
    x.stop_gradient = False
    fluid.backward.append_backward(layers.mean(layers.Print(x, message="hi", summarize=4)))
    run(x=fluid.create_lod_tensor(POINTS / 7, [[1, 1]], fluid.CPUPlace()))
    forward, backward = re.split(r"\d+\thi\tThe place is:CPUPlace\n", capsys.readouterr().out)[1:]
    data = "0,0.142857,0.285714,0.428571,"
    assert forward == f"Tensor[x]\n\tshape: [2,3,]\n\tdtype: f\n\tLoD: [[ 0,1,2, ]]\n\tdata: {data}\n"
    assert backward.startswith("Tensor[print_x_0.tmp_0@GRAD]") and backward.endswith("0.166667," * 4 + "\n")


def test_print_keeps_to_first_n_and_its_phase(capsys, request):
    x = fluid.data("x", [None, 3])
    layers.Print(x, first_n=2, message=request.node.name, print_tensor_name=False)
    layers.Print(x, print_phase="backward")
    for _ in range(4):
        run()
    printed = capsys.readouterr().out
    assert printed.count("data:") == 2 and "Tensor" not in printed
