"""Counts are exact, so these tests check those, and of times only how they relate to each other."""

import json
import os
import threading
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from execution.training import batch, counting_work
from fluid.programs import fresh
from legacy.launching import HEADRACE_RUN, launch, write

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import layers, profiler
from headrace.fluid.profiler import Profile
from headrace.runtime.profiling import task_log, timeline

DENSE = """\
x = fluid.data("x", [None, 24])
y = layers.fc(x, 40, act="relu")
y = layers.fc(y, 40)
"""
DENSE_FLOPS = 2 * (24 * 40 + 40 * 40)


def built(source, file="model.py"):
    """A function that runs the program on so many rows."""
    names, scope, executor = {"fluid": fluid, "layers": layers}, fluid.Scope(), fluid.Executor()
    with fresh(fluid):
        exec(compile(source, file, "exec"), names)
        main = fluid.default_main_program()
        executor.run(fluid.default_startup_program(), scope=scope)

    def run(rows, lengths=None):
        x = np.ones((rows, 24), "float32")
        x = x if lengths is None else fluid.create_lod_tensor(x, [lengths], fluid.CPUPlace())
        return executor.run(main, {"x": x}, [names["y"]], scope=scope, return_numpy=False)

    return run


def products(profile, by="line"):
    return {(row.name, str(row.origin)): row for row in profile.rows(by) if row.flops}


def tracks_of(path):
    """Each thread's events, which must be as Chrome's format has them: those on one track nest or keep apart."""
    records = json.loads(path.read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in records if each["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in (each for each in records if each["ph"] != "M"):
        assert event["ph"] == "X" and event["pid"] == records[0]["pid"] and event["ts"] >= 0 and event["dur"] >= 0
        tracks[names[event["tid"]]].append(event)
    for events in tracks.values():
        assert all(a["ts"] <= b["ts"] for a, b in pairwise(events))
        ends = []
        for event in events:
            start, end = round(event["ts"] * 1000), round(event["ts"] * 1000) + round(event["dur"] * 1000)
            ends = [each for each in ends if each > start]
            assert all(end <= each for each in ends)
            ends.append(end)
    return tracks


def test_rows_have_the_line_what_was_fused_and_the_costs_of_each_batch():
    run = built(DENSE)
    run(1)
    with Profile() as profile:
        run(5), run(300)
    run(7)
    first = products(profile)["mul", "model.py:2"]
    assert {"elementwise_add", "relu"} <= set(first.fused)
    assert (first.calls, first.flops) == (2, 2 * 305 * 24 * 40)
    assert 4 * 305 * (24 + 40) < first.bytes < 4 * 305 * (24 + 40) + 4 * 4 * 25 * 40
    assert first.shortest <= first.longest <= first.seconds and first.gflops > 0
    assert (profile.steps, profile.flops) == (2, 305 * DENSE_FLOPS)
    assert 4 * 300 * 40 <= profile.arena_bytes < 2 * 4 * 300 * 40


def test_a_profile_changes_no_result_and_compiles_nothing(classifier):
    expected = classifier.train()
    with counting_work() as work, Profile() as profile:
        assert classifier.train() == expected
    assert not work and profile.steps == 4
    assert {"conv2d", "conv2d_grad", "(interpreted)", "(python)"} <= {row.name for row in profile.rows()}


def test_a_cached_plan_shows_the_lines_of_the_program_that_is_running():
    built(DENSE.replace("\n", "; "), "one_line.py")(3)
    run = built("\n" + DENSE, "moved.py")
    with counting_work() as work, Profile() as profile:
        run(3)
    assert not work["traced"]
    assert set(products(profile)) == {("mul", "moved.py:3"), ("mul", "moved.py:4")}


def test_operators_on_one_line_share_a_row_unless_detail_is_asked_for():
    run = built(DENSE.replace("\n", "; "))
    with Profile() as profile:
        run(3)
    assert [row.calls for row in profile.rows() if row.flops] == [2]
    assert [row.detail for row in profile.rows("operator", None) if row.flops] == ["fc_0.tmp_0", "fc_1.tmp_0"]


RECURRENT = """\
x = fluid.data("x", [None, 24], lod_level=1)
rnn = layers.DynamicRNN()
with rnn.block():
    word, state = rnn.step_input(x), rnn.memory(shape=[24])
    new = layers.fc(state, 24) + word
    rnn.update_memory(state, new)
    rnn.output(new)
y = rnn()
"""


@pytest.mark.parametrize("rows_in_a_log", [1, 50, task_log.ROWS])
def test_a_loop_counts_each_pass_at_its_own_size_however_often_the_log_fills(monkeypatch, rows_in_a_log):
    monkeypatch.setattr(task_log, "ROWS", rows_in_a_log)
    run = built(RECURRENT)
    with Profile() as profile:
        run(43, [3, 30, 10])
    row = products(profile)["mul", "model.py:5"]
    assert (row.calls, row.flops, profile.steps) == (30, 2 * 43 * 24 * 24, 1)
    assert profile.arena_bytes >= 4 * 43 * 24


def test_a_long_run_keeps_all_its_totals_and_the_start_of_its_trace(monkeypatch, tmp_path):
    monkeypatch.setattr(timeline, "MOST_EVENTS", 100)
    run = built(DENSE)
    with Profile() as profile:
        for _ in range(200):
            run(2)
    profile.write_trace(tmp_path / "trace")
    events = tracks_of(tmp_path / "trace")["MainThread"]
    assert events[0]["name"] == "compiling" and "mul" in {event["name"] for event in events} and len(events) <= 100
    assert profile.flops == 400 * DENSE_FLOPS and "only the first" in profile.table()


def test_each_thread_has_a_track(tmp_path):
    run = built(DENSE)
    barrier = threading.Barrier(2)

    def work():
        barrier.wait()
        for _ in range(5):
            run(5000)

    other = threading.Thread(target=work, name="other")
    with Profile() as profile:
        other.start()
        work()
        other.join()
    profile.write_trace(tmp_path / "trace")
    tracks = tracks_of(tmp_path / "trace")
    assert profile.flops == 10 * 5000 * DENSE_FLOPS
    assert all("step" in {event["name"] for event in tracks[name]} for name in ("MainThread", "other"))
    lines = {event["args"]["line"] for events in tracks.values() for event in events if event["name"] == "mul"}
    assert lines == {"model.py:2", "model.py:3"}


def test_profiles_overlap_and_reset_without_disturbing_each_other():
    run = built(DENSE)
    with Profile() as outer:
        run(1)
        with Profile() as inner:
            run(10)
            inner.reset()
            run(100)
        run(1000)
    assert (outer.flops, inner.flops) == (1111 * DENSE_FLOPS, 100 * DENSE_FLOPS)


def test_interpreted_steps_are_shown_as_such():
    run = built(DENSE)
    with Profile() as profile, interpreting():
        run(1), run(1)
    assert {row.name: row.calls for row in profile.rows()}["(interpreted)"] == 2 and profile.steps == 0


def test_a_step_that_fails_is_reported_as_ever(classifier):
    feed = batch(4) | {"label": np.full((4, 1), 99)}
    with Profile() as profile, pytest.raises(ValueError, match="99"):
        classifier.step(classifier.new_scope(), feed)
    assert profile.steps == 0


@pytest.mark.parametrize(
    ("sorted_key", "column"), [("calls", 2), ("total", 3), ("ave", 5), ("min", 6), ("max", 7), (None, None)]
)
def test_fluids_profiler_prints_a_sorted_table_and_writes_a_trace(capsys, tmp_path, sorted_key, column):
    run = built(DENSE)
    with profiler.profiler("All", sorted_key, str(tmp_path / "profile")):
        run(9)
        profiler.reset_profiler()
        profiler.start_profiler("CPU")
        run(9), run(9)
    summary, _, heading, *lines = capsys.readouterr().out.splitlines()
    assert "Native steps: 2," in summary and "GFLOP/s" in heading
    rows = [line.split() for line in lines if line.startswith("mul")]
    values = [-float(row[column]) if column else row[1] for row in rows]
    assert len(values) == 2 and values == sorted(values)
    assert [event["name"] for event in tracks_of(tmp_path / "profile")["MainThread"]].count("step") == 2
    profiler.stop_profiler(), profiler.reset_profiler()
    assert not capsys.readouterr().out


@pytest.mark.parametrize("place", ["missing/profile", ".", "pipe"])
def test_a_trace_that_cannot_be_written_costs_only_a_warning(capsys, tmp_path, place):
    os.mkfifo(tmp_path / "pipe")
    with pytest.warns(match="cannot write the trace"), profiler.profiler("CPU", None, tmp_path / place, "OpDetail"):
        built(DENSE)(1)
    assert "mul fc_0.tmp_0" in capsys.readouterr().out
    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


@pytest.mark.parametrize("argument", ["state", "sorted_key", "tracer_option"])
def test_bad_arguments_are_refused_before_the_block(argument):
    with pytest.raises(ValueError, match=argument), profiler.profiler(**{"state": "CPU", argument: "fast"}):
        pytest.fail("the block ran")


def test_cuda_profiler_says_that_it_writes_nothing(tmp_path):
    with pytest.warns(match="writes nothing"), profiler.cuda_profiler(tmp_path / "out", "csv"):
        built(DENSE)(1)
    assert not list(tmp_path.iterdir())


def test_the_command_reports_once_however_the_script_ends(tmp_path):
    script = f"""\
import os, sys, numpy, paddle.fluid as fluid; from paddle.fluid import layers
{DENSE}
executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
executor.run(feed={{"x": numpy.ones((3, 24), "float32")}}, fetch_list=[y])
if os.fork() == 0:
    sys.exit()
os.wait()
print(sys.argv[1:])
os.chdir("..")
sys.exit(3)
"""
    write(tmp_path, {"train.py": script})
    status, output, errors = launch(tmp_path, *HEADRACE_RUN, "--profile", "train.py", "--profile")
    assert (status, output) == (3, "['--profile']\n")
    assert errors.count("Native steps: 1,") == 1 and "train.py:3" in errors and "(compiling)" in errors
    assert "mul" in {event["name"] for event in tracks_of(tmp_path / "headrace-trace.json")["MainThread"]}
