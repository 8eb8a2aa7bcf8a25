"""One way of running a Program: these variables fed, those fetched."""

import secrets
from collections.abc import Sequence

import numpy as np

from headrace.errors import user_line
from headrace.execution.dataflow import RANDOM_STATE, analyse
from headrace.execution.trace import trace
from headrace.graph.core import Array
from headrace.graph.interpreter import interpret
from headrace.program.desc import NUMPY_TYPES, ProgramDesc, VarDesc
from headrace.runtime.scope import Scope, Storage


class Step:
    """Valid while `edits` equals the program's. Any number of threads may run it at once."""

    def __init__(self, program: ProgramDesc, feeds: Sequence[str], fetches: Sequence[str]) -> None:
        self.edits = program.edits
        self._flow = analyse(program.blocks[0], feeds, fetches)

    def run(self, scope: Scope, feeds: Sequence[Array]) -> list[Array]:
        """Returns new arrays. If it raises ProgramError, the scope is as it was."""
        state = [self._stored(scope, name) for name in self._flow.reads]
        self._check_feeds(feeds)
        return self._interpret(scope, [*feeds, *(storage.array for storage in state)])

    def _stored(self, scope: Scope, name: str) -> Storage:
        tensor = scope.find(name)
        if name == RANDOM_STATE and tensor is None:
            tensor = scope.declare(name)
            tensor.assign(np.array([secrets.randbits(63), 0], np.int64))
        if tensor is None or tensor.storage is None:
            reader = self._flow.first_reader(name)
            use = f", and {reader.type} (made at {reader.origin}) needs it" if reader else ""
            hint = "run the startup program or load the parameters first, in the same scope"
            raise user_line().error(f"{name} has no value in the scope{use}", hint)
        return tensor.storage

    def _check_feeds(self, feeds: Sequence[Array]) -> None:
        for name, array in zip(self._flow.feeds, feeds):
            var = self._flow.vars.get(name)
            if var is not None and var.need_check_feed and not _matches(var, array):
                declared = f"{NUMPY_TYPES[var.dtype]}{list(var.shape)}" + (f" at {var.origin}" if var.origin else "")
                raise user_line().error(f"{name} was fed {array.dtype}{list(array.shape)}, but is declared {declared}")

    def _interpret(self, scope: Scope, inputs: list[Array]) -> list[Array]:
        traced = trace(self._flow, [(array.dtype, array.shape) for array in inputs], {})
        results = interpret([*traced.fetches, *traced.writes.values()], dict(zip(self._flow.inputs, inputs)))
        results = [np.array(result, order="C") for result in results]  # some are views of the scope
        for name, result in zip(traced.writes, results[len(traced.fetches) :]):
            scope.declare(name).assign(result)
        return results[: len(traced.fetches)]


def _matches(var: VarDesc, array: Array) -> bool:
    sizes_match = all(declared in (-1, size) for declared, size in zip(var.shape, array.shape))
    return array.dtype == NUMPY_TYPES[var.dtype] and array.ndim == len(var.shape) and sizes_match
