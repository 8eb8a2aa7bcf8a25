"""Saving and loading an optimizer's states."""

import pickle

import numpy as np
import pytest
from kvstore.recordings import RECORDED

from headrace import kvstore
from headrace.errors import ProgramError
from headrace.kvstore import lr_scheduler, nd, optimizer

SAMPLE = RECORDED / "states_version_1.npz"
"""What `trained(adam())` saves with its optimizer."""


def adam():
    return optimizer.Adam(0.1, lr_scheduler=lr_scheduler.MultiFactorScheduler([1], 0.5))


def store(rule, first):
    kv = kvstore.create()
    kv.init(4, first)
    kv.set_optimizer(rule)
    return kv


def step(kv, gradient):
    kv.pushpull(4, out := nd.array(gradient))
    return out


def trained(rule):
    kv = store(rule, nd.zeros(2))
    return kv, step(kv, [1, -2])


@pytest.mark.parametrize("with_optimizer", [False, True])
def test_training_goes_on_as_if_unbroken(tmp_path, with_optimizer):
    kv, weight = trained(adam() if with_optimizer else optimizer.SGD(0.9))
    kv.save_optimizer_states(tmp_path / "states", with_optimizer)
    resumed = store(optimizer.SGD(0.9), weight)
    resumed.load_optimizer_states(str(tmp_path / "states"))
    np.testing.assert_array_equal(step(resumed, [3, 1]), step(kv, [3, 1]))


def test_the_first_version_is_still_read():
    kv, weight = trained(adam())
    resumed = store(optimizer.SGD(), weight)
    resumed.load_optimizer_states(SAMPLE)
    np.testing.assert_allclose(step(resumed, [3, 1]), step(kv, [3, 1]), rtol=1e-6)


@pytest.mark.parametrize(
    ("write", "text"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(pickle.dumps({})), "pickles"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:300]), "not an .npz"),
        (lambda path: path.write_bytes(SAMPLE.read_bytes().replace(b"PK\1\2-\3-", b"PK\1\2-\3z")), "zip file version"),
        (lambda path: np.savez(path, version=2), "version 2"),
        (lambda path: np.savez(path, version=1, contents=np.array({})), "allow_pickle"),
        (lambda path: trained(adam())[0].save_optimizer_states(path), r"whose optimizer needs float32\[2\]"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, write, text):
    write(path := tmp_path / "bad.npz")
    with pytest.raises(ProgramError, match=f"bad.npz.*{text}"):
        store(optimizer.SGD(0.9), nd.zeros(2)).load_optimizer_states(path)


def test_code_is_never_saved(tmp_path):
    kv, _ = trained(optimizer.SGD(lr_scheduler=lambda count: 0.1))
    with pytest.raises(ProgramError, match="code is never saved"):
        kv.save_optimizer_states(tmp_path / "states", dump_optimizer=True)
    assert not list(tmp_path.iterdir())
