"""Building small loops, running the default program, and looking at its graph."""

import numpy as np

from headrace import fluid
from headrace.execution import interpreting, step
from headrace.fluid import layers


def integer(value):
    return layers.fill_constant([1], "int64", value)


def repeat(count, body):
    """`body(i)` for each i below the variable or number `count`."""
    i, count = integer(0), integer(count) if isinstance(count, int) else count
    going = layers.less_than(i, count)
    with layers.While(going).block():
        body(i)
        layers.less_than(layers.increment(i), count, cond=going)


def sequences(rows, *lengths):
    tensor = fluid.LoDTensor()
    tensor.set(rows, fluid.CPUPlace())
    tensor.set_recursive_sequence_lengths(list(lengths))
    return tensor


def start():
    fluid.Executor().run(fluid.default_startup_program())


def compiled(fetches, **feed):
    return fluid.Executor().run(feed=feed, fetch_list=fetches, return_numpy=False)


def interpreted(fetches, **feed):
    with interpreting():
        return compiled(fetches, **feed)


def arrays(fetches, **feed):
    return list(map(np.array, interpreted(fetches, **feed)))


def traces(monkeypatch):
    """A list that gains the graph of each step that is interpreted from now on."""
    graphs, interpret = [], step.interpret
    monkeypatch.setattr(step, "interpret", lambda graph, inputs: graphs.append(graph) or interpret(graph, inputs))
    return graphs


def nodes(graph, kind):
    return [value.op for value in graph.values if isinstance(value.op, kind)]
