"""Passes that scripts write for themselves, on the nodes of an IrGraph."""

import shutil

import numpy as np
import pytest

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import layers
from headrace.fluid.framework import IrGraph


@pytest.fixture
def graph(executor):
    """Gives w * x, and then takes x from w, which begins as 3."""
    weight = layers.create_parameter([1], "float32", "w", default_initializer=fluid.initializer.Constant(3))
    x = fluid.data('x "é"', [1])
    layers.assign(weight * x, fluid.default_main_program().global_block().create_var(name="out"))
    layers.assign(weight - x, weight)
    executor.run(fluid.default_startup_program())
    return IrGraph(fluid.core.Graph(fluid.default_main_program().desc))


def named(nodes, name):
    return [node for node in sorted(nodes, key=lambda node: node.id()) if node.name() == name]


def run(graph, name):
    with interpreting():
        return fluid.Executor().run(graph.to_program(), {'x "é"': np.float32([2])}, [name])[0].item()


def scaled(graph, node, name):
    out = graph.create_var_node(name, node.type(), node.shape(), node.dtype())
    op = graph.create_op_node("scale", {"scale": 10}, {"X": node}, {"Out": out})
    graph.link_to(node, op)
    graph.link_to(op, out)
    return out


def test_each_value_of_a_variable_is_a_node(graph):
    before, after = named(graph.all_persistable_nodes(), "w")
    assert ([op.name() for op in before.outputs], before.inputs) == (["elementwise_mul", "elementwise_sub"], [])
    assert [op.name() for op in after.inputs] == ["assign"] and after.inputs[0].output("Out") == ["w"]
    assert [op.name() for op in graph.topology_sort()] == ["elementwise_mul", "assign", "elementwise_sub", "assign"]
    assert (len(graph.all_nodes()), len(graph.all_var_nodes()), graph.graph_num()) == (10, 6, 1)


def test_edits_reach_only_its_own_program(graph):
    [product], copy = named(graph.all_op_nodes(), "elementwise_mul"), graph.clone()
    weight = graph._find_node_by_name(product.inputs, "w")
    graph.update_input_link(weight, scaled(graph, weight, "tenfold"), product)
    assert len(fluid.default_main_program().global_block().ops) == len(copy.all_op_nodes()) == 4
    assert run(graph, "out") == 60
    product.set_type("elementwise_add")
    assert run(graph, "out") == 12


def test_a_new_reader_gets_the_value_that_it_is_linked_to(graph):
    before, after = named(graph.all_var_nodes(), "w")
    late = scaled(graph, before, "old")
    [update] = after.inputs
    graph.link_to(update, order := graph.create_control_dep_var())
    assert order.is_ctrl_var() and not graph.has_circle()
    graph.link_to(order, late.inputs[0])
    assert graph.has_circle()
    with pytest.raises(ValueError, match="the graph has a cycle"):
        graph.to_program()
    graph.safe_remove_nodes(order)
    scaled(graph, after, "new")
    assert (run(graph, "old"), run(graph, "new")) == (30, -10)


def test_removed_nodes_are_gone(graph):
    [out] = named(graph.all_var_nodes(), "out")
    graph.safe_remove_nodes({out, *out.inputs})
    assert not graph.to_program().global_block().has_var("out")
    with pytest.raises(ValueError, match="is not in this graph"):
        scaled(graph, out, "late")


def test_loops_are_kept(executor):
    count = layers.fill_constant([1], "int64", 0)
    [count] = layers.while_loop(lambda count: count < 3, lambda count: count + 1, [count])
    graph = IrGraph(fluid.core.Graph(fluid.default_main_program().desc))
    assert named(graph.all_op_nodes(), "while")
    with interpreting():
        assert executor.run(graph.to_program(), fetch_list=[count.name]) == [3]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_it_is_drawn(graph, tmp_path):
    graph.draw(tmp_path / "new", "a b", set(named(graph.all_op_nodes(), "assign")))
    text = (tmp_path / "new" / "a b.dot").read_text(encoding="utf-8")
    assert (text.count("->"), text.count("gold")) == (10, 2)
    assert (tmp_path / "new" / "a b.pdf").read_bytes().startswith(b"%PDF")
