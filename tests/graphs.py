"""Running graphs both ways, for tests below the level of operators."""

import os
from dataclasses import replace
from functools import cache

import numpy as np

from headrace.backends.llvm import LlvmBackend
from headrace.backends.llvm.machine import host_targets
from headrace.compiler import Computation, make_plan
from headrace.compiler.host import code_cache
from headrace.compiler.lowering import Lowering
from headrace.compiler.planning import lower
from headrace.graph.closed import traced_graph
from headrace.graph.facts import Facts, recording
from headrace.graph.interpreter import interpret
from headrace.graph.sources import Input
from headrace.kernels.target import TARGETS
from headrace.runtime.executable import Executable
from headrace.runtime.scope import address_of
from headrace.sizes import Symbol, evaluate

BATCH = Symbol("n0")
BEST = os.environ.get("HEADRACE_TARGET") or host_targets()[0]
FLOAT_TARGETS = [name for name in host_targets() if "-" not in name]
"""The others differ from these only for integers."""


@cache
def backend(target=BEST, threads=3):
    return LlvmBackend(replace(TARGETS[target], threads=threads), code_cache())


class Function:
    """`build` traced on inputs of `shapes`, where a shape may hold BATCH and may come as (shape, dtype)."""

    def __init__(self, build, *shapes, batch=5):
        types = [each if each and isinstance(each[0], tuple) else (each, "float32") for each in shapes]
        self.inputs = [Input(f"x{number}", shape, np.dtype(dtype))() for number, (shape, dtype) in enumerate(types)]
        with recording(Facts({BATCH: batch})) as facts:
            outputs = build(*self.inputs)
            self.outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
            self.graph = traced_graph(self.inputs, self.outputs)
        self.computation = Computation(self.graph, [""] * len(self.outputs), [BATCH], facts.guards)

    def only_outputs(self, *positions):
        self.outputs = [self.outputs[at] for at in positions]
        self.graph = replace(self.graph, outputs=self.outputs)
        self.computation = replace(self.computation, graph=self.graph, destinations=[""] * len(positions))
        return self

    def draw(self, batch, seed=0):
        random = np.random.default_rng(seed)
        shapes = [[evaluate(size, {BATCH: batch}) for size in x.shape] for x in self.inputs]
        scales = [1 if x.dtype.kind == "f" else 5 for x in self.inputs]
        return [
            np.array(random.normal(0, k, shape)).astype(x.dtype) for x, shape, k in zip(self.inputs, shapes, scales)
        ]

    def kernels(self, target=BEST, threads=3):
        return [
            kernel
            for wave in lower(self.computation, Lowering(backend(target, threads).target)).waves
            for kernel in wave
        ]

    def plan(self, target=BEST, threads=3):
        chosen = backend(target, threads)
        return make_plan(self.computation, chosen.target, chosen.compile)

    def compiled(self, target=BEST, threads=3):
        executable = Executable(self.plan(target, threads), backend(target, threads))
        return lambda arrays, batch=5: executable([batch], [address_of(array) for array in arrays])

    def interpreted(self, arrays, batch=5):
        return interpret(self.graph, arrays, {BATCH: batch})

    def check(self, batches=(5,), target=BEST, threads=3):
        run = self.compiled(target, threads)
        for batch in batches:
            arrays = self.draw(batch)
            assert_close(run(arrays, batch), self.interpreted(arrays, batch))


def assert_close(results, references):
    """Floats may differ by the rounding of a long sum: a small share of the largest magnitude."""
    assert len(results) == len(references)
    for result, reference in zip(results, references):
        assert (result.dtype, result.shape) == (reference.dtype, reference.shape)
        if reference.dtype.kind != "f":
            np.testing.assert_array_equal(result, reference)
            continue
        largest = np.abs(reference[np.isfinite(reference)]).max(initial=1)
        np.testing.assert_allclose(result, reference, rtol=0, atol=200 * np.finfo(reference.dtype).eps * largest)
