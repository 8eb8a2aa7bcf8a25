"""Finds native code for a step: among what is loaded, then in the code cache, and last by compiling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import TypeAlias

from headrace.backends.llvm.background import Background
from headrace.collector import collecting_afterwards
from headrace.compiler import Computation, make_plan
from headrace.compiler.host import backend, cached_plan, compiling
from headrace.execution.dataflow import Dataflow
from headrace.execution.devices import CPU, Choice
from headrace.execution.progress import progress
from headrace.execution.trace import Label, trace
from headrace.graph import Value
from headrace.graph.core import DType
from headrace.program.desc import OpDesc
from headrace.runtime.executable import Executable
from headrace.runtime.offloaded import Offloaded
from headrace.runtime.plan import Plan
from headrace.runtime.profiling import Activity, Operator
from headrace.runtime.profiling.recording import recorder
from headrace.sizes import Symbol

Signature = Sequence[tuple[DType, tuple[int, ...]]]
"""The dtype and shape of each input."""

Pattern = tuple[tuple[DType, tuple[int | None, ...]], ...]
"""A signature with None for each size that is an argument at run time."""

Loaded: TypeAlias = Executable | Offloaded

_MOST_VARIANTS = 64
"""Loaded code takes memory mappings, of which a process has few."""


@dataclass(frozen=True)
class Variant:
    pattern: Pattern
    number: int
    """Plans for one pattern differ in their guards, and are numbered as they are made."""
    executable: Loaded


class NativeStep:
    def __init__(self, flow: Dataflow, device: Choice = CPU) -> None:
        self._flow, self._device = flow, device
        self._variants: tuple[Variant, ...] = ()

    @property
    def digest(self) -> str:
        return self._flow.digest

    def find(self, signature: Signature) -> tuple[Loaded, list[int]]:
        """An executable that serves `signature`, and the sizes to call it with."""
        if found := self._loaded(signature):
            return found
        with recorder.span(Activity.COMPILING), compiling:
            operators = [Operator(op.called, op.origin, _chief_output(op)) for op in self._flow.all_ops]
            pattern = self._pattern(signature)
            known = {variant.number for variant in self._variants if variant.pattern == pattern}
            numbers = (number for number in count() if number not in known)
            while not (found := self._loaded(signature)):
                number = next(numbers)
                plan = self._plan(pattern, number, signature)
                variant = Variant(pattern, number, self._device.backend().executable(plan, operators))
                self._variants = (variant, *self._variants[: _MOST_VARIANTS - 1])
            return found

    def computation(self, signature: Signature) -> Computation:
        """What `find` compiles for `signature`, if nothing that is loaded serves it."""
        return self._computation(self._pattern(signature), signature)

    def varying_axes(self, signature: Signature) -> list[tuple[int, int]]:
        """For each symbol of that computation, the position of an input and one of its axes."""
        shapes = enumerate(shape for _, shape in self._pattern(signature))
        return [(position, axis) for position, shape in shapes for axis, size in enumerate(shape) if size is None]

    def _loaded(self, signature: Signature) -> tuple[Loaded, list[int]] | None:
        for variant in self._variants:
            sizes = _run_time_sizes(variant.pattern, signature)
            if sizes is not None and variant.executable.serves(sizes):
                return variant.executable, sizes
        return None

    def _pattern(self, signature: Signature) -> Pattern:
        """A size varies if it is declared -1, counts sequences or their rows, or has had another value.

        That last holds for a stored variable only if it declares no shape.
        """
        pattern, ragged = [], dict(self._flow.levels)
        for position, (name, (dtype, shape)) in enumerate(zip(self._flow.inputs, signature)):
            declared = self._flow.vars[name].shape if name in self._flow.vars else ()
            if name in ragged or position >= len(self._flow.feeds) + len(self._flow.reads):
                declared = (-1, *declared[1:])
            may_vary = position < len(self._flow.feeds) or (name in self._flow.vars and not declared)
            seen = [variant.pattern[position][1] for variant in self._variants] if may_vary else []
            varying = {
                axis
                for axis, size in enumerate(declared[: len(shape) if len(declared) == len(shape) else 1])
                if size < 0
            }
            varying |= {
                axis for old in seen if len(old) == len(shape) for axis, size in enumerate(shape) if old[axis] != size
            }
            pattern.append((dtype, tuple(None if axis in varying else size for axis, size in enumerate(shape))))
        return tuple(pattern)

    def _plan(self, pattern: Pattern, number: int, signature: Signature) -> Plan:
        description = self._flow.digest, repr((pattern, number)), self._device.backend().identity
        return cached_plan(partial(self._new_plan, pattern, signature), *description)

    def _new_plan(self, pattern: Pattern, signature: Signature) -> Plan:
        chosen = self._device.backend()
        jobs = Background(use_thread=backend().target.threads > 1)
        with progress(partial(_describe, jobs)), collecting_afterwards(), jobs:
            jobs.add(backend().runner_object)
            return make_plan(
                self._computation(pattern, signature), chosen.target, partial(chosen.compile, background=jobs)
            )

    def _computation(self, pattern: Pattern, signature: Signature) -> Computation:
        example = {Symbol(f"n{number}"): size for number, size in enumerate(_run_time_sizes(pattern, signature) or ())}
        symbols = iter(example)
        types = [(dtype, tuple(next(symbols) if size is None else size for size in shape)) for dtype, shape in pattern]
        flow = self._flow.with_own_origins()
        traced = trace(flow, types, example)

        # A variable that has offsets, or gets them, is given a new array, since they are kept beside it.
        ragged = {name for name, _ in self._flow.levels} | {place for place, level in traced.labels if level >= 0}
        stored = dict(zip(self._flow.reads, traced.graph.inputs[len(self._flow.feeds) :]))
        state = {name: old for name, old in stored.items() if name not in ragged}
        uses: dict[Value | Label, Value] = {}
        for label, new in zip(traced.labels, traced.graph.outputs):
            old = state.get(label[0]) if isinstance(label[0], str) else None
            if old is None or (old.shape, old.dtype) != (new.shape, new.dtype):
                uses[label] = new
            elif new is not old:
                uses[old] = new
        # A batch norm in test mode names its statistics as outputs, and a counter that ticks trains nothing.
        changed = {old for name, old in stored.items() if old in uses or (name, -1) in uses}
        is_training = any(old.dtype.kind == "f" for old in changed)
        steady = [] if is_training else [old for old in stored.values() if old not in changed]
        graph = replace(traced.graph, outputs=list(uses.values()))
        operators = {op.origin: number for number, op in enumerate(flow.all_ops)}
        return Computation(graph, list(uses), list(example), traced.guards, steady, operators)


def _describe(jobs: Background) -> str:
    return f"compiling, {jobs.done} of {jobs.added} kernels" if jobs.added > 1 else "planning the step"


def _chief_output(op: OpDesc) -> str:
    named = (name for slot in ("Out", "Output", "Y", "ParamOut", "Loss", "Hidden") for name in op.outputs.get(slot, []))
    return next(named, None) or next(iter(op.output_names()), "")


def _run_time_sizes(pattern: Pattern, signature: Signature) -> list[int] | None:
    """None if `signature` does not match."""
    sizes = []
    for expected, actual in zip(pattern, signature):
        if expected == actual:
            continue
        if expected[0] != actual[0] or len(expected[1]) != len(actual[1]):
            return None
        for constant, size in zip(expected[1], actual[1]):
            if constant is None:
                sizes.append(size)
            elif constant != size:
                return None
    return sizes
