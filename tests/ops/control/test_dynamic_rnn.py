"""DynamicRNN is one scan, which agrees with the general loop."""

import numpy as np
import pytest
from ops.control.running import arrays, compiled, nodes, sequences, start, traces

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import native
from headrace.fluid import layers
from headrace.graph.indexing import Gather
from headrace.graph.loops import Loop
from headrace.graph.reductions import Contract
from headrace.graph.scans import Scan
from headrace.ops.control import dynamic_rnn, loops


def words(lengths):
    return sequences(np.random.RandomState(0).randint(7, size=(sum(lengths), 1)), lengths)


def model(attends):
    """Returns what to fetch: the outputs and the gradients."""
    fluid.default_startup_program().random_seed = 1  # with some weights, 40 steps amplify rounding a thousandfold
    ids, rnn = fluid.data("ids", [None, 1], "int64", lod_level=1), layers.DynamicRNN()
    source = layers.embedding(ids, [7, 3])
    with rnn.block():
        inputs = [layers.embedding(rnn.step_input(ids), [7, 3]), rnn.step_input(source)]
        inputs.append(memory := rnn.memory(shape=[3], value=0.1))
        if attends:
            whole = rnn.static_input(source)
            inputs.append(layers.sequence_pool(whole * layers.sequence_expand(memory, whole), "sum"))
        hidden = layers.fc(inputs, 3, act="tanh")
        rnn.update_memory(memory, hidden)
        rnn.output(hidden)
    pairs = fluid.backward.append_backward(layers.reduce_sum(layers.sin(rnn())))
    start()
    return [rnn(), *(gradient for _, gradient in pairs)]


def test_a_step_holds_only_what_depends_on_the_memory(monkeypatch):
    fetches = model(attends=False)
    graphs = traces(monkeypatch)
    arrays(fetches, ids=words([2, 3]))
    forward, backward = nodes(graphs[0], Scan)
    assert not nodes(graphs[0], Loop)
    for body in (forward.body, backward.body):
        assert (len(nodes(body, Contract)), nodes(body, Gather), body.measures, body.checks) == (1, [], {}, ())


@pytest.mark.parametrize("lengths", [[2, 4, 1, 4], [0, 3, 0, 1], [0, 0]])
def test_the_general_loop_agrees(lengths, monkeypatch):
    def refuse(call):
        raise dynamic_rnn.NotAScan

    fetches = model(attends=True)
    graphs = traces(monkeypatch)
    scanned = arrays(fetches, ids=words(lengths))
    monkeypatch.setattr(loops, "as_scan", refuse)
    for actual, expected in zip(arrays(fetches, ids=words(lengths)), scanned):
        np.testing.assert_allclose(actual, expected, atol=1e-6, strict=True)
    assert [len(nodes(graph, Scan)) for graph in graphs] == [2, 0]


def test_all_batches_share_one_compilation(monkeypatch):
    fetches, made, trace = model(attends=True), [], native.trace
    monkeypatch.setattr(native, "trace", lambda *arguments: made.append(arguments) or trace(*arguments))
    for lengths in ([2, 4, 3], [1], [0, 40, 0, 1], [0], []):
        for actual, expected in zip(compiled(fetches, ids=words(lengths)), arrays(fetches, ids=words(lengths))):
            np.testing.assert_allclose(np.array(actual), expected, rtol=1e-3, atol=1e-4, strict=True)
    assert len(made) == 1


@pytest.mark.parametrize(
    ("second", "rows", "message"),
    [([3, 2], 2, "must be as long as the rank table's"), ([2, 3], 1, "too few rows|do not fit each other")],
)
def test_inputs_must_fit_the_sequences(second, rows, message):
    a, b = (fluid.data(name, [None, 1], "int64", lod_level=1) for name in "ab")
    first, rnn = fluid.data("first", [None, 1], "int64"), layers.DynamicRNN()
    with rnn.block():
        total = rnn.step_input(a) + rnn.step_input(b) + (memory := rnn.memory(first))
        rnn.update_memory(memory, total)
        rnn.output(total)
    with pytest.raises(ProgramError, match=message):
        arrays([rnn()], a=words([2, 3]), b=words(second), first=np.zeros([rows, 1], "int64"))
