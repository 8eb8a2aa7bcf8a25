"""Measure a growing table: its memory and speed, or its training in files under a cap on memory.

    python benchmarks/tables.py memory --rows 1e8
    python benchmarks/tables.py files --rows 1e7 --width 32 --cap-mb 512
    python benchmarks/tables.py ctr

PEER_PYTHON has torch, which is left out otherwise. The cap is a cgroup, which needs root.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
import zlib
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SPREAD = np.int64(0x9E3779B97F4A7C15 - 2**64)
"""Row numbers times this are ids all over int64, which need no memory of their own."""


def kilobytes(field):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if field in line)


def rate(call, batches):
    """Ids a second: the median of five rounds, each of its own batches."""
    call(batches[0])
    rounds = []
    for own in np.array_split(batches[1:], 5):
        began = time.perf_counter()
        for batch in own:
            call(batch)
        rounds.append(own.size / (time.perf_counter() - began))
    return float(np.median(rounds))


def random_rows(options, seed):
    return np.random.default_rng(seed).integers(0, options.rows, (options.batches + 1, options.batch))


class Model:
    def __init__(self, options):
        from headrace import fluid

        ids, attr = fluid.data("ids", [None], "int64"), fluid.ParamAttr("table", fluid.initializer.Uniform(seed=1))
        self._rows = fluid.embedding(ids, [options.rows, options.width], is_distributed=True, param_attr=attr)
        self._testing = fluid.default_main_program().clone(for_test=True)
        getattr(fluid.optimizer, options.optimizer)(0.1).minimize(fluid.layers.reduce_sum(self._rows * self._rows))
        self._executor, self.table, self._options = fluid.Executor(), fluid.tables.GrowingTable("table"), options
        self._executor.run(fluid.default_startup_program())

    def look_up(self, ids):
        return self._executor.run(self._testing, {"ids": ids}, [self._rows])

    def train(self, ids):
        self._executor.run(feed={"ids": ids})

    def fill(self):
        """By training. Returns rows a second."""
        rows, batch, began = self._options.rows, self._options.batch, time.perf_counter()
        for start in range(0, rows, batch):
            self.train(np.arange(start, min(start + batch, rows)) * SPREAD)
        assert len(self.table) == rows
        return rows / (time.perf_counter() - began)


def with_headrace(options):
    from headrace import fluid

    model = Model(options)
    model.train(np.arange(options.batch) * SPREAD)
    before = kilobytes("VmRSS")
    figures = {"new rows a second": model.fill()}
    figures["peak over keys and values"] = 1024 * (kilobytes("VmHWM") - before) / options.rows / (8 + 4 * options.width)
    figures["look-ups a second"] = rate(model.table.rows, random_rows(options, 0) * SPREAD)
    figures["look-ups a second, in a step"] = rate(model.look_up, random_rows(options, 1) * SPREAD)
    figures["updates a second"] = rate(model.train, random_rows(options, 2) * SPREAD)
    figures["bytes a row"] = model.table.nbytes / options.rows
    if options.saves:
        with tempfile.TemporaryDirectory() as folder:
            for name, call in (("saved", fluid.io.save_persistables), ("loaded", fluid.io.load_persistables)):
                began = time.perf_counter()
                call(fluid.Executor(), folder)
                figures[f"rows {name} a second"] = options.rows / (time.perf_counter() - began)
        figures["peak, with that too"] = 1024 * (kilobytes("VmHWM") - before) / options.rows / (8 + 4 * options.width)
    return figures


def with_torch(options):
    """Its ids are row numbers, so it does no hashing and keeps no keys."""
    import torch

    table = torch.nn.Embedding(options.rows, options.width, sparse=True)
    optimizer = getattr(torch.optim, options.optimizer)(table.parameters(), 0.1)

    def train(ids):
        optimizer.zero_grad()
        table(torch.from_numpy(ids)).square().sum().backward()
        optimizer.step()

    with torch.no_grad():
        figures = {"look-ups a second": rate(lambda ids: table(torch.from_numpy(ids)), random_rows(options, 0))}
    return figures | {"updates a second": rate(train, random_rows(options, 2))}


def trained(options):
    """Its checksum covers every row."""
    model, checksum = Model(options), 0
    figures = {
        "new rows a second": model.fill(),
        "updates a second": rate(model.train, random_rows(options, 0) * SPREAD),
    }
    figures["look-ups a second"] = rate(model.table.rows, random_rows(options, 1) * SPREAD)
    for start in range(0, options.rows, options.batch):
        checksum = zlib.crc32(model.table.rows(np.arange(start, start + options.batch) * SPREAD), checksum)
    return figures | {"MiB": model.table.nbytes / 2**20, "checksum": checksum}


def ctr_steps():
    """The workload `ctr`, with a plain sparse table and with a growing one, in turns."""
    from workloads import SIZES, batches

    from headrace import fluid

    size, executor, steps = SimpleNamespace(**SIZES["ctr"]), fluid.Executor(), {}
    feeds = [{"x": x, "label": label} for x, _, label in batches("ctr", size)]
    for name in ("plain", "growing"):
        with fluid.program_guard(main := fluid.Program(), startup := fluid.Program()):
            x = fluid.data("x", [None, size.slots], "int64")
            x = fluid.embedding(x, [size.vocab, size.embed], is_sparse=True, is_distributed=name == "growing")
            for _ in range(3):
                x = fluid.layers.fc(x, size.width, act="relu")
            loss = fluid.layers.softmax_with_cross_entropy(
                fluid.layers.fc(x, 2), fluid.data("label", [None, 1], "int64")
            )
            fluid.optimizer.Adagrad(1e-3).minimize(fluid.layers.mean(loss))
        executor.run(startup)
        steps[name] = partial(executor.run, main), []
    for feed in feeds * 100:
        for step, times in steps.values():
            times.append(timeit.timeit(partial(step, feed), number=1))
    return {name: {"ms a step": 1000 * np.median(times)} for name, (_, times) in steps.items()}


@contextmanager
def memory_cap(megabytes):
    """Gives the file that puts a process under it. The page cache counts too."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    root, limit = (f"memory{groups['memory']}", "limit_in_bytes") if "memory" in groups else (groups[""][1:], "max")
    group = Path("/sys/fs/cgroup", root, f"headrace-{os.getpid()}")
    group.mkdir()
    try:
        (group / f"memory.{limit}").write_text(str(megabytes << 20))
        yield group / "cgroup.procs"
    finally:
        group.rmdir()


def in_process(part, python=sys.executable, variables=None, joining=None):
    command = [python, __file__, *sys.argv[1:], "--part", part.__name__]
    enter = joining and (lambda: joining.write_text("0"))
    return json.loads(subprocess.check_output(command, env=os.environ | (variables or {}), preexec_fn=enter))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subject", choices=["memory", "files", "ctr"])
    parser.add_argument("--rows", type=lambda text: int(float(text)), default=10**8)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--batch", type=int, default=65536)
    parser.add_argument("--batches", type=int, default=200)
    parser.add_argument("--optimizer", choices=["SGD", "Adagrad"], default="SGD")
    parser.add_argument("--saves", action="store_true", help="also save and load it")
    parser.add_argument("--cap-mb", type=int, default=512)
    parser.add_argument("--part", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        return print(json.dumps(globals()[options.part](options)))

    from workloads import describe_machine

    print(describe_machine())
    if options.subject == "ctr":
        results = ctr_steps()
    elif options.subject == "memory":
        results = {"headrace": in_process(with_headrace)}
        results |= {"torch": in_process(with_torch, peer)} if (peer := os.environ.get("PEER_PYTHON")) else {}
    else:
        results = {"in memory": in_process(trained)}
        with tempfile.TemporaryDirectory() as folder, memory_cap(options.cap_mb) as joining:
            results["in files"] = in_process(trained, variables={"HEADRACE_TABLE_DIR": folder}, joining=joining)
    for name, figures in results.items():
        print(name, *(f"  {what}: {x:,.{0 if x > 999 else 2}f}" for what, x in figures.items()), sep="\n")
    if len({figures.get("checksum") for figures in results.values()}) > 1:
        sys.exit("the two tables differ")


if __name__ == "__main__":
    main()
