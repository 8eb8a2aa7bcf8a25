"""Arguments, arrays and compiled steps."""

import numpy as np
import pytest

from headrace import kvstore
from headrace.errors import ProgramError
from headrace.execution import native
from headrace.kvstore import lr_scheduler, nd, optimizer
from headrace.kvstore.nd.sparse import row_sparse_array

ONES = nd.ones((3, 2))


def sparse():
    return row_sparse_array(([[3, 4], [1, 2]], [2, 0]), shape=(3, 2))


def with_sgd(kv, dtype):
    kv.init(2, np.ones(2, dtype))
    kv.set_optimizer(optimizer.SGD())
    kv.push(2, np.ones(2, dtype))


MISTAKES = {
    r"is float32\[3, 2\], but got float32\[2, 3\]": lambda kv: kv.push([1, 1], [ONES * 5, nd.ones((2, 3))]),
    r"but got float64\[3, 2\]": lambda kv: kv.pushpull(1, ONES * 5, np.ones((3, 2))),
    "the key 2 has not been initialised": lambda kv: kv.push([1, 2], [ONES * 5, ONES]),
    "all ints or all strings": lambda kv: kv.init("a", ONES),
    "at least one axis": lambda kv: kv.init(2, np.array(1.0)),
    "but got a float": lambda kv: kv.push(1, [1.0]),
    "but got a list": lambda kv: kv.push(1, []),
    "read-only": lambda kv: kv.pull(1, np.broadcast_to(np.float32(1), (3, 2))),
    "has 3 rows, but got the row 3": lambda kv: kv.row_sparse_pull(1, sparse(), row_ids=nd.array([3])),
    "whole numbers": lambda kv: kv.row_sparse_pull(1, sparse(), row_ids=nd.array([0.5])),
    "2 row_ids for 3": lambda kv: kv.row_sparse_pull(1, [sparse()] * 3, row_ids=[nd.zeros(1)] * 2),
    "different indices": lambda kv: row_sparse_array(([[1], [2]], [1, 1])),
    "not 'csr'": lambda kv: nd.zeros(2, stype="csr"),
    "SGD needs floats": lambda kv: with_sgd(kv, "int32"),
    "multi_precision for float16": lambda kv: with_sgd(kv, "float16"),
    "momentum cannot be 'much'": lambda kv: kv.set_optimizer(optimizer.SGD(momentum="much")),
    "not an Optimizer": lambda kv: kv.set_optimizer("sgd"),
    "set_gradient_compression is not supported": lambda kv: kv.set_gradient_compression({"type": "2bit"}),
    "no optimizer, and so no states": lambda kv: kv.save_optimizer_states("nowhere"),
    "no store of the kind 'nccl'": lambda kv: kvstore.create("nccl"),
    "local must be": lambda kv: kvstore.create("dist_sync", local="fast"),
    "headrace launch --servers S --trainers T": lambda kv: kvstore.create("dist_device_sync"),
}


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_raised_at_its_line_and_changes_nothing(text):
    kv = kvstore.create("device")
    kv.init(1, ONES)
    with pytest.raises(ProgramError, match=rf"(?s)test_calls.py:\d+: .*{text}"):
        MISTAKES[text](kv)
    kv.pull(1, out := nd.zeros((3, 2)))
    assert (out.asnumpy() == 1).all()


def test_rows_of_a_dense_key_into_a_dense_array():
    kv = kvstore.create()
    kv.init("a", np.arange(6).reshape(3, 2))
    kv.row_sparse_pull("a", out := np.ones((3, 2), int), row_ids=np.array([2]))
    assert out.tolist() == [[0, 0], [0, 0], [4, 5]]


def test_arithmetic_keeps_the_type_and_what_is_sparse():
    x = 1 - nd.array(np.arange(3)) * np.float64(2)
    x[1:] += 1
    assert (x.dtype, x.asnumpy().tolist(), x[2].asscalar()) == (np.float32, [1, 0, -2], -2)
    rows = 2 * sparse() - row_sparse_array(([[1, 1]], [2]))
    rows /= 2
    assert (rows.indices.asnumpy().tolist(), rows.data.asnumpy().tolist()) == ([0, 2], [[1, 2], [2.5, 3.5]])
    rows += 1
    assert rows.asnumpy().tolist() == [[2, 3], [1, 1], [3.5, 4.5]]
    assert (ONES - sparse()).tostype("row_sparse").data.asnumpy().tolist() == [[0, -1], [1, 1], [-2, -3]]


def test_a_step_is_compiled_once_for_all_rates_and_sizes(monkeypatch):
    traces, trace = [], native.trace
    monkeypatch.setattr(native, "trace", lambda *given: traces.append(given) or trace(*given))
    adam = optimizer.Adam(learning_rate=1, lr_scheduler=lr_scheduler.FactorScheduler(1, 0.5), epsilon=0)
    for key, shape in enumerate([(7,), (3, 5), (100, 2)]):
        weight = nd.zeros(shape, dtype="float64")
        adam.update(key, weight, weight + 1, state := adam.create_state(key, weight))
    adam.update(key, weight, weight * 0 + 1, state)
    np.testing.assert_allclose(weight, -1.5)
    assert len(traces) == 1
