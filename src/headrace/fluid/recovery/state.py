"""What a checkpoint keeps of a scope: all that it holds, whichever programs use it."""

import secrets
from collections.abc import Collection, Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

import numpy as np

from headrace.checkpoints.keeper import Saved, State, require_same_model
from headrace.checkpoints.parts import Part
from headrace.execution.dataflow import RANDOM_STATE, offsets_name
from headrace.fluid.framework import Program
from headrace.fluid.parallel.replicas import other_places, restore_other_places
from headrace.fluid.remote.sessions import session_in
from headrace.fluid.scope import Scope
from headrace.fluid.transpiler.layout import STEP_COUNTER
from headrace.json_types import require_type
from headrace.program.desc import NUMPY_TYPES, VarType
from headrace.runtime.scope import Array, Tensor
from headrace.sealed import parsing

_PLACE, _LEVEL = "@PLACE@", "@LOD@"

_begun_on_ring: WeakKeyDictionary[Scope, bool] = WeakKeyDictionary()
"""The scopes in which a CompiledProgram has taken rank 0's values, and whether that was before a restart."""

_parameters: set[str] = set()


def has_ranks_own_values(scope: Scope) -> bool:
    """Asked before a CompiledProgram's first step on a ring, which must not undo a restored rank's statistics."""
    return _begun_on_ring.setdefault(scope, False)


def note_parameters(program: Program) -> None:
    """Of a program that is about to run, startup programs included."""
    _parameters.update(var.name for var in program.all_parameters())


def model_of(program: Program) -> dict[str, str]:
    kinds = {VarType.LOD_TENSOR: "", VarType.SELECTED_ROWS: "a table of "}
    kept = (var._desc for var in program.list_vars() if var.persistable and var.type in kinds)
    return {var.name: f"{kinds[var.type]}{NUMPY_TYPES[var.dtype]}{list(var.shape)}" for var in kept}


class ScopeState(State):
    def __init__(self, scope: Scope, program: Program) -> None:
        self._scope, self.model, self.session = scope, model_of(program), session_in(scope)
        self._held = set(self.session.held if self.session else ())
        self.has_servers = self.session is not None

    def own(self) -> Part:
        tensors = dict(self._tensors())
        for name, copies in other_places(self._scope).items():
            tensors |= {f"{name}{_PLACE}{place}": each for place, each in enumerate(copies, 1)}
        arrays = {key: array for name, tensor in tensors.items() for key, array in _arrays(name, tensor)}
        return Part(arrays, {"has_begun_on_ring": self._scope in _begun_on_ring, "tables": self._tables()})

    def shared(self, tables: Path) -> Mapping[str, Array]:
        _table_files().save_tables(tables, self._tables(), self._scope)
        return {key: array for name in sorted(self._held) for key, array in _arrays(name, self._scope.declare(name))}

    def check(self, saved: Saved) -> None:
        """The script's other programs too must be those that were saved. What they only put out may have any shape."""
        with parsing(saved.folder, "its notes cannot be used"):
            for name, kind in (("has_begun_on_ring", bool), ("tables", list[str])):
                require_type(saved.notes.get(name), kind, name)
        names = _parameters.intersection(saved.arrays).difference(self.model)
        others = {
            name: tensor.storage.array
            for name, tensor in self._tensors()
            if name in names and tensor.storage is not None
        }
        types = ({x: f"{each[x].dtype}{list(each[x].shape)}" for x in others} for each in (saved.arrays, others))
        require_same_model(saved.folder, *types)
        if saved.has_shared:
            _table_files().check_tables(saved.tables, saved.notes["tables"], self._scope)

    def restore(self, saved: Saved) -> None:
        if self.session is not None and saved.has_shared:
            self.session.overwrite({x: saved.arrays[x] for x in saved.arrays.keys() & {*self._held, STEP_COUNTER}})
        if saved.notes["has_begun_on_ring"]:
            _begun_on_ring[self._scope] = True
        if saved.has_shared:
            self.load_tables(saved.tables, saved.notes["tables"])
        arrays = {key: array for key, array in saved.arrays.items() if variable_of(key) not in self._held}
        if RANDOM_STATE not in arrays:
            self._scope.tensors.pop(RANDOM_STATE, None)
        elif not saved.is_own:  # or all would drop the same units
            arrays[RANDOM_STATE] = np.array([secrets.randbits(63), arrays[RANDOM_STATE][1]], np.int64)
        self.assign(arrays)

    def load_tables(self, folder: Path, names: Collection[str]) -> None:
        _table_files().load_tables(folder, names, self._scope)

    def assign(self, arrays: Mapping[str, Array]) -> None:
        copies = {}
        for name in (key for key in arrays if key == variable_of(key)):
            _fill(self._scope.declare(name), name, arrays)
            if keys := list(takewhile(arrays.__contains__, (f"{name}{_PLACE}{place}" for place in count(1)))):
                copies[name] = [_fill(Tensor(), key, arrays) for key in keys]
        restore_other_places(self._scope, other_places(self._scope) | copies)

    def _tables(self) -> list[str]:
        return sorted(name for name, tensor in self._tensors() if tensor.table is not None)

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        """But for those that servers hold."""
        scope, seen = self._scope, set(self._held)
        while scope is not None:
            yield from [(name, tensor) for name, tensor in scope.tensors.items() if name not in seen]
            seen.update(scope.tensors)
            scope = scope.parent  # type: ignore[assignment]


def _table_files() -> ModuleType:
    from headrace.fluid.io import tables  # whose package imports the Executor, which imports this

    return tables


def variable_of(key: str) -> str:
    return key.partition(_PLACE)[0].partition(_LEVEL)[0]


def _arrays(name: str, tensor: Tensor) -> Iterator[tuple[str, Array]]:
    if (storage := tensor.storage) is not None:
        yield name, storage.array
        yield from ((offsets_name(name, level), np.asarray(each)) for level, each in enumerate(tensor.offsets))


def _fill(tensor: Tensor, name: str, arrays: Mapping[str, Array]) -> Tensor:
    tensor.assign(arrays[name])
    levels = takewhile(arrays.__contains__, (offsets_name(name, level) for level in count()))
    tensor.offsets = [np.array(arrays[key], np.int64) for key in levels]
    return tensor
