"""Independent scans, such as the directions of a recurrent layer, each run on a thread."""

from contextlib import nullcontext

import numpy as np
import pytest
from graphs import BATCH, Function, assert_close

from headrace import fluid
from headrace import graph as g
from headrace.errors import ProgramError
from headrace.execution import Sequences, Step, interpreting
from headrace.fluid import layers
from headrace.runtime import executable
from headrace.runtime.plan import WALK, Wave
from headrace.runtime.profiling.profile import Profile


def three_ways(width):
    def build(x, *weights):
        def scanned(w, x):
            def step(time, states, parts):
                state = g.tanh(g.matmul(states[0], w) * 0.1 + parts[0])
                return [state], [state]

            return g.scan(step, [g.full((2, width), 0, "float32")], [x])[1][0]

        return list(map(scanned, weights, [x, x - g.reduce_mean(x), g.matmul(x, weights[0])]))

    return Function(build, (BATCH, 2, width), *[(width, width)] * 3)


def test_scans_are_the_tasks_of_one_launch():
    function = three_ways(8)
    launches = [launch for wave in function.plan().code if isinstance(wave, Wave) for launch in wave.launches]
    assert [len(launch.arguments) for launch in launches if launch.kernel == WALK] == [1 + 4]
    function.check(batches=(0, 1, 200))


@pytest.fixture(scope="module")
def both_ways():
    """Each way looks up rows by its state's largest element plus an offset, so that a check is inside the loops."""
    scope = fluid.Scope()
    with fluid.program_guard(main := fluid.Program(), startup := fluid.Program()):
        x, offset = fluid.data("x", [None, 48], lod_level=1), fluid.data("offset", [1], "int64")
        outputs = [layers.dynamic_gru(x, 16, is_reverse=True).name]
        rnn = layers.DynamicRNN()
        with rnn.block():
            row, state = rnn.step_input(x), rnn.memory(shape=[48])
            ids = layers.reshape(layers.argmax(state, 1), [-1, 1]) + offset
            rnn.update_memory(state, following := row + layers.embedding(ids, [48, 48]))
            rnn.output(following)
        outputs.append(rnn().name)
    fluid.Executor().run(startup, scope=scope)
    step = Step(main._desc, ["x", "offset"], outputs, threads=2)

    def run(lengths, offset=0):
        rows = np.random.default_rng(0).normal(size=(sum(lengths), 48)).astype("float32")
        fed = [Sequences(rows, [np.cumsum([0, *lengths])]), np.array([offset])]
        return [each.rows for each in step.run(scope, fed)]

    run([1])
    assert WALK in repr(step._latest[1]._plan.code)
    return run


@pytest.mark.parametrize("lengths", [[1], [0, 9, 3, 0, 40], [3] * 3000])
def test_results_are_those_of_taking_turns(both_ways, lengths, monkeypatch):
    monkeypatch.setattr(executable, "_idle_workspaces", [])
    monkeypatch.setattr(executable, "_FIRST_ARENA_BYTES", 1024)  # so that the loops run out of memory
    results = []
    for context in (nullcontext(), Profile(), interpreting()):
        with context:
            results.append(both_ways(lengths))
    np.testing.assert_equal(results[0], results[1])
    assert_close(results[0], results[2])


def test_a_failure_in_one_of_them_is_reported(both_ways):
    with pytest.raises(ProgramError, match="lookup_table"):
        both_ways([4, 2], offset=48)
