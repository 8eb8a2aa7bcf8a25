"""The graph's two general tools, apart from any operator: rewriting by rules, and differentiation."""

import numpy as np
from graphs import Function

from headrace import graph as g
from headrace.errors import Origin, Site
from headrace.graph.core import building, topological
from headrace.graph.rewrite import Pass, replace_values, rule
from headrace.graph.sources import Input


def variable(name):
    return Input(name, (2, 3), g.FLOAT32)()


def test_a_pass_merges_equal_subexpressions():
    x = variable("x")
    [total] = Pass()([g.exp(g.sin(x)) + g.exp(g.sin(x))])
    assert total.inputs[0] is total.inputs[1] and len(topological([total])) == 4


def test_rules_apply_until_none_does_and_keep_the_users_line():
    x, site = variable("x"), Site(Origin("train.py", 7), "layer")

    @rule(type(g.tanh(x).op))
    def tanh_to_sin_to_cos(op, source):
        return {g.tanh(x).op: g.sin(source), g.sin(x).op: g.cos(source)}.get(op)

    with building(site):
        y = g.exp(g.tanh(x))
    [rewritten] = Pass(tanh_to_sin_to_cos)([y])
    assert g.describe([rewritten]) == g.describe([g.exp(g.cos(x))])
    assert rewritten.inputs[0].site == site


def test_nothing_behind_a_replaced_value_remains():
    hidden, other = g.exp(variable("x")), variable("other")
    assert g.describe(replace_values([g.sin(hidden)], {hidden: other})) == g.describe([g.sin(other)])


def test_a_gradient_can_be_differentiated_again():
    def derivatives(x):
        ones = g.full(x.shape, 1, x.dtype)
        [first] = g.vjp({x * g.sin(x): ones}, [x])
        return [first, *g.vjp({first: ones}, [x])]

    x = np.linspace(-2, 2, 7)
    expected = [np.sin(x) + x * np.cos(x), 2 * np.cos(x) - x * np.sin(x)]
    np.testing.assert_allclose(Function(derivatives, ((7,), "float64")).interpreted([x]), expected, atol=1e-12)


def test_no_gradient_passes_a_stop_or_an_integer_or_reaches_an_unused_input():
    def gradients(x, unused):
        y = x * g.stop_gradient(x) + g.cast(g.cast(x, g.INT32), x.dtype)
        return g.vjp({y: g.full(y.shape, 1, y.dtype)}, [x, unused])

    x = np.float32([1.5, -2, 3])
    np.testing.assert_array_equal(Function(gradients, (3,), (3,)).interpreted([x, x]), [x, 0 * x])
