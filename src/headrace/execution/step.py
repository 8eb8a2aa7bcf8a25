"""One way of running a Program: these variables fed, those fetched."""

import secrets
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from headrace.errors import ProgramError, user_line
from headrace.execution.dataflow import RANDOM_STATE, analyse
from headrace.execution.native import NativeStep, Signature
from headrace.execution.settings import interpret_everything
from headrace.execution.trace import Trace, trace
from headrace.graph.core import Array, topological
from headrace.graph.indexing import Check
from headrace.graph.interpreter import interpret
from headrace.program.desc import NUMPY_TYPES, ProgramDesc, VarDesc
from headrace.runtime.executable import CheckFailed, Executable, address_of
from headrace.runtime.scope import Scope, Storage


class Step:
    """Valid while `edits` equals the program's. Any number of threads may run it at once."""

    def __init__(self, program: ProgramDesc, feeds: Sequence[str], fetches: Sequence[str]) -> None:
        self.edits = program.edits
        self._flow = analyse(program.blocks[0], feeds, fetches)
        self._runs_once = self._flow.only_initialises
        self._native = NativeStep(self._flow)
        self._latest: tuple[Signature, Executable, list[int]] | None = None

    def run(self, scope: Scope, feeds: Sequence[Array]) -> list[Array]:
        """Takes C-contiguous arrays and returns new ones. If it raises ProgramError, the scope is as it was."""
        state = [self._stored(scope, name) for name in self._flow.reads]
        if self._runs_once or interpret_everything.get():
            self._check_feeds(feeds)
            return self._interpret(scope, _arrays(feeds, state))

        signature = [(array.dtype, array.shape) for array in feeds] + [storage.signature for storage in state]
        latest = self._latest
        if latest is None or latest[0] != signature:
            self._check_feeds(feeds)
            latest = self._latest = (signature, *self._native.find(signature))
        _, executable, sizes = latest
        try:
            results = executable(sizes, [*map(address_of, feeds), *[storage.address for storage in state]])
        except CheckFailed:
            self._explain_failure(_arrays(feeds, state))
        while len(results) > len(self._flow.fetches):
            scope.declare(executable.labels[len(results) - 1]).assign(results.pop())
        return results

    def _stored(self, scope: Scope, name: str) -> Storage:
        tensor = scope.find(name)
        if tensor is not None and tensor.storage is not None:
            return tensor.storage
        if name == RANDOM_STATE:
            storage = scope.declare(name).storage = Storage.copy_of(np.array([secrets.randbits(63), 0], np.int64))
            return storage
        reader = self._flow.first_reader(name)
        use = f", and {reader.type} (made at {reader.origin}) needs it" if reader else ""
        hint = "run the startup program or load the parameters first, in the same scope"
        raise user_line().error(f"{name} has no value in the scope{use}", hint)

    def _check_feeds(self, feeds: Sequence[Array]) -> None:
        for name, array in zip(self._flow.feeds, feeds):
            var = self._flow.vars.get(name)
            if var is not None and var.need_check_feed and not _matches(var, array):
                declared = f"{NUMPY_TYPES[var.dtype]}{list(var.shape)}" + (f" at {var.origin}" if var.origin else "")
                raise user_line().error(f"{name} was fed {array.dtype}{list(array.shape)}, but is declared {declared}")

    def _trace(self, inputs: dict[str, Array]) -> Trace:
        return trace(self._flow, [(array.dtype, array.shape) for array in inputs.values()], {})

    def _interpret(self, scope: Scope, arrays: list[Array]) -> list[Array]:
        inputs = dict(zip(self._flow.inputs, arrays))
        traced = self._trace(inputs)
        results = [np.array(result, order="C") for result in interpret(traced.outputs, inputs)]  # some are views
        for name, result in zip(traced.writes, results[len(traced.fetches) :]):
            scope.declare(name).assign(result)
        return results[: len(traced.fetches)]

    def _explain_failure(self, arrays: list[Array]) -> NoReturn:
        """A kernel says only that it failed. The inputs are untouched, so the interpreter can find out why."""
        inputs = dict(zip(self._flow.inputs, arrays))
        checks = [value for value in topological(self._trace(inputs).outputs) if isinstance(value.op, Check)]
        try:
            interpret(checks, inputs)
        except ProgramError as error:
            raise error from None
        suspects = "; ".join(f"{check.site.subject} at {check.site.origin}" for check in checks)
        raise user_line().error(f"one of these was given a value out of range: {suspects}") from None


def _arrays(feeds: Sequence[Array], state: Sequence[Storage]) -> list[Array]:
    return [*feeds, *(storage.array for storage in state)]


def _matches(var: VarDesc, array: Array) -> bool:
    """As in Fluid, the last axes may be left out: scripts feed labels of shape [n] for [n, 1]."""
    sizes_match = all(declared in (-1, size) for declared, size in zip(var.shape, array.shape))
    return array.dtype == NUMPY_TYPES[var.dtype] and array.ndim <= len(var.shape) and sizes_match
