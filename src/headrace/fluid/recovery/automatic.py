"""Checkpoints for a script that knows nothing of them. The Executor restores before its first step of training."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from headrace.checkpoints import settings
from headrace.checkpoints.keeper import Keeper, Saved
from headrace.checkpoints.loads import loaded_into
from headrace.checkpoints.parts import Part
from headrace.checkpoints.team import RingTeam, Team
from headrace.distributed.ring import current_ring
from headrace.fluid.framework import Program
from headrace.fluid.recovery.state import ScopeState, model_of, variable_of
from headrace.fluid.recovery.teams import Trainers
from headrace.fluid.remote.exchange import Exchange
from headrace.fluid.scope import Scope
from headrace.fluid.transpiler.ring_programs import is_for_ring
from headrace.notices import announce
from headrace.runtime.scope import Array

script_has_own = threading.Event()
"""Once it makes a `Checkpoints`, the Executor leaves all to that."""


class _GrowingState(ScopeState):
    """The script may run a second model's startup program after the first step, and so after the restore."""

    def __init__(self, scope: Scope, program: Program) -> None:
        super().__init__(scope, program)
        self.loaded = loaded_into(scope) | (self.session.loaded() if self.session else {})
        self._trained: set[str] = set()
        """The variables of all the programs that have trained."""
        self._unmade: dict[str, Array] = {}
        self._unmade_tables: dict[str, Path] = {}

    def own(self) -> Part:
        part = super().own()
        return Part({**part.arrays, **self._unmade}, {**part.notes, "trained": sorted(self._trained)})

    def restore(self, saved: Saved) -> None:
        self._trained.update(saved.notes.get("trained", ()))
        unmade = {name for name in self._trained if self._scope.find(name) is None}
        self._unmade = {key: array for key, array in saved.arrays.items() if variable_of(key) in unmade}
        self._unmade_tables = dict.fromkeys(unmade.intersection(saved.notes["tables"]), saved.tables)
        super().restore(saved)

    def before_step_of(self, model: Mapping[str, str]) -> None:
        self._trained.update(model)
        if late := {key: array for key, array in self._unmade.items() if variable_of(key) in model}:
            self._unmade = {key: array for key, array in self._unmade.items() if key not in late}
            self.assign(late)
        if tables := {name: self._unmade_tables.pop(name) for name in self._unmade_tables.keys() & model.keys()}:
            self.load_tables(next(iter(tables.values())), tables)


class _Kept:
    """One scope's."""

    def __init__(self, scope: Scope, program: Program, is_alone: bool) -> None:
        if Exchange.is_needed_by(program._desc):  # the script need not have run a startup program
            exchange = Exchange(program._desc, [])
            exchange.session().copy_in(scope, exchange._terms, exchange._received)
        self._state, self.is_alone, self.lock = _GrowingState(scope, program), is_alone, threading.RLock()
        session, interval = self._state.session, settings.interval()
        self._team = Trainers(session) if session else Team() if is_alone else RingTeam(current_ring())
        folder, self.process = settings.folder_for_model(settings.next_model(), is_alone), os.getpid()
        self._keeper = Keeper(folder, self._state, self._team, interval)
        self._has_begun, self._steps = False, 0

    def before_step_of(self, model: Mapping[str, str]) -> None:
        """A script that catches a failure to restore gets it again, and so never trains from the start unawares."""
        if not self._has_begun and (saved := self._keeper.restore()) is not None:
            self._steps = saved.manifest.steps
            if self._state.session is not None:
                self._state.session.forget_changes()
            if self._team.index == 0:
                announce(f"{self._keeper.news(saved)}. The script's data starts again")
        self._has_begun = True
        self._state.before_step_of(model)

    def after_step(self) -> None:
        self._steps += 1
        self._keeper.save_if_due(self._steps)


class Automatic:
    """For a program that trains."""

    _beginning = threading.Lock()

    def __init__(self, program: Program) -> None:
        self._program, self._model = program, model_of(program)
        self._is_alone = not (is_for_ring(program) or Exchange.is_needed_by(program._desc))

    def begin(self, scope: Scope) -> _Kept | None:
        if script_has_own.is_set():
            return None
        with self._beginning:
            if scope._kept is None or scope._kept.process != os.getpid():  # a forked child has its own
                scope._kept = _Kept(scope, self._program, self._is_alone)
        kept: _Kept = scope._kept
        with kept.lock:
            kept.before_step_of(self._model)
        return kept

    @contextmanager
    def step(self, scope: Scope) -> Iterator[None]:
        if (kept := self.begin(scope)) is None:
            yield
            return
        with kept.lock:  # so that no other thread changes what is being saved
            yield
            if self._is_alone == kept.is_alone:  # the other processes may not take a step that involves none of them
                kept.after_step()
