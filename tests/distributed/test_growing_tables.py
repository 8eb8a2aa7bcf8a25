"""Growing tables on servers and on a ring, against one process that runs the same script."""

from functools import cache

import numpy as np
import pytest
from distributed.jobs import SCRIPTS, Process, headrace

from headrace import fluid
from headrace.errors import ProgramError
from headrace.tables.manifest import Manifest


def script(*arguments):
    return headrace("run", SCRIPTS / "growing.py", *arguments)


@cache
def alone():
    return Process(script()).reports()[0]


def assert_as_alone(process):
    [report] = process.reports()
    assert 10 < report["rows"] == alone()["rows"] < 60
    for name in ("table", "table_moment2_0", "loss"):
        np.testing.assert_allclose(report[name], alone()[name], rtol=1e-4, atol=1e-6, err_msg=name)
    return report


@pytest.mark.slow
def test_what_three_servers_save_goes_on_training_on_two(jobs):
    servers, [first, _] = jobs.with_servers(script("--steps", 0, 4, "--save", "saved"), 3, 2)
    sizes = [server.reports()[0] for server in servers]
    assert min(sizes) > 0 and sum(sizes) == first.reports()[0]["rows"] == first.reports()[0]["reloaded"]
    assert [len(save.parts) for save in Manifest.read(jobs.folder / "saved" / "table").saves] == [3, 3]

    servers, trainers = jobs.with_servers(script("--steps", 4, 6, "--load", "saved"), 2, 2)
    reports = list(map(assert_as_alone, trainers))
    assert sum(server.reports()[0] for server in servers) == alone()["rows"]
    assert "which this trainer has left" in reports[0]["afterwards"]
    assert_as_alone(jobs.start(script("--steps", 4, 6, "--load", "saved")))


@pytest.mark.slow
def test_on_a_ring(jobs):
    first, second = map(assert_as_alone, jobs.ring(script(), 2))
    assert first == second


@pytest.mark.slow
def test_asynchronously(jobs):
    _, [trainer] = jobs.with_servers(script("--asynchronous", "--save", "saved"), 2, 1)
    [report], [loaded] = trainer.reports(), jobs.start(script("--steps", 0, 0, "--load", "saved")).reports()
    assert report["rows"] == alone()["rows"]
    assert (report["table"], report["table_moment2_0"]) == (loaded["table"], loaded["table_moment2_0"])


@pytest.mark.slow
def test_a_folder_that_servers_cannot_write_is_named(jobs):
    (jobs.folder / "saved").write_text("a file")
    _, [trainer] = jobs.with_servers(script("--save", "saved"), 2, 1)
    assert (
        f"server 0 could not write its shard of table: [Errno 20] Not a directory: '{jobs.folder}" in trainer.failure()
    )


@pytest.mark.parametrize(
    ("config", "clip", "message"),
    [({"geo_sgd_mode": True}, None, "geo-SGD keeps whole"), ({}, fluid.clip.GradientClipByNorm(1), "is in shards")],
)
def test_what_shards_cannot_do_is_refused(config, clip, message):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        rows = fluid.embedding(fluid.data("ids", [None], "int64"), [9, 4], is_distributed=True)
        fluid.optimizer.SGD(0.1, grad_clip=clip).minimize(fluid.layers.mean(rows))
        with pytest.raises(ProgramError, match=message):
            fluid.DistributeTranspiler(fluid.DistributeTranspilerConfig(**config)).transpile(0)
