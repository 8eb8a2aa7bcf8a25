"""`headrace caffe train`, `test` and `time`, whose logs other people's scripts read."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from caffe.recording import prototxt

NET = """constant: unforced
DummyData -> x label | dummy_data_param { shape { dim: 2 dim: 3 } shape { dim: 2 } data_filler { value: 1 } }
InnerProduct x -> y | inner_product_param { num_output: 2 }
Accuracy y label -> accuracy | include { phase: TEST }
SoftmaxWithLoss y label -> loss | loss_weight: 2"""
SOLVER = """net: "net.prototxt" base_lr: 0.1 lr_policy: "multistep" stepvalue: 2 gamma: 0.5 clip_gradients: 2.5
display: 2 average_loss: 2 test_iter: 2 test_interval: 4 test_compute_loss: true snapshot_prefix: "run" """
LOG = Path(__file__).with_name("recorded") / "train.txt"
GLOG_LINE = r"[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ (\S+:\d+)\] (.*)"
COMMAND = [sys.executable, "-m", "headrace", "caffe"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "net.prototxt").write_text(prototxt(NET))
    (tmp_path / "solver.prototxt").write_text(SOLVER + "max_iter: 4")
    return tmp_path


def run(folder, *words, command=COMMAND, status=0):
    done = subprocess.run([*command, *words], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done.stderr


def progress(log):
    """From "Solving" on, with numbers rounded and without the pace. Caffe's own places are kept where they are used."""
    lines = [f"{place if '=' in text else ''} {text}".strip() for place, text in re.findall(GLOG_LINE, log)]
    text = "\n".join(lines[next(at for at, line in enumerate(lines) if "Solving" in line) :])
    text = re.sub(r"\(\S+ iter/s, \S+s/", "(_ iter/s, _s/", re.sub(r"(?m)^Ignoring.*\n", "", text))
    return re.sub(r"\d\.\d{4,}", lambda number: f"{float(number[0]):.3f}", text).replace("Solving \n", "Solving\n")


def test_the_recorded_log_is_caffes(folder, real_caffe):
    log = run(folder, "train", "-solver", "solver.prototxt", command=[Path(real_caffe).with_name("caffe")])
    if not LOG.exists():
        LOG.write_text(progress(log))
    assert progress(log) == LOG.read_text()


def test_training_then_scoring_and_resuming(folder):
    (folder / "logs").mkdir()
    log = run(folder, "train", "--solver=solver.prototxt", "-gpu", "0", "-log_dir", "logs", "--alsologtostderr=true")
    assert progress(log) == LOG.read_text() == progress((folder / "logs" / "caffe.INFO").read_text())
    assert len(re.findall(r"(?m)^W.*runs on the CPU", log)) == 1

    scores = run(folder, "-model", "net.prototxt", "test", "-weights", "run_iter_4.caffemodel", "-iterations=2")
    last = re.findall(r"Test net output #\d: (.*)", log)[-2:]
    assert [text for _, text in re.findall(GLOG_LINE, scores)[-2:]] == last and "] Batch 1, accuracy = 1" in scores

    (folder / "solver.prototxt").write_text(SOLVER + "max_iter: 6")
    resumed = run(folder, "train", "-solver", "solver.prototxt", "-snapshot", "run_iter_4.solverstate")
    assert re.findall(r"Iteration (\d+), lr = (.*)", resumed) == [("4", "0.05")]


def test_signals_take_snapshots(folder):
    (folder / "solver.prototxt").write_text(SOLVER + "max_iter: 1000000000")
    command = [*COMMAND, "train", "-solver", "solver.prototxt"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        for awaited, number in ("lr =", signal.SIGHUP), ("Snapshotting solver", None), ("lr =", signal.SIGINT):
            assert any(awaited in line for line in process.stderr)
            if number:
                process.send_signal(number)
        assert "Optimization stopped early." in process.stderr.read()
    assert process.returncode == 0 and len(list(folder.glob("run_iter_*.solverstate"))) == 2


def test_timing(folder):
    log = run(folder, "time", "-model", "net.prototxt", "-iterations", "2")
    assert re.findall(r"\] innerproduct1\t(\w+): \S+ ms\.", log) == ["forward", "backward"]
    assert len(re.findall(r"Average (Forward pass|Backward pass|Forward-Backward): \S+ ms\.", log)) == 3


def test_a_fatal_error_carries_its_stack(folder):
    log = run(folder, "train", "-solver", "absent.prototxt", status=1)
    assert re.match(r"F\d{4} .*\] absent.prototxt: cannot read the solver definition.*\nTraceback", log)
    assert "required: --weights" in run(folder, "test", "-model", "net.prototxt", status=2)
