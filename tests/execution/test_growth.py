"""The work of building and compiling grows no faster than the program. It is counted in calls, which repeat."""

import cProfile
import runpy
from pathlib import Path

import numpy as np
import pytest
from fluid.programs import fresh
from graphs import BATCH, Function, backend

from headrace import fluid
from headrace import graph as g
from headrace.backends.llvm.printer import print_kernel
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import Computation, lower, make_plan
from headrace.compiler.sums import add_pads_in_pairs
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.graph.facts import Facts
from headrace.graph.interpreter import interpret
from headrace.sizes import Symbol

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def calls(work, *arguments):
    with cProfile.Profile() as profile:
        work(*arguments)
    return sum(entry.callcount for entry in profile.getstats())


def assert_linear(work, size):
    """The third stretch of `size` takes about as many calls as the second. In quadratic work it takes 5 for each 3."""
    work(size)  # which fills the caches
    small, medium, large = (calls(work, size * times) for times in (1, 2, 3))
    assert large - medium < 1.12 * (medium - small), (small, medium, large)


def declare_parameters(count):
    with fresh(fluid):
        for _ in range(count):
            layers.create_parameter([2], "float32")


def equate_batches(count):
    facts, (first, *others) = Facts(), (Symbol(f"n{number}") for number in range(count))
    for other in others:
        facts.equate(first, other)


def equate_through_sums(count):
    """Each size reaches the next by two ways."""
    facts, whole = Facts(), Symbol("whole")
    for number in range(count):
        left, right, following = (Symbol(f"{name}{number}") for name in ("left", "right", "whole"))
        for size, symbol in ((left + right, whole), (following, left), (following, right)):
            facts.equate(size, symbol)
        whole = following


def split_and_join(count):
    plan = Function(
        lambda x: g.concat([-part for part in g.split(x, [16] * count, 1)], 1), (BATCH, 16 * count)
    ).kernels()
    for kernel in plan:
        for site in kernel.sites:
            repr(site)


def sum_of_pads(count):
    def build(*parts):
        first, *others = (g.pad(x, [(0, 0), (at, count - 1 - at)]) for at, x in enumerate(parts))
        return sum(others, first)

    return Function(build, *[(BATCH, 1)] * count)


def differentiate_each_layer(count):
    def build(x):
        for _ in range(count):
            y = g.tanh(handle := g.autodiff.alias(x)) * x
            [x] = g.vjp({y: y}, [handle])
        return x

    Function(build, (3,))


def update_after_checks(count):
    def build(at, *tables):
        return [x - g.reduce_sum(g.take_rows(x, g.check(at, at < 9 + n, "too far")), [0]) for n, x in enumerate(tables)]

    function = Function(build, ((2,), "int64"), *[(9,)] * count)
    lower(Computation(function.graph, function.inputs[1:], [BATCH]), Lowering(backend().target))


@pytest.mark.parametrize(
    ("work", "size"),
    [
        (declare_parameters, 100),
        (equate_batches, 100),
        (split_and_join, 150),
        pytest.param(lambda count: sum_of_pads(count).kernels(), 64, id="join_pads"),
        (differentiate_each_layer, 50),
        (update_after_checks, 100),
    ],
)
def test_calls_grow_no_faster_than_the_program(work, size):
    assert_linear(work, size)


def test_a_parameter_declared_twice_is_initialised_once(executor):
    for _ in range(2):
        layers.create_parameter([2], "float32", attr="shared")
    assert len(fluid.default_startup_program().global_block().ops) == 1


def test_an_equality_reaches_those_that_came_before():
    facts, (a, b, c) = Facts(), map(Symbol, "abc")
    facts.equate(2 * b, a)
    facts.equate(c + 1, b)
    facts.equate(c, 3)
    assert facts.equalities == {a: 8, b: 4, c: 3}


def test_an_equality_is_updated_once_however_many_ways_lead_to_it():
    assert calls(equate_through_sums, 12) < 5 * calls(equate_through_sums, 6)


def test_pads_added_in_pairs_have_the_same_sum():
    function = sum_of_pads(21)
    [paired] = add_pads_in_pairs(function.outputs)
    assert paired is not function.outputs[0]
    parts = function.draw(5)
    [total] = interpret(function.graph.rewritten(add_pads_in_pairs), parts, {BATCH: 5})
    np.testing.assert_array_equal(total, np.concatenate(parts, 1))


def unrolled(count, axis):
    def build(x, weights):
        state = g.full((BATCH, 20), 0.5, "float32")
        for word in g.split(x, [1] * count, axis):
            state = g.tanh(g.matmul(state, weights) / 8 + g.reshape(word, (BATCH, 20)))
        return state, *g.vjp({state: state}, [x])

    return Function(build, (BATCH, count, 20) if axis else (count, BATCH, 20), (20, 20))


@pytest.mark.parametrize("axis", [0, 1])
def test_the_steps_of_an_unrolled_net_share_their_kernels(axis):
    assert len(unrolled(128, axis).plan().objects) == len(unrolled(64, axis).plan().objects)
    unrolled(64, axis).check(batches=(1, 5, 19))


def test_layers_alike_share_the_kernels_for_their_packed_weights():
    def build(x, *weights):
        for each in weights:
            x = g.tanh(g.matmul(x, each))
        return x

    function, lowering = Function(build, (BATCH, 20), *[(20, 20)] * 4), Lowering(backend().target)
    section = lower(Computation(function.graph, [""], [BATCH], steady=function.inputs[1:]), lowering)
    packs, products = ([kernel for wave in waves for kernel in wave] for waves in (lowering.once, section.waves))
    assert [len({kernel.original or kernel for kernel in kernels}) for kernels in (packs, products)] == [1, 1]
    assert len({buffer for kernel in packs for buffer in kernel.writes}) == 4


@pytest.mark.slow
@pytest.mark.parametrize("job", ["slots", "tables", "sliced", "conditions", "rnn"])
def test_the_benchmarks_programs_train_as_on_the_interpreter(job, executor, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.chdir(tmp_path)
    prepare, size = runpy.run_path(str(BENCHMARKS / "growth.py"))["JOBS"][job]
    fluid.default_startup_program().random_seed = 1
    step = prepare(size)
    with interpreting(), fluid.scope_guard(fluid.Scope()):
        executor.run(fluid.default_startup_program())
        expected = [step(), step()]
    with fluid.scope_guard(fluid.Scope()):
        executor.run(fluid.default_startup_program())
        np.testing.assert_allclose([step(), step()], expected, rtol=1e-4)


def test_only_a_long_setup_is_spared_the_schedulers():
    def texts(count):
        printed = {}
        make_plan(unrolled(count, 1).computation, backend().target, lambda x, _: printed.setdefault(x, print_kernel(x)))
        return [kernel.name for kernel, text in printed.items() if "optnone" in text]

    assert (texts(8), texts(256)) == ([], ["setup"])
    unrolled(256, 1).check(batches=(1, 19))
