"""One way of running a Program: these variables fed, those fetched."""

import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from headrace.collector import collecting_afterwards
from headrace.compiler.host import own_threads
from headrace.errors import OperandError, ProgramError, user_line
from headrace.execution.dataflow import RANDOM_STATE, Dataflow, analyse
from headrace.execution.devices import Choice, own_device, usual_device
from headrace.execution.finite import interpret_checked
from headrace.execution.first_values import first_value
from headrace.execution.native import Loaded, NativeStep
from headrace.execution.racing import fastest
from headrace.execution.sequences import Sequences, checked_offsets
from headrace.execution.settings import interpret_everything, switches
from headrace.execution.trace import Label, trace
from headrace.graph.core import Array
from headrace.graph.interpreter import interpret
from headrace.ops.control.define import EFFECTS
from headrace.ops.growing_tables import running_scope, table_in
from headrace.ops.user_defined import DEFINED, any_user_defined
from headrace.program.desc import NUMPY_TYPES, ProgramDesc, VarDesc
from headrace.runtime.executable import CheckFailed
from headrace.runtime.host import is_rehearsal
from headrace.runtime.profiling import Activity
from headrace.runtime.profiling.recording import recorder
from headrace.runtime.scope import Scope, Storage
from headrace.runtime.stored import Stored
from headrace.tables.table import Table

Levels = tuple[tuple[str, int], ...]
Mode = tuple[Levels, bool]
"""The inputs that are sequences, and whether outputs are checked for NaN."""

_COLUMN_HINT = "drop the last axis, or declare it. create_lod_tensor adds one to a list, but not to an array"


class _Stored(Stored):
    def __init__(self, scope: Scope, storages: list[Storage], ragged: dict[str, Sequences]) -> None:
        super().__init__(storages)
        self.scope, self.ragged = scope, ragged


class Step:
    """Valid until the program is edited. Any number of threads may run it at once."""

    def __init__(
        self, program: ProgramDesc, feeds: Sequence[str], fetches: Sequence[str], threads: int | None = None
    ) -> None:
        self._threads = threads
        self._flow = analyse(program.blocks[0], feeds, fetches, program.blocks[1:])
        self._runs_once = self._flow.only_initialises
        self._tables = frozenset(var.name for var in self._flow.tables)
        self._native: dict[tuple[Mode, Choice], NativeStep] = {}
        self._latest: tuple[object, Loaded, list[int]] | None = None
        self._frozen: _Stored | None = None
        self._revision = DEFINED.revision

    @property
    def writes(self) -> Sequence[str]:
        """The variables that it sets in the scope."""
        return [name for name in self._flow.writes if name != RANDOM_STATE]

    def run(self, scope: Scope, feeds: Sequence[Array | Sequences]) -> list[Array | Sequences]:
        """Takes C-contiguous arrays and returns new ones. If it raises ProgramError, the scope is as it was."""
        if not self._tables and self._threads is None:
            return self._run(scope, feeds)
        return copy_context().run(self._run_in_own_context, scope, feeds)

    def _run_in_own_context(self, scope: Scope, feeds: Sequence[Array | Sequences]) -> list[Array | Sequences]:
        running_scope.set(scope)
        own_threads.set(self._threads)
        return self._run(scope, feeds)

    def _run(self, scope: Scope, feeds: Sequence[Array | Sequences]) -> list[Array | Sequences]:
        stored = self._frozen
        if stored is None or stored.scope is not scope or not scope.is_frozen:
            stored = self._read(scope)
        ragged = {name: each for name, each in zip(self._flow.feeds, feeds) if isinstance(each, Sequences)}
        arrays = [each.rows if isinstance(each, Sequences) else each for each in feeds]
        levels: Levels = ()
        offsets: list[Array] = []
        if ragged := ragged | stored.ragged:
            levels = tuple((name, len(each.levels)) for name, each in ragged.items())
            offsets = [level for name, each in ragged.items() for level in checked_offsets(name, each)]

        mode = levels, switches.checks_finite
        if self._runs_once or interpret_everything.get():
            self._check_feeds(arrays)
            return self._deliver(scope, *_interpret(self._flow_in(mode), [*arrays, *stored.arrays, *offsets]))

        if self._revision != DEFINED.revision:
            if any_user_defined(self._flow.all_ops):
                self._native, self._latest = {}, None
            self._revision = DEFINED.revision
        device = own_device.get() or usual_device()
        key = (mode, device), [(array.dtype, array.shape) for array in (*arrays, *offsets)], stored.signature
        latest = self._latest
        if latest is None or latest[0] != key:
            self._check_feeds(arrays)
            signature = [*key[1][: len(arrays)], *stored.signature, *key[1][len(arrays) :]]
            if device.kind == "auto" and (mode, device) not in self._native:
                best = fastest(device, partial(self._native_on, mode), signature, arrays, stored, offsets)
                self._native[mode, device] = self._native_on(mode, best)
            latest = self._latest = (key, *self._native_on(mode, device).find(signature))
        _, executable, sizes = latest
        try:
            results = executable.run(sizes, arrays, stored, offsets)
        except CheckFailed:
            _explain_failure(self._flow_in(mode), [*arrays, *stored.arrays, *offsets])
        except OperandError as error:  # from a host call, which compiled code cannot trace back to its operator
            raise user_line().error(str(error), error.hint) from None
        if scope.is_frozen:
            scope.is_frozen = not executable.overwritten and all(isinstance(at, int) for at, _ in executable.labels)
            self._frozen = stored
        return self._deliver(scope, executable.labels, results)

    def _native_on(self, mode: Mode, device: Choice) -> NativeStep:
        if (mode, device) not in self._native:
            self._native[mode, device] = NativeStep(self._flow_in(mode), device)
        return self._native[mode, device]

    def _read(self, scope: Scope) -> "_Stored":
        ragged: dict[str, Sequences] = {}
        return _Stored(scope, [self._stored(scope, name, ragged) for name in self._flow.reads], ragged)

    def _flow_in(self, mode: Mode) -> Dataflow:
        return replace(self._flow, levels=mode[0], checks_finite=mode[1])

    def _stored(self, scope: Scope, name: str, ragged: dict[str, Sequences]) -> Storage:
        tensor = scope.find(name)
        if tensor is not None and tensor.storage is not None:
            if tensor.offsets:
                ragged[name] = Sequences(tensor.storage.array, tensor.offsets)
            return tensor.storage
        if name == RANDOM_STATE:
            storage = scope.declare(name).storage = Storage.copy_of(np.array([secrets.randbits(63), 0], np.int64))
            return storage
        reader = self._flow.first_reader(name)
        if (first := first_value(self._flow.vars[name], reader)) is not None:
            tensor = scope.declare(name)
            tensor.assign(first.rows)
            tensor.offsets = list(map(np.asarray, first.levels))
            return self._stored(scope, name, ragged)
        use = f", and {reader.type} (made at {reader.origin}) needs it" if reader else ""
        hint = "run the startup program or load the parameters first, in the same scope"
        raise user_line().error(f"{name} has no value in the scope{use}", hint)

    def _check_feeds(self, feeds: Sequence[Array]) -> None:
        for name, array in zip(self._flow.feeds, feeds):
            var = self._flow.vars.get(name)
            if var is not None and var.need_check_feed and not _matches(var, array):
                declared = f"{NUMPY_TYPES[var.dtype]}{list(var.shape)}" + (f" at {var.origin}" if var.origin else "")
                message = f"{name} was fed {array.dtype}{list(array.shape)}, but is declared {declared}"
                is_column = array.shape[len(var.shape) :] == (1,)
                raise user_line().error(message, _COLUMN_HINT if is_column else "")

    def _deliver(self, scope: Scope, labels: Sequence[Label], results: list[Array]) -> list[Array | Sequences]:
        """Each tensor comes before its levels of offsets, and the fetches come in their order."""
        fetched: list[Any] = []
        if self._tables:
            _change_tables(scope, {label: each for label, each in zip(labels, results) if label[0] in self._tables})
        for (place, level), result in zip(labels, results):
            if place == EFFECTS or place in self._tables:
                continue
            if isinstance(place, str) and level < 0:
                scope.declare(place).assign(result)
                scope.declare(place).offsets = []
            elif isinstance(place, str):
                scope.declare(place).offsets.append(result)
            elif level < 0:
                fetched.append(result)
            elif level == 0:
                fetched[place] = Sequences(fetched[place], [result])
            else:
                fetched[place].levels.append(result)
        return fetched


def _change_tables(scope: Scope, changes: dict[Label, Array]) -> None:
    """A parameter and the state beside it have the same ids, and take one step together."""
    columns: dict[Table, dict[str, Array]] = {}
    for name in (str(name) for name, level in changes if level < 0):
        if not isinstance(table := table_in(scope, name), Table):
            raise user_line().error(f"servers hold {name}, so only the trainer's own program can update it")
        columns.setdefault(table, {})[name] = changes[name, -1]
    for table, values in columns.items():
        table.update(changes[next(iter(values)), 0], values)


def _interpret(flow: Dataflow, inputs: Sequence[Array]) -> tuple[list[Label], list[Array]]:
    with recorder.span(Activity.INTERPRETED), collecting_afterwards() if flow.only_initialises else nullcontext():
        traced = trace(flow, [(array.dtype, array.shape) for array in inputs], {})
        results = (
            interpret_checked(traced.graph, inputs, flow.inputs)
            if flow.checks_finite
            else interpret(traced.graph, inputs)
        )
    # Some are views. The scope takes a copy anyway, which is soon enough if they cannot be views of what it holds.
    return traced.labels, [
        result if flow.only_initialises and isinstance(place, str) and level < 0 else np.array(result, order="C")
        for (place, level), result in zip(traced.labels, results)
    ]


def _explain_failure(flow: Dataflow, inputs: Sequence[Array]) -> NoReturn:
    """A kernel says only that it failed. The inputs are untouched, so the interpreter can find out why."""
    token = is_rehearsal.set(True)
    try:
        _interpret(flow, inputs)
    except ProgramError as error:
        raise error from None
    finally:
        is_rehearsal.reset(token)
    raise user_line().error("a check on the data failed in compiled code, though only by a rounding error") from None


def _matches(var: VarDesc, array: Array) -> bool:
    """As in Fluid, the last axes may be left out: scripts feed labels of shape [n] for [n, 1]."""
    sizes_match = all(declared in (-1, size) for declared, size in zip(var.shape, array.shape))
    return array.dtype == NUMPY_TYPES[var.dtype] and array.ndim <= len(var.shape) and sizes_match
