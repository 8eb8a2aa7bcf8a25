"""Checkpoints from which a script resumes exactly."""

import os
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from headrace.checkpoints import settings
from headrace.checkpoints.keeper import Keeper, Saved
from headrace.checkpoints.parts import Part, as_json
from headrace.checkpoints.team import RingTeam, Team
from headrace.distributed.intervals import parse_interval
from headrace.distributed.job import current_job
from headrace.distributed.ring import current_ring, join_ring
from headrace.errors import user_line
from headrace.files import PathName, as_path
from headrace.fluid.compiler import CompiledProgram
from headrace.fluid.dataset import DatasetBase
from headrace.fluid.feeding import following
from headrace.fluid.feeding.generators import GeneratorLoader
from headrace.fluid.framework import Program
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.recovery.automatic import script_has_own
from headrace.fluid.recovery.progress import ORDER, Progress, Undo, at_start_of_epoch, check_notes
from headrace.fluid.recovery.state import ScopeState, model_of
from headrace.fluid.recovery.teams import Trainers
from headrace.fluid.scope import Scope, global_scope
from headrace.json_types import require_type
from headrace.notices import announce
from headrace.sealed import parsing

_Batch = TypeVar("_Batch")


class Checkpoints:
    """Saves and restores a job's training: the scope, what servers hold, the random generators and the data's position.

    Every trainer makes one and makes the same calls, after the startup program. `folder` and `every` (steps, or a time
    such as "10m") are by default HEADRACE_CHECKPOINT_DIR and HEADRACE_CHECKPOINT_EVERY. With no folder at all, the
    loops only train. Each that takes the default gets a folder of its own there, by the order of their making.
    The newest `keep` checkpoints are kept. One that is not of `program` is refused.
    """

    def __init__(
        self,
        folder: PathName | None = None,
        program: Program | CompiledProgram | None = None,
        every: int | str | None = None,
        keep: int = 3,
        scope: Scope | None = None,
    ) -> None:
        if not isinstance(keep, int) or keep < 1:
            raise user_line().error(f"keep must be a whole number from 1, got {keep!r}")
        if not isinstance(scope, Scope | None):
            raise TypeError(f"scope must be a Scope, got {type(scope).__name__}")
        folder = os.path.expanduser(folder) if isinstance(folder, str) else folder
        self._own_folder = as_path(folder) if folder else None
        self._model = settings.next_model() if folder is None and settings.folder() else 0
        """Which of the environment's folders is this one's, if any."""
        self._has_folder = bool(folder or self._model)
        self._interval = settings.interval() if every is None else parse_interval(str(every), f"{user_line()}: every")
        self._strategy = program._build_strategy if isinstance(program, CompiledProgram) else None
        self._program = program._program if isinstance(program, CompiledProgram) else program_or_default(program)
        self._keep, self._scope = keep, scope or global_scope()
        self._progress = Progress(self._at_boundary, self._remember)
        self._has_begun = False
        self._steps_seen = following.steps
        self.extra: dict[str, Any] = {}
        """The script's own values, such as its best score: anything in JSON. They are saved and restored too."""
        self.step = 0
        """The batches that have been trained on, in earlier runs too."""
        script_has_own.set()

    @property
    def index(self) -> int | None:
        """Of the present batch in its pass, from 0. `enumerate` would count from where the pass was resumed."""
        return self._progress.index

    def epochs(self, count: int) -> Iterator[int]:
        """In place of `range(count)`. It restores the newest checkpoint, and begins at that one's epoch.

        Inside it, `train_from_dataset` and loaders that are not iterable are followed as `batches` would.
        """
        self._begin()
        outer, following.follower = following.follower, self._follow
        try:
            yield from self._progress.epochs(count)
        finally:
            following.follower = outer

    def batches(self, reader: Callable[[], Iterable[_Batch]] | Iterable[_Batch]) -> Iterator[_Batch]:
        """In place of `reader()`, or of a loader or list. It skips what has been trained on, and saves when due."""
        if isinstance(reader, GeneratorLoader) and not reader.iterable:
            hint = "leave its start() and its loop as they are, inside the loop over epochs()"
            raise user_line().error("a loader that is not iterable gives its batches to the program", hint)
        if not callable(reader) and not isinstance(reader, Iterable):
            raise TypeError(f"batches takes a reader, a loader or a list, got {type(reader).__name__}")
        self._begin()
        if callable(reader):
            return self._follow(reader, getattr(reader, "_dataset", None))
        return self._progress.batches(lambda: reader, None, can_reopen=not isinstance(reader, Iterator))

    def resume(
        self, reader: Callable[[], Iterable[_Batch]] | Iterable[_Batch], epochs: int = 1
    ) -> Iterator[tuple[int, _Batch]]:
        """Both loops in one, which gives the epoch and the batch."""
        if isinstance(reader, Iterator) and not callable(reader) and epochs > 1:
            raise user_line().error("an iterator lasts for only one epoch", "pass the reader, without calling it")
        return ((epoch, batch) for epoch in self.epochs(epochs) for batch in self.batches(reader))

    def save(self, **extra: Any) -> Path | None:
        """Save now, and return the checkpoint's folder, or None if there is no folder.

        The present batch counts as done. So, outside a pass over the data, does the present epoch. If any process
        cannot save, all raise an OSError.
        """
        as_json(self.extra | extra)
        self.extra.update(extra)
        self._has_begun = True
        if not self._has_folder:
            return None
        self._team.barrier()
        return self._keeper.save(self._steps_done())

    def restore(self) -> dict[str, Any] | None:
        """Go back to the newest good checkpoint, and return its `extra`. None if there is no checkpoint."""
        if self._progress.is_in_loop:
            raise user_line().error("restore cannot be called inside the loops, which have restored already")
        saved = None
        if self._has_folder:
            self._team.barrier()
            saved = self._keeper.restore(is_asked_for=self._has_begun or not self._model)
        self._has_begun, self._steps_seen = True, following.steps
        if saved is None:
            return None
        if self._state.session is not None:
            self._state.session.forget_changes()
        self.extra.update(saved.notes.get("extra", {}))
        self.step = saved.notes.get("steps", saved.manifest.steps)
        self._go_to(saved)
        return self.extra

    def _go_to(self, saved: Saved) -> None:
        notes, news = saved.notes.get("progress"), self._keeper.news(saved)
        if notes is None:
            news += ". It has no position, so the data starts again"
        elif saved.is_resized:
            news += f". Epoch {notes['epoch']} starts again"
            self._progress.go_to(at_start_of_epoch(notes))
        elif saved.is_own:
            self._progress.go_to(Part({key: saved.arrays[key] for key in saved.arrays.keys() & {ORDER}}, notes))
        else:
            self._progress.has_finished = True
        if self._team.index == 0:
            announce(news)

    def _begin(self) -> None:
        if not self._has_begun:
            self.restore()

    def _follow(self, reader: following.Reader, source: object) -> Iterator[Any]:
        return self._progress.batches(reader, source, can_reopen=not isinstance(source, DatasetBase))

    def _steps_done(self) -> int:
        return self.step + (self._steps_seen != following.steps)

    def _notes(self) -> dict[str, Any]:
        return {"extra": self.extra, "steps": self._steps_done()}

    def _at_boundary(self, is_end_of_pass: bool) -> None:
        """A pass that resumed at its end would give no batch, and many scripts go on to print the last one's loss."""
        has_stepped = self._steps_seen != following.steps
        self._steps_seen, self.step = following.steps, self.step + has_stepped
        if self._has_folder:
            self._keeper.save_if_due(self.step, has_stepped, prefers_later=is_end_of_pass)

    def _remember(self) -> Undo:
        arrays = {key: array.copy() for key, array in ScopeState.own(self._state).arrays.items()}
        extra = deepcopy(self.extra)

        def undo() -> None:
            self._state.assign(arrays)
            self.extra.update(extra)

        return undo

    @cached_property
    def _state(self) -> "_ScriptState":
        if not model_of(self._program):
            raise user_line().error("the program keeps no variables", "give Checkpoints the one that trains")
        for name in (var.name for var in self._program.all_parameters() if self._scope.find(var.name) is None):
            hint = "run the startup program first, in the same scope"
            raise user_line().error(f"{name} has no value in the scope, so a checkpoint cannot keep it", hint)
        return _ScriptState(self._scope, self._program, self._progress, self._notes)

    @cached_property
    def _team(self) -> Team:
        if self._state.session is not None:
            return Trainers(self._state.session)
        if current_job().servers:
            hint = "use it in the trainers, after their startup program and before they leave their servers"
            raise user_line().error("the job has servers, but this scope's parameters are not on them", hint)
        if (given := self._strategy) is not None and given.num_trainers > 1:
            join_ring(given.trainer_id, given.num_trainers, given.trainers_endpoints)
        return RingTeam(ring) if (ring := current_ring()).size > 1 else Team()

    @cached_property
    def _keeper(self) -> Keeper:
        folder = self._own_folder or settings.folder_for_model(self._model, is_alone=type(self._team) is Team)
        return Keeper(folder, self._state, self._team, self._interval, self._keep)


class _ScriptState(ScopeState):
    def __init__(self, scope: Scope, program: Program, progress: Progress, notes: Callable[[], Any]) -> None:
        super().__init__(scope, program)
        self._progress, self._notes = progress, notes

    def own(self) -> Part:
        scopes, data = super().own(), self._progress.part()
        notes = {**scopes.notes, **self._notes(), "progress": data.notes}
        return Part({**scopes.arrays, **data.arrays}, notes)

    def check(self, saved: Saved) -> None:
        with parsing(saved.folder, "its notes cannot be used"):
            require_type(saved.notes.get("extra", {}), dict[str, Any], "extra")
            require_type(saved.notes.get("steps", 0), int, "steps")
            if (progress := saved.notes.get("progress")) is not None:
                check_notes(progress)
        super().check(saved)

    def restore(self, saved: Saved) -> None:
        super().restore(replace(saved, arrays={key: each for key, each in saved.arrays.items() if key != ORDER}))
