"""How many passes over memory a graph takes, how it is shared among threads, and when inputs are overwritten."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import BATCH, Function

from headrace import graph as g
from headrace.compiler.loops import prepare
from headrace.graph.indexing import Gather
from headrace.graph.reductions import Contract
from headrace.kernels.printing import describe
from headrace.kernels.statements import TransposeLanes, each_statement
from headrace.runtime.executable import CheckFailed
from headrace.sizes import evaluate


def names(function):
    return sorted(kernel.name for kernel in function.kernels())


def updating(function, *positions):
    """The last outputs overwrite the inputs at `positions`."""
    destinations = [""] * (len(function.outputs) - len(positions)) + [function.inputs[at] for at in positions]
    function.computation = replace(function.computation, destinations=destinations)
    return function


def test_an_elementwise_chain_is_one_kernel():
    def build(x, y):
        shared = g.tanh(x * y + 1)
        return g.exp(shared) - x, g.where(shared > 0, shared, y)

    assert len(Function(build, (BATCH, 33), (33,)).kernels()) == 1


def test_bias_and_activation_join_the_convolution():
    def build(x, filters, bias):
        y = g.maximum(g.convolve(x, filters, (1, 1), (), (1, 1)) + g.along_axis(bias, 1, 4), 0)
        return g.reduce_max(y, [1])

    assert names(Function(build, (BATCH, 3, 9, 9), (20, 3, 3, 3), (20,))) == ["arrange", "contract", "reduce"]


def test_an_optimizer_joins_the_weight_gradient_and_runs_in_place():
    def build(x, cotangent, weights, velocity):
        of_x, of_weights = g.vjp({g.matmul(x, weights): cotangent}, [x, weights])
        velocity = 0.9 * velocity + of_weights
        return of_x, weights - 0.1 * velocity, velocity

    function = updating(Function(build, (BATCH, 150), (BATCH, 70), (150, 70), (150, 70)), 2, 3)
    assert names(function) == ["contract", "contract"]
    arrays = function.draw(5)
    expected = function.interpreted([array.copy() for array in arrays])
    for got, want in zip([*function.compiled()(arrays), *arrays[2:]], expected):
        np.testing.assert_allclose(got, want, atol=1e-4)


def test_sums_over_one_tensor_share_a_pass():
    assert names(Function(lambda x: [g.reduce_sum(x, [1]), g.reduce_max(x * x, [1])], (BATCH, 300))) == ["reduce"]


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: (b, a),
        lambda a, b: (g.transpose(a, (1, 0)), g.matmul(b, b)),
        lambda a, b: (a + b, g.flip(a + b, [0]) * a),
    ],
    ids=["swap", "read elsewhere", "read later"],
)
def test_updates_see_the_old_values(build):
    function = updating(Function(build, (45, 45), (45, 45)), 0, 1)
    arrays = function.draw(5)
    expected = function.interpreted([array.copy() for array in arrays])
    function.compiled()(arrays)
    np.testing.assert_allclose(arrays, expected, atol=1e-4)


def test_no_input_changes_until_the_last_check_has_passed():
    def build(x, count):
        count = count + 1
        late = g.reduce_sum(g.matmul(x * count, x), [0])
        return g.check(late, late < 0, "positive"), x * 2, count

    function = updating(Function(build, (20, 20), (1,)), 0, 1)
    arrays = [np.ones((20, 20), "float32"), np.zeros(1, "float32")]
    with pytest.raises(CheckFailed):
        function.compiled()(arrays)
    assert (arrays[0] == 1).all() and arrays[1] == 0


def test_a_position_outside_a_tensor_reads_its_nearest_end():
    function = Function(lambda x, index: g.gather(x, index, 0), (4,), ((3,), "int64"))
    arrays = [np.arange(4, dtype="float32"), np.array([-(2**60), 2, 2**60])]
    assert function.compiled()(arrays)[0].tolist() == [0, 2, 3]


def test_a_very_deep_graph_compiles():
    def build(x):
        for step in range(1500):
            x = g.flip(x, [0]) + 1 if step % 2 else g.transpose(x, (1, 0))
        return x

    Function(build, (3, 3)).check()


@pytest.mark.parametrize(
    ("build", "shapes"),
    [(g.tanh, [(BATCH, 999)]), (g.reduce_sum, [(BATCH, 999)]), (g.matmul, [(BATCH, 300), (300, 300)])],
    ids=["map", "reduce", "matmul"],
)
def test_large_kernels_are_shared_and_small_ones_are_not(build, shapes):
    kernels = Function(build, *shapes).kernels(threads=32)
    small, large = (max(evaluate(each.tasks, {BATCH: batch}) for each in kernels) for batch in (1, 10_000))
    assert small == 1 and large >= 32


@pytest.mark.parametrize(
    ("batch", "names"), [(1, ["contract"]), (64, ["contract", "contract_total"]), (300, ["contract"])]
)
def test_a_dense_layer_shares_out_its_weights_while_that_moves_less_than_partial_sums(batch, names):
    function = Function(g.matmul, (BATCH, 200), (200, 190))
    assert [each.name for each in function.kernels(threads=2) if evaluate(each.tasks, {BATCH: batch})] == names
    function.check([batch], threads=2)


def test_graphs_and_kernels_print():
    function = Function(lambda x: g.reduce_sum(x * x, [1]), (BATCH, 100))
    assert g.describe(function.outputs).splitlines()[-2] == "%2: float32[n0] = Reduce(combiner='add', axes=(1,)) %1"
    text = describe(function.kernels()[0])
    assert "lanes of r0" in text and "in0[100*i0 + r0]" in text


@pytest.mark.parametrize("is_read_elsewhere", [False, True])
def test_rows_are_permuted_where_they_are_narrow(is_read_elsewhere):
    def build(x, weights, bias):
        wide, order = g.matmul(x, weights) + bias, g.fmod(g.iota([BATCH], 0) + 1, BATCH)
        out = g.tanh(g.permute_rows(wide, order, g.fmod(order + (2 * BATCH - 2), BATCH)))
        return [out, *g.vjp({out: out}, [x, weights, bias]), *[wide] * is_read_elsewhere]

    function = Function(build, (BATCH, 9), (9, 40), (40,))
    function.check(batches=(0, 1, 7))
    graph = prepare(function.graph)
    assert sum(isinstance(value.op, Contract) for value in graph.values) == 3
    assert [value.shape[1] for value in graph.values if isinstance(value.op, Gather)].count(40) == is_read_elsewhere


@pytest.mark.parametrize(
    ("shape", "perm"),
    [((70, 300), (1, 0)), ((17, 16), (1, 0)), ((3, 3, 45, 130), (3, 2, 0, 1)), ((BATCH, 19, 5, 67), (0, 3, 1, 2))],
)
def test_a_transposition_is_done_in_registers(shape, perm):
    function = Function(lambda x, y: y * 0.9 + g.transpose(x, perm), shape, tuple(shape[axis] for axis in perm))
    function.check(batches=(1, 4))
    assert any(isinstance(each, TransposeLanes) for each in each_statement(function.kernels()[0].body))


def test_an_empty_part_of_a_concatenation_writes_nothing():
    def joined(x, y):
        return g.concat([x, g.exp(g.slice_axis(y, 1, 0, 0))], 1)

    Function(joined, (BATCH, 1), (BATCH, 2)).check()
