"""What samples cannot show of the network operators: ties, ignored and bad labels, and sizes that change."""

from unittest.mock import patch

import numpy as np
import pytest
from ops.cases import CASES, Case, assert_close, declare, family, interpret
from ops.structure import ADAPTERS, densifying

from headrace.errors import ProgramError
from headrace.execution.dataflow import RANDOM_STATE, analyse
from headrace.execution.trace import trace
from headrace.graph.interpreter import interpret as evaluate_graph
from headrace.ops import OPERATORS
from headrace.ops.samples import Sample, floats
from headrace.program.desc import BlockDesc, VarDesc
from headrace.sizes import Symbol, evaluate

FAMILIES = "batch_norm borders classification convolution embedding losses normalization pooling random".split()  # noqa: SIM905
NOT_BATCHED = {"Filter", "Scale", "Bias", "Mean", "Variance", "W", "PriorDist"}


def case_of(op_type, *inputs, **attrs):
    return Case(OPERATORS[op_type], Sample(*inputs, **attrs), label="model.py")


@pytest.mark.parametrize(
    ("attrs", "chosen"),
    [
        ({"ksize": [2, 2], "strides": [2, 2]}, [(0, 0), (0, 2), (2, 0), (2, 2)]),
        ({"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}, [(0, 0), (0, 1), (1, 0), (1, 1)]),
        ({"ksize": [1, 1], "global_pooling": True}, [(0, 0)]),
        ({"ksize": [3, 1], "adaptive": True}, [(0, 0), (1, 0), (2, 0)]),
    ],
)
@pytest.mark.parametrize("op_type", ["pool2d", "max_pool2d_with_index"])
def test_only_the_first_maximum_gets_the_gradient(op_type, attrs, chosen):
    kind = {"pooling_type": "max"} if op_type == "pool2d" else {}
    case = case_of(op_type, np.zeros((1, 1, 4, 4), "float32"), **attrs, **kind)
    expected = np.zeros((4, 4), "float32")
    expected[tuple(zip(*chosen))] = case.cotangents["Out.result0@GRAD"].ravel()
    np.testing.assert_array_equal(case.interpret()["X.0@GRAD"][0, 0], expected)


def test_an_average_of_nothing_but_padding_is_zero():
    attrs = {"ksize": [1, 2], "strides": [1, 2], "paddings": [0, 1], "ceil_mode": True}
    results = case_of("pool2d", np.ones((1, 1, 1, 3), "float32"), pooling_type="avg", **attrs).interpret()
    assert results["Out.result0"].ravel().tolist() == [1, 1, 0]
    assert np.isfinite(results["X.0@GRAD"]).all()


@pytest.mark.parametrize("ignored", [-100, 1])
@pytest.mark.parametrize("op_type", ["softmax_with_cross_entropy", "cross_entropy", "cross_entropy2"])
def test_an_ignored_row_has_no_loss_and_no_gradient(op_type, ignored):
    case = case_of(op_type, floats(3, 4, low=0.1), np.array([[0], [ignored], [3]]), ignore_index=ignored)
    results, [loss], [gradient] = case.interpret(), case.cotangents, case.gradients
    for name in (loss.removesuffix("@GRAD"), gradient):
        assert results[name].any(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize("op_type", ["softmax_with_cross_entropy", "cross_entropy", "cross_entropy2", "lookup_table"])
def test_the_gradient_alone_checks_its_indices(op_type):
    case = case_of(op_type, floats(4, 4, low=0.1), np.array([[0], [1], [4], [2]]))
    forward = {name: np.ones(value.shape, value.dtype) for name, value in case.results.items()}
    with pytest.raises(ProgramError, match=r"model.py: .* 4 at \[2, 0\] is outside \[0, 4\)"):
        interpret(case.backward, case.feeds | case.cotangents | forward, case.gradients)


def test_an_empty_batch_leaves_the_running_statistics_alone():
    case = case_of("batch_norm", floats(0, 3, 2, 2), *[floats(3, low=0.5)] * 4)
    results = case.interpret()
    for name in ("Mean.0", "Variance.0"):
        np.testing.assert_array_equal(results[name], case.feeds[name])
    assert not results["Scale.0@GRAD"].any()


def resized(case, sizes):
    """The case with other sizes on some axes of its data. An input that broadcasts on purpose stays as it is."""
    slots = dict(zip((slot.name for slot in case.operator.inputs), case.sample.inputs))
    rows = next(len(case.feeds[f"{slot}.0"]) for slot in slots if slot not in NOT_BATCHED)

    def resize(slot, given):
        array = case.feeds.get(f"{slot}.0")
        if array is None or slot in NOT_BATCHED or len(array) != rows:
            return given
        return np.resize(array, [sizes.get(axis, size) for axis, size in enumerate(array.shape)])

    return Case(case.operator, Sample(*(resize(*each) for each in slots.items()), **case.sample.attrs))


@patch.dict(OPERATORS, ADAPTERS)
def assert_one_trace_serves(case, first, *others):
    """Trace with symbols wherever `first` and `others[0]` differ, then run at each of `others`."""

    def feeds_of(each):
        return each.feeds | each.cotangents

    traced, varied = resized(case, first), resized(case, others[0])
    variables = {name: VarDesc(name) for op in traced.ops for name in op.output_names()}
    variables |= {name: declare(name, array, False) for name, array in feeds_of(traced).items()}
    ops = [*traced.ops, *map(densifying, traced.fetches)]
    flow = analyse(BlockDesc(vars=variables, ops=ops), list(feeds_of(traced)), traced.fetches)
    state = {RANDOM_STATE: np.array([7, 0], np.int64)}
    shapes = {
        name: tuple(
            size if size == other else Symbol(f"{name}:{axis}")
            for axis, (size, other) in enumerate(zip(array.shape, (feeds_of(varied) | state)[name].shape))
        )
        for name, array in (feeds_of(traced) | state).items()
    }

    def bindings(arrays):
        pairs = (pair for name, array in arrays.items() for pair in zip(shapes[name], array.shape))
        return {symbol: size for symbol, size in pairs if isinstance(symbol, Symbol)}

    arrays = feeds_of(traced) | state
    graph = trace(flow, [(arrays[name].dtype, shapes[name]) for name in flow.inputs], bindings(arrays))
    for sizes in others:
        other = resized(case, sizes)
        arrays = feeds_of(other) | state
        assert [guard for guard in graph.guards if evaluate(guard, bindings(arrays)) < 0] == [], sizes
        results = dict(
            zip(flow.fetches, evaluate_graph(graph.graph, [arrays[name] for name in flow.inputs], bindings(arrays)))
        )
        for name, expected in other.interpret().items():
            assert_close(results[name], expected, name)


def has_data(case):
    return any(not name.startswith("ShapeTensor") for name in case.feeds)


def each_case(families):
    cases = [case for case in CASES if family(case.operator) in families and has_data(case)]
    return pytest.mark.parametrize("case", cases, ids=[case.label for case in cases])


@each_case(FAMILIES)
@pytest.mark.parametrize("first", [1, 9])
def test_one_trace_serves_any_batch(case, first):
    assert_one_trace_serves(case, {0: first}, {0: 5}, {0: 1}, {0: 0})


@each_case(["borders", "convolution", "pooling"])
def test_one_trace_serves_other_image_sizes(case):
    if "output_size" in case.attrs:
        case = case_of(case.operator.type, *case.sample.inputs, **case.sample.attrs | {"output_size": []})
    height = 1 if case.sample.attrs.get("data_format") in ("NHWC", "NDHWC") else 2
    assert_one_trace_serves(
        case, *({height: rows, height + 1: columns} for rows, columns in [(8, 8), (13, 19), (6, 9)])
    )
