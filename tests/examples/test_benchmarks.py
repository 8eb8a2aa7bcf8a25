"""The benchmarks still run. What they measure is not judged here."""

import json
import math
import re
import shutil
import sys
from pathlib import Path

import pytest
from legacy.launching import HEADRACE_RUN, launch, printed

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_a_workload_reports_what_the_comparison_needs(tmp_path):
    [line] = printed(tmp_path, *HEADRACE_RUN, BENCHMARKS / "with_fluid.py", "mlp", "width=9", "--seconds=0")
    report = json.loads(line)
    assert set(report) == {"step_ms", "first_step_s", "peak_mb", "losses", "changes", "flops"}
    assert report["flops"] == pytest.approx(2 * 64 * (2 * 784 * 9 + 3 * 9 * 9 + 3 * 9 * 10), rel=1e-3)
    assert report["losses"] == pytest.approx([math.log(10)] * 3, rel=0.1)
    assert [any(change) for change in report["changes"].values()] == [True] * 3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llvm-mca-19"), reason="needs llvm-19")
def test_arm_loops_finds_a_loop_in_every_layer(tmp_path):
    _, *layers = printed(tmp_path, sys.executable, BENCHMARKS / "arm_loops.py")
    shares = [float(share) for line in layers for share in re.findall(r"([\d.]+)%", line)]
    assert len(shares) == 3 * len(layers) > 0 and all(0 < share <= 100 for share in shares)


@pytest.mark.slow
def test_overhead_prints_every_figure(tmp_path):
    _, *figures = printed(tmp_path, *HEADRACE_RUN, BENCHMARKS / "overhead.py", "mlp", "--rounds=1")
    assert [re.fullmatch(r".* [\d.]+ (\w+)", line)[1] for line in figures] == ["us", "ms", "ms", "ms"]


@pytest.mark.slow
def test_sharing_prints_the_share_of_each_job(tmp_path):
    _, output, errors = launch(tmp_path, *HEADRACE_RUN, BENCHMARKS / "long_jobs.py", "sharing", "mlp", "--seconds=0.1")
    assert re.search(r"^mlp .* two keep \d+% and \d+%$", output, re.MULTILINE) and not errors


@pytest.mark.slow
def test_scaling_compares_a_ring_with_independent_copies(tmp_path):
    *_, last = printed(tmp_path, sys.executable, BENCHMARKS / "scaling.py", "ring", "mlp", "--runs=1", "--peers=")
    assert re.fullmatch(r"headrace ring +[\d.]+ ms a step.*", last)


@pytest.mark.slow
def test_inference_is_checked_against_a_peer(tmp_path, monkeypatch):
    monkeypatch.delenv("PEER_PYTHON", raising=False)
    flags = ["--peers=onnxruntime", "--batches=3", "--rounds=1", "--seconds=0"]
    _, line, _ = printed(tmp_path, sys.executable, BENCHMARKS / "inference.py", "tagger", *flags)
    assert re.fullmatch(r"tagger +batch +3: +headrace [\d.]+ ms +onnxruntime [\d.]+ ms +[\d.]+x", line)


@pytest.mark.slow
def test_growth_prints_both_sizes_and_their_ratios(tmp_path):
    _, _, *rows = printed(tmp_path, sys.executable, BENCHMARKS / "growth.py", "theano", "--times=2")
    usual, large, ratios = ([float(figure) for figure in row[18:].split()] for row in rows)
    assert len(usual) == len(large) == 7 and ratios[-1] == pytest.approx(large[-1] / usual[-1], abs=0.06)
