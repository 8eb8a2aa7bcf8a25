"""The solvers take Caffe's steps, whether or not they keep blobs, and stop and resume as it does."""

import os
import re
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from caffe.recording import SOLVERS, filled, prototxt, solver_file, trained, weights_of
from caffe.test_recorded_nets import assert_recorded
from numpy.testing import assert_allclose, assert_array_equal

from headrace import caffe
from headrace.errors import ProgramError
from headrace.program.caffe.weights import read_state, write_state

each_format = pytest.mark.parametrize("suffix", ["", ".h5"])


def snapshotting(folder, kind="Adam", suffix="", more=""):
    form = "HDF5" if suffix else "BINARYPROTO"
    return solver_file(folder, kind, f'snapshot_prefix: "{folder}/run" snapshot_format: {form} {more}')


@pytest.mark.parametrize("kind", SOLVERS)
def test_five_steps_at_once(kind, tmp_path):
    solver = caffe.get_solver(solver_file(tmp_path, kind))
    assert type(solver).__name__ == f"{kind}Solver"
    assert_recorded(trained(solver), kind)


@pytest.mark.parametrize("kind", SOLVERS)
@pytest.mark.usefixtures("compiled_if_thorough")
def test_five_single_steps(kind, tmp_path):
    assert_recorded(trained(caffe.get_solver(solver_file(tmp_path, kind)), [1] * 5), kind)


@each_format
def test_resuming_repeats_the_run(tmp_path, suffix, interpreted):
    path = snapshotting(tmp_path, suffix=suffix, more="snapshot: 2")
    expected = trained(caffe.get_solver(path), [2, 3])
    moved = tmp_path / "moved"
    moved.mkdir()
    for file in tmp_path.glob("run_iter_2.*"):
        file.rename(moved / file.name)
    solver = caffe.get_solver(path)
    filled(solver.net)
    solver.restore(moved / f"run_iter_2.solverstate{suffix}")
    solver.step(3)
    for name, blob in weights_of(solver.net).items():
        assert_array_equal(blob.data, expected[f"weight {name}"])


_EXCHANGE = """
import sys
sys.path.append(sys.argv[1])
import caffe, recording
solver = caffe.get_solver(sys.argv[2])
recording.filled(solver.net)
solver.restore(sys.argv[3])
solver.step(2)
solver.snapshot()
"""


@each_format
def test_snapshots_go_to_caffe_and_back(tmp_path, suffix, real_caffe, interpreted):
    path = snapshotting(tmp_path, suffix=suffix)
    solver = caffe.get_solver(path)
    trained(solver, [2])
    solver.snapshot()
    command = [real_caffe, "-c", _EXCHANGE, Path(__file__).parent, path, tmp_path / f"run_iter_2.solverstate{suffix}"]
    subprocess.run(command, check=True, cwd=tmp_path, capture_output=True)
    solver.restore(tmp_path / f"run_iter_4.solverstate{suffix}")
    solver.step(1)
    assert_recorded({f"weight {name}": blob.data for name, blob in weights_of(solver.net).items()}, "Adam")


def test_a_state_may_name_its_caffemodel_in_any_encoding(tmp_path):
    solver = caffe.get_solver(snapshotting(tmp_path))
    solver.snapshot()
    state = tmp_path / "run_iter_0.solverstate"
    folder = os.fsencode(tmp_path)
    state.write_bytes(state.read_bytes().replace(folder, folder[:-2] + "网".encode("gbk")))
    solver.restore(state)


def test_a_state_of_another_solver_is_refused(tmp_path):
    caffe.get_solver(snapshotting(tmp_path)).snapshot()
    solver = caffe.get_solver(snapshotting(tmp_path, "SGD"))
    with pytest.raises(ProgramError, match="is from another net or type of solver"):
        solver.restore(tmp_path / "run_iter_0.solverstate")
    with pytest.raises(ProgramError, match="is not a solver state"):
        solver.restore(tmp_path / "run_iter_0.caffemodel")


@pytest.mark.parametrize("name", ["lost.caffemodel", "x" * 999])
def test_a_state_whose_caffemodel_is_missing_is_named(tmp_path, name):
    (solver := caffe.get_solver(snapshotting(tmp_path))).snapshot()
    state = replace(read_state(path := tmp_path / "run_iter_0.solverstate"), learned_net=name)
    with path.open("wb") as file:
        write_state(file, state)
    with pytest.raises(ProgramError, match=r"run_iter_0.solverstate: its caffemodel .* is missing"):
        solver.restore(path)


def test_ctrl_c_ends_the_iteration_and_takes_a_snapshot(tmp_path, interpreted):
    solver = caffe.get_solver(snapshotting(tmp_path, more="max_iter: 100"))
    solver.add_callback(lambda: solver.iter == 2 and os.kill(os.getpid(), signal.SIGINT), lambda: None)
    with pytest.raises(KeyboardInterrupt):
        solver.solve()
    assert sorted(path.name for path in tmp_path.glob("run*")) == ["run_iter_3.caffemodel", "run_iter_3.solverstate"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_test_nets_use_the_latest_weights(tmp_path):
    solver = caffe.get_solver(snapshotting(tmp_path, more="max_iter: 4 test_iter: 1 test_interval: 2"))
    filled(solver.net), filled(solver.test_nets[0])
    solver.solve()
    fresh = filled(caffe.Net(tmp_path / "trained.prototxt", caffe.TEST))
    fresh.copy_from(tmp_path / "run_iter_4.caffemodel")
    assert_allclose(solver.test_nets[0].blobs["loss"].data, fresh.forward()["loss"], rtol=1e-6)


def test_gradients_may_be_edited_before_the_update(tmp_path, interpreted):
    solver = caffe.SGDSolver(solver_file(tmp_path, "AdaGrad"))
    solver.param.weight_decay, solver.param.base_lr = 0, 0.5
    bias = filled(solver.net).params["innerproduct4"][1]
    before = bias.data.copy()
    solver.add_callback(lambda: None, lambda: np.copyto(bias.diff, [1, 2, 3]))
    solver.step(1)
    assert_allclose(before - bias.data, [0.5, 1, 1.5], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('type: "Adamax"', "there is no solver of the type 'Adamax'"),
        ('lr_policy: "cosine"', "there is no lr_policy 'cosine'"),
        ('lr_policy: "step"', "needs a positive stepsize"),
        ("solver_type: ADAGRAD momentum: 0.9", "Momentum cannot be used with AdaGrad"),
        ("", "needs exactly one of net, net_param"),
        ('net: "absent.prototxt"', "absent.prototxt: cannot read the net definition"),
        ('snapshot: 1 snapshot_prefix: "absent/run"', "Cannot write to snapshot prefix 'absent/run'"),
        ("base_lr: 1\nmomentun: 1", "solver.prototxt:2: "),
    ],
)
def test_bad_solvers(tmp_path, text, message):
    (tmp_path / "solver.prototxt").write_text(text)
    with pytest.raises(ProgramError, match=re.escape(message)):
        caffe.get_solver(tmp_path / "solver.prototxt")


@pytest.mark.parametrize("layer", ["", "Power x -> x | power_param { scale: 2 }\n"])
@pytest.mark.parametrize("weight", [1, 3])
def test_fused_steps_see_edited_loss_weights_and_overwritten_inputs(tmp_path, interpreted, layer, weight):
    net = prototxt(f"sum: x=1,1 unforced\n{layer}Scale x -> y\nReduction y -> loss | loss_weight: 1")
    (path := tmp_path / "solver.prototxt").write_text(f'net_param {{ {net} }} base_lr: 1 lr_policy: "fixed"')
    solver = caffe.get_solver(path)
    solver.net.blobs["x"].data[...] = 1
    solver.net.blobs["loss"].diff[...] = weight
    solver.step(3)
    [[factor]] = solver.net.params.values()
    assert factor.data == 1 - weight * (2 + 4 + 8 if layer else 3)
