"""A small Caffe solver on an LMDB, and ways to train it by one process and by several."""

import re
from pathlib import Path

import numpy as np
from caffe.recording import prototxt
from distributed.jobs import headrace

from headrace.caffe.data.writing import write_database
from headrace.program.caffe.schema import pb
from headrace.program.caffe.weights import read_state, read_weights

WHOLE_BATCH = 8
TYPES = {
    "SGD": "momentum: 0.9",
    "Nesterov": "momentum: 0.9",
    "AdaGrad": "delta: 0.01",
    "RMSProp": "rms_decay: 0.9 delta: 0.01",
    "AdaDelta": "momentum: 0.9 delta: 0.01",
    "Adam": "momentum: 0.9 delta: 0.01",
}

_DATA = 'transform_param { scale: 0.01 mean_value: 128 } data_param { source: "db" backend: LMDB rand_skip: 9'
_FILLED = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" std: 0.1 }'
NET = f"""small: unforced
Data -> x label | include {{ phase: TRAIN }} {_DATA} batch_size: BATCH }}
Data -> x label | include {{ phase: TEST }} {_DATA} batch_size: 5 }}
InnerProduct x -> a | param {{ }} param {{ lr_mult: 0 }} inner_product_param {{ num_output: 6 {_FILLED} }}
TanH a -> b
InnerProduct b -> c | param {{ name: "tied" }} inner_product_param {{ num_output: 6 {_FILLED} }}
InnerProduct c -> d | param {{ name: "tied" }} inner_product_param {{ num_output: 6 {_FILLED} }}
InnerProduct d -> y | param {{ lr_mult: 2 decay_mult: 0 }} inner_product_param {{ num_output: 3 {_FILLED} }}
Accuracy y label -> accuracy
SoftmaxWithLoss y label -> loss"""
_SOLVER = """base_lr: 0.05 lr_policy: "step" stepsize: 3 gamma: 0.5 weight_decay: 0.01
display: 2 average_loss: 2 test_iter: 2 test_interval: 3"""


def write_data(folder):
    random = np.random.default_rng(0)
    datums = [pb.Datum(channels=1, height=2, width=2, data=random.bytes(4), label=at % 3) for at in range(21)]
    records = [(b"%02d" % at, datum.SerializeToString()) for at, datum in enumerate(datums)]
    write_database(str(folder / "db"), "lmdb", [records])


def write_solver(name, solvers, kind="SGD", fields="random_seed: 3 max_iter: 6", net=NET):
    """In the working folder, for that many solvers."""
    Path(f"{name}.net").write_text(prototxt(net.replace("BATCH", str(WHOLE_BATCH // solvers))))
    own = f'net: "{name}.net" snapshot_prefix: "{name}" type: "{kind}"'
    Path(f"{name}.solver").write_text(f"{own} {TYPES[kind]} {_SOLVER} {fields}")
    return f"{name}.solver"


def train(solver, *flags):
    return headrace("run", "-m", "headrace", "caffe", "train", "-solver", solver, *flags)


def start(jobs, command, servers, solvers, **variables):
    """The solvers, and then any masters."""
    if not servers:
        return jobs.ring(command, solvers, **variables)
    masters, workers = jobs.with_servers(command, servers, solvers, **variables)
    return workers + masters


def finish(processes):
    """The first one's log. The others must have logged nothing."""
    assert [each.status() for each in processes] == [0] * len(processes), [each.output for each in processes]
    assert [each.output for each in processes[1:]] == [""] * (len(processes) - 1)
    return processes[0].output


def figures(log):
    """The losses, outputs, rates and norms."""
    found = re.findall(r"(loss =|accuracy =|lr =|L2 norm) ([-+.e\d]+)", log)
    return [name for name, _ in found], np.array([float(number) for _, number in found])


def assert_same_log(log, expected):
    (names, numbers), (expected_names, expected_numbers) = figures(log), figures(expected)
    assert names == expected_names and "loss =" in names
    np.testing.assert_allclose(numbers, expected_numbers, atol=1e-4, rtol=0)


def snapshot(prefix):
    """Its weights and history, as one vector."""
    layers = read_weights(f"{prefix}.caffemodel").values()
    arrays = [*(blob for layer in layers for blob in layer.values()), *read_state(f"{prefix}.solverstate").history]
    return np.concatenate([np.ravel(each) for each in arrays])


def assert_same_snapshot(prefix, expected):
    np.testing.assert_allclose(snapshot(prefix), snapshot(expected), atol=1e-4, rtol=0)
