"""A trainer sets what its servers hold."""

from contextlib import ExitStack

import numpy as np
import pytest
from distributed.test_server import Total

from headrace.distributed.blocks import blocks_of
from headrace.distributed.client import Servers
from headrace.distributed.messages import Refusal
from headrace.distributed.server import Server
from headrace.distributed.values import Rows
from headrace.fluid.remote.overwriting import accept_overwriting, overwrite
from headrace.runtime.scope import Scope

SHAPES = [
    {"w.block0": (600, 4), "power.block0": (1,), "whole": (1000, 4)},
    {"w.block1": (400, 4), "power.block1": (1,), "power.block2": (1,)},
]


@pytest.fixture
def job(monkeypatch):
    """Links to two servers, and what those hold."""
    monkeypatch.setenv("HEADRACE_MESSAGE_MB", "0.004")
    endpoints, held = [], {}
    with ExitStack() as cleanup:
        for shapes in SHAPES:
            server, scope = Server("127.0.0.1:0", [0]), Scope()
            cleanup.callback(server.stop)
            for name, shape in shapes.items():
                scope.declare(name).assign(np.zeros(shape, np.float32))
                held[name] = scope.find(name).storage.array
            server.hold("key", Total())
            accept_overwriting(server, shapes, scope)
            server.start()
            endpoints.append(server.endpoint)
        cleanup.callback((servers := Servers(endpoints, 0, 1)).leave)
        yield servers, held


def test_blocks_and_copies_are_overwritten_in_pieces_that_fit_a_message(job):
    servers, held = job
    values = np.arange(4000, dtype=np.float32).reshape(1000, 4)
    assert overwrite(servers, "w", blocks_of(["w.block0", "w.block1"], list(servers.links), [600, 400]), values)
    assert overwrite(servers, "whole", [], -values)
    assert overwrite(servers, "power", [], np.float32([0.5]))
    assert not overwrite(servers, "other", [], values)
    np.testing.assert_array_equal(np.concatenate([held["w.block0"], held["w.block1"]]), values)
    np.testing.assert_array_equal(held["whole"], -values)
    assert [held[f"power.block{number}"].item() for number in range(3)] == [0.5] * 3


@pytest.mark.parametrize(
    ("name", "start", "rows", "reason"),
    [
        ("other", 0, np.ones((1, 4), np.float32), "holds no tensor other"),
        ("whole", 999, np.ones((2, 4), np.float32), "has 1000 rows"),
        ("whole", -1, np.ones((1, 4), np.float32), "has 1000 rows"),
        ("whole", 0, np.ones((1, 4)), "but got float64"),
        ("whole", 0, np.ones((1, 1), np.float32), r"but got float32\[1, 1\]"),
        ("whole", 0, Rows(np.array([0]), np.ones((1, 4), np.float32)), "consecutive rows"),
    ],
)
def test_rows_that_do_not_fit_change_nothing(job, name, start, rows, reason):
    servers, held = job
    with pytest.raises(Refusal, match=reason):
        next(iter(servers.links.values())).call("overwrite", {"name": name, "start": start}, {"rows": rows})
    assert not any(array.any() for array in held.values())
