"""Showing graphs and values. `Print` is always tested compiled, where it could be folded away."""

import io

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.printing import Print, debugprint, pydotprint

x = T.vector("x")


def test_debugprint(capsys):
    (y := T.exp(x)).name = "y"
    debugprint(z := y * y + x)
    lines = [
        "add [id A] ''",
        " |mul [id B] ''",
        " | |exp [id C] 'y'",
        " | | |x [id D]",
        " | |exp [id C] 'y'",
        " |x [id D]",
    ]
    assert capsys.readouterr().out.splitlines() == lines
    assert debugprint(theano.function([x], z), file=io.StringIO()).getvalue().startswith("add [id A]")
    assert debugprint([z, x], 1, True, "str", "int") == f"add [id 0] <{x.type}> ''\nx [id 1] <{x.type}>\n"
    assert debugprint(y, file="str", ids="", stop_on_name=True) == "exp 'y'\n"
    assert "Inner graphs of the scan ops" in (text := debugprint(theano.map(T.tanh, x)[0], file="str"))
    assert " >tanh" in text and " > |x[t]" in text


def test_pp():
    assert theano.pp(T.tanh(T.dot(x, -x) * 2)) == "tanh(((x \\dot (-x)) * TensorConstant{2}))"


@pytest.mark.filterwarnings("ignore:.*deprecated - use")
def test_pydotprint(tmp_path):
    pydot = pytest.importorskip("pydot")
    pydotprint(theano.map(T.tanh, x)[0], tmp_path / "graph", format="dot", scan_graphs=True, var_with_name_simple=True)
    [graph] = pydot.graph_from_dot_file(tmp_path / "graph.dot")
    assert {'"x"', '"scan"', '"tanh"'} <= {node.get_label() for node in graph.get_nodes()}


def test_print_speaks_at_each_call_even_of_what_cannot_change(capsys):
    w = theano.shared(np.eye(2))
    f = theano.function([x], T.dot(x, Print("w", ["shape", "sum"])(w).T * 2) + Print("c")(T.constant(3)))
    for _ in range(4):
        assert f([1, 2]).tolist() == [5, 7]
        assert sorted(capsys.readouterr().out.splitlines()) == ["c __str__ = 3", "w shape = (2, 2)", "w sum = 2.0"]


def test_print_in_a_scan_passes_gradients():
    seen, rows = [], T.matrix()
    show = Print(global_fn=lambda op, value: seen.append(value.tolist()))
    products, _ = theano.scan(lambda row, product: show(product * row), rows, T.ones_like(rows[0]))
    f = theano.function([rows], T.grad(products.sum(), rows))
    assert f([[2, 3], [4, 5]]).tolist() == [[5, 6], [2, 3]]
    assert seen == [[2, 3], [8, 15]]
