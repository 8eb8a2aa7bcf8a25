"""The distributions of the random operators, and which draws repeat."""

import math

import numpy as np
import pytest
from ops.cases import Case, interpret

from headrace.execution import Step, interpreting
from headrace.ops import OPERATORS
from headrace.ops.samples import Sample
from headrace.program.desc import BlockDesc, ProgramDesc, VarDesc
from headrace.runtime.scope import Scope

COUNT = 100_000
ONES = np.ones((100, 1000), "float32")


def draw(op_type, *inputs, **attrs):
    case = Case(OPERATORS[op_type], Sample(*inputs, **attrs))
    return list(interpret([case.op], case.feeds, case.results).values())


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def truncated_cdf(x):
    return (normal_cdf(x) - normal_cdf(-2)) / (normal_cdf(2) - normal_cdf(-2))


def assert_distributed(numbers, cdf):
    """The Kolmogorov-Smirnov test at the 0.1% level, and no correlation between neighbours."""
    numbers = numbers.ravel().astype(np.float64)
    assert numbers.size == COUNT
    assert np.abs(cdf(np.sort(numbers)) - np.arange(COUNT) / COUNT).max() < 1.95 / math.sqrt(COUNT)
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 3.3 / math.sqrt(COUNT)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("op_type", "attrs", "cdf"),
    [
        ("uniform_random", {"min": -2, "max": 6}, lambda x: (x + 2) / 8),
        ("uniform_random_batch_size_like", {"min": -2, "max": 6}, lambda x: (x + 2) / 8),
        ("gaussian_random", {"mean": 1, "std": 3}, lambda x: normal_cdf((x - 1) / 3)),
        ("gaussian_random_batch_size_like", {"mean": 1, "std": 3}, lambda x: normal_cdf((x - 1) / 3)),
        ("truncated_gaussian_random", {"mean": 1, "std": 3}, lambda x: truncated_cdf((x - 1) / 3)),
    ],
)
def test_distribution(op_type, attrs, cdf, seed):
    inputs, rows = ([ONES], -1) if op_type.endswith("like") else ([], 100)
    [numbers] = draw(op_type, *inputs, shape=[rows, 1000], seed=seed, **attrs)
    assert_distributed(numbers, cdf)


def test_truncation_is_the_inverse_of_the_distribution():
    [uniform] = draw("uniform_random", shape=[COUNT], min=0, max=1, seed=3)
    [truncated] = draw("truncated_gaussian_random", shape=[COUNT], seed=3)
    assert np.abs(truncated).max() <= 2
    np.testing.assert_allclose(truncated_cdf(truncated.astype(np.float64)), uniform, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("implementation", "kept"), [("downgrade_in_infer", 1), ("upscale_in_train", 4)])
def test_dropout_keeps_its_share(implementation, kept):
    out, mask = draw("dropout", ONES, dropout_prob=0.75, dropout_implementation=implementation)
    assert mask.mean() == pytest.approx(0.25, abs=3.3 * math.sqrt(0.25 * 0.75 / COUNT))
    np.testing.assert_array_equal(out, mask * kept)


def runs(op_type, *inputs, **attrs):
    """For each of two new scopes, the results of two steps."""
    case = Case(OPERATORS[op_type], Sample(*inputs, **attrs))
    variables = {name: VarDesc(name) for name in [*case.feeds, *case.results]}
    program = ProgramDesc([BlockDesc(vars=variables, ops=[case.op])])
    with interpreting():
        step = Step(program, list(case.feeds), ["Out.result0"])
        return [[step.run(scope, inputs)[0].tobytes() for _ in range(2)] for scope in (Scope(), Scope())]


@pytest.mark.parametrize("op_type", ["uniform_random", "gaussian_random", "truncated_gaussian_random"])
def test_a_seed_always_gives_the_same_numbers(op_type):
    def distinct(seed):
        return {numbers for scope in runs(op_type, shape=[50], seed=seed) for numbers in scope}

    assert len(distinct(1)) == 1
    assert len(distinct(1) | distinct(2)) == 2
    assert len(distinct(0)) == 4


@pytest.mark.parametrize("seed", [0, 5])
def test_seeded_dropout_repeats_its_series_of_masks(seed):
    first, second = runs("dropout", ONES[0], fix_seed=True, seed=seed)
    assert first == second
    assert first[0] != first[1]


def test_unseeded_dropout_never_repeats():
    first, second = runs("dropout", ONES[0])
    assert len({*first, *second}) == 4
