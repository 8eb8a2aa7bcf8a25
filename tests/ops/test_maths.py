"""What samples cannot show: extreme inputs, and gradients that are partly missing."""

import numpy as np
import pytest
from ops.cases import FORWARD, Case, family, interpret, run

from headrace.errors import ProgramError
from headrace.ops import OPERATORS
from headrace.ops.samples import Sample, exactly, floats

ACTIVATIONS = [each for each in FORWARD if family(each) == "activations" and len(each.inputs) == 1]
FUNCTIONS = [*ACTIVATIONS, *(each for each in FORWARD if family(each) == "unary"), OPERATORS["sign"]]


def run_each(operators, x, runner):
    """The result and the gradient of each operator, from one Program."""
    cases = [Case(operator, Sample(x), prefix=f"{operator.type}/") for operator in operators]
    feeds = {name: array for case in cases for name, array in (case.feeds | case.cotangents).items()}
    found = runner([op for case in cases for op in case.ops], feeds, [name for case in cases for name in case.fetches])
    return {case.operator.type: [found[name] for name in case.fetches] for case in cases}


@pytest.mark.parametrize("runner", [interpret, run])
def test_activations_do_not_overflow_and_keep_nan(runner):
    x = exactly([-1e30, -1e4, -100, 100, 1e4, 1e30, np.nan])
    precise = run_each(ACTIVATIONS, x.astype(np.float64), interpret)
    for name, (out, gradient) in run_each(ACTIVATIONS, x, runner).items():
        assert np.isfinite(out[:-1]).all() and np.isfinite(gradient[:-1]).all(), name
        assert np.isnan(out[-1]), name
        np.testing.assert_allclose(out, precise[name][0], rtol=1e-6, atol=1e-7, err_msg=name)


def test_every_function_keeps_nan():
    for name, (out, _) in run_each(FUNCTIONS, exactly([np.nan]), interpret).items():
        assert np.isnan(out).all(), name


def test_a_product_with_a_zero_has_a_finite_gradient():
    case = Case(OPERATORS["reduce_prod"], Sample(exactly([[2, 0, 3], [0, 0, 5]]), dim=(1,)))
    feeds = case.feeds | {name: np.ones(2, np.float32) for name in case.cotangents}
    [gradient] = interpret(case.ops, feeds, case.gradients).values()
    np.testing.assert_array_equal(gradient, [[0, 6, 0], [0, 0, 0]])


def test_concat_takes_the_attributes_that_fluid_copies_from_a_split():
    case = Case(OPERATORS["concat"], Sample([exactly([1]), exactly([2, 3])], sections=(1, 2), num=2))
    [joined] = interpret([case.op], case.feeds, list(case.results)).values()
    assert joined.tolist() == [1, 2, 3]


def test_leaky_relu_refuses_a_gradient_that_its_output_does_not_decide():
    with pytest.raises(ProgramError, match=r"alpha=-0\.5"):
        Case(OPERATORS["leaky_relu"], Sample(floats(3), alpha=-0.5)).interpret()
