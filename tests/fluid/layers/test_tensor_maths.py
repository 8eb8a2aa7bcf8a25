"""Sorting, slicing, random integers and inverse functions, compiled and at sizes that the samples do not reach."""

import itertools
import re

import numpy as np
import pytest
from fluid.layers.describe import declare_inputs

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.fluid import layers


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_inverse_functions_are_within_4_ulp(executor, dtype):
    small = np.geomspace(1e-30, 1, 20_000)
    unit = np.concatenate([np.linspace(0, 1, 50_000), small, 1 - small])
    values = np.concatenate([unit, np.linspace(1, 9, 20_000), 1 / small, [np.inf, np.nan]])
    values = np.concatenate([values, -values]).astype(dtype)
    x = fluid.data("x", [-1], dtype)
    pairs = {layers.acos: np.arccos, layers.asin: np.arcsin, layers.atan: np.arctan, layers.log1p: np.log1p}
    results = executor.run(feed={"x": values}, fetch_list=[layer(x) for layer in pairs])
    for actual, reference in zip(results, pairs.values()):
        with np.errstate(all="ignore"):
            expected = reference(values.astype(np.longdouble)).astype(dtype)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite])
        assert np.max(np.abs(actual[finite] - expected[finite]) / np.spacing(np.abs(expected[finite]))) <= 4, reference


def test_sorting_and_unique_at_many_sizes(executor):
    x = fluid.data("x", [-1], "int64")
    fetches = [layers.argsort(x)[1], layers.argsort(x, descending=True)[1], *layers.unique_with_counts(x)]
    for size in (0, 1, 2, 3, 17, 64, 100_001):
        values = np.random.RandomState(size).randint(-size // 4 - 1, size // 4 + 1, size) + 2**60
        rising, falling, distinct, index, counts = executor.run(feed={"x": values}, fetch_list=fetches)
        np.testing.assert_array_equal(rising, np.argsort(values, kind="stable"))
        np.testing.assert_array_equal(falling, np.argsort(-values, kind="stable"))
        assert distinct.tolist() == list(dict.fromkeys(values.tolist()))
        np.testing.assert_array_equal(distinct[index], values)
        np.testing.assert_array_equal(counts, np.bincount(index))


BOUNDS = list(itertools.product([-9, -5, -1, 0, 2, 5, 2**31 - 1], [-9, -5, -1, 0, 3, 2**31 - 1], [-3, -1, 1, 2]))


def sliced(values, start, end, step):
    return values[start : None if end == -1 and step < 0 else end : step].tolist()


def test_strided_slice_is_pythons_for_constants(executor):
    x, values = fluid.data("x", [-1]), np.arange(5, dtype="float32")
    slices = [layers.strided_slice(x, [0], [start], [end], [step]) for start, end, step in BOUNDS]
    with interpreting():
        found = executor.run(feed={"x": values}, fetch_list=slices)
    assert [each.tolist() for each in found] == [sliced(values, *bounds) for bounds in BOUNDS]


def test_strided_slice_is_pythons_for_variables(executor):
    x, values, bounds = fluid.data("x", [-1]), np.arange(5, dtype="float32"), fluid.data("bounds", [3], "int32")
    out = layers.strided_slice(x, [0], *layers.split(bounds, 3))
    for each in BOUNDS:
        [found] = executor.run(feed={"x": values, "bounds": np.int32(each)}, fetch_list=[out])
        assert found.tolist() == sliced(values, *each), each


def test_random_integers_and_orders_are_evenly_spread(executor):
    fluid.default_main_program().random_seed = 1
    draws = [layers.randint(-2, 3, [10_000], seed=1), layers.randint(-(2**31), 2**31 - 1, [1000], seed=1)]
    small, wide, order = executor.run(fetch_list=[*draws, layers.randperm(10_000, seed=1)])
    np.testing.assert_allclose(np.bincount(small + 2), [2000] * 5, rtol=0.07)
    assert wide.min() < -2e9 and wide.max() > 2e9
    assert sorted(order) == list(range(10_000)) and abs(np.corrcoef(order, np.arange(10_000))[0, 1]) < 0.04


def test_every_order_can_be_drawn(executor):
    with interpreting():
        orders = executor.run(fetch_list=[layers.randperm(3, seed=seed) for seed in range(1, 61)])
    assert set(map(tuple, orders)) == set(itertools.permutations(range(3)))


def test_randn_draws_afresh_at_each_run(executor):
    noise = layers.randn([100], dtype="float64")
    first, second = (executor.run(fetch_list=[noise])[0] for _ in range(2))
    assert noise.name == "randn_0.tmp_0" and first.dtype == np.float64 and not np.array_equal(first, second)


def test_logsumexp_does_not_overflow(executor):
    x, values = fluid.data("x", [-1, 2]), np.float32([[1000, 1000], [-1000, -1001], [0, 1], [-np.inf, 2]])
    x.stop_gradient = False
    rows, kept, whole = layers.logsumexp(x, 1), layers.logsumexp(x, [-1], True), layers.logsumexp(x)
    assert (rows.name, kept.shape, layers.exp(x).name) == ("log_0.tmp_0", (-1, 1), "exp_3.tmp_0")
    fluid.backward.append_backward(layers.reduce_sum(rows))
    found = executor.run(feed={"x": values}, fetch_list=[rows, kept, whole, "x@GRAD"])
    expected = np.logaddexp(*values.astype("float64").T)
    for actual, wanted in zip(found, [expected, expected[:, None], expected[:1], np.exp(values - expected[:, None])]):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, strict=False)


def test_gradients_reach_only_the_inputs_that_want_them(executor):
    names = ["frozen", "second", "third", "factor"]
    frozen, second, third, factor = (fluid.data(name, [1] if name == "factor" else [-1, 2]) for name in names)
    second.stop_gradient = third.stop_gradient = factor.stop_gradient = False
    chosen = layers.multiplex([frozen, second, third], layers.assign(np.int32([[2], [0], [1]])))
    like = layers.expand_as(layers.crop(chosen, second), third)
    fluid.backward.append_backward(layers.reduce_sum(layers.scale(like, factor)))
    feed = dict.fromkeys(names, np.ones((3, 2), "float32")) | {"factor": np.float32([3])}
    gradients = executor.run(feed=feed, fetch_list=["second@GRAD", "third@GRAD"])
    assert [each[:, 0].tolist() for each in gradients] == [[0, 0, 3], [3, 0, 0]]


CUBE = np.arange(-3, 9, dtype="float32").reshape(2, 3, 2) % 3 - 1


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: layers.clamp(x, max=0.5), np.minimum(CUBE, 0.5)),
        (lambda x: layers.clamp(layers.cast(x, "int64"), min=0), np.maximum(CUBE, 0)),
        (lambda x: layers.concat(layers.nonzero(x, as_tuple=True), 1), np.argwhere(CUBE)),
        (lambda x: layers.roll(x, 5), np.roll(CUBE, 5)),
        (lambda x: layers.roll(x, [1, -4], [0, 1]), np.roll(CUBE, (1, -4), (0, 1))),
        (lambda x: layers.t(layers.size(x)), [12]),
        (
            lambda x: layers.pad2d(layers.unsqueeze(x, 0), layers.assign(np.int32([1, 0, 0, 2])))[0],
            np.pad(CUBE, [(0, 0), (1, 0), (0, 2)]),
        ),
        (lambda x: layers.rank(x), 3),
        (lambda x: layers.shape(layers.hash(layers.cast(x, "int64"), 10, 4)), [2, 3, 4, 1]),
        (lambda x: layers.crop_tensor(x, [1, layers.shape(x)[1] - 1, -1], [1, 0, 1]), CUBE[1:, :2, 1:]),
    ],
)
def test_gives(executor, call, expected):
    with interpreting():
        [result] = executor.run(feed={"x": CUBE}, fetch_list=[call(fluid.data("x", [-1, -1, 2]))])
    assert result.tolist() == np.asarray(expected).tolist()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        ("layers.clamp(x)", "needs min or max"),
        ("layers.t(x)", "x has more than two axes"),
        ("layers.eye(2, batch_shape=[0])", "batch_shape needs sizes from 1"),
        ("layers.randn([2], out=label)", "label is int64, not float32"),
        ("layers.crop(x)", "needs a size for each axis"),
        ("layers.roll(x, [1, 2])", "a shift for each axis"),
        ("layers.device.get_places(device_type='TPU')", "must be AUTO, CPU or CUDA"),
        ("layers.utils.convert_to_list([1, 2, 3], 2, 'stride')", "stride must be one int or a list of 2"),
        ("layers.utils.convert_to_list(['a', 2], 2, 'stride')", "stride must be one int"),
        ("layers.utils.convert_to_list(1.5, 2, 'stride')", "got 1.5"),
        ("layers.layer_function_generator.generate_layer_fn('split')", "does not give one variable"),
        ("layers.layer_function_generator.generate_activation_fn('rleu')", "does not have this operator"),
    ],
)
def test_refuses_at_the_users_line(call, text):
    with pytest.raises(ProgramError, match=re.escape(text)) as raised:
        eval(compile(call, "model.py", "eval"), declare_inputs(fluid))
    assert str(raised.value).startswith("model.py:1: ")
