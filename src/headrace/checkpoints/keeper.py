"""Saving and restoring, by all of a team's processes together. The first of them speaks and decides for all."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from headrace.checkpoints.folders import MANIFEST, TABLES, Folders, Manifest, misfits
from headrace.checkpoints.parts import Part, bytes_of, read_part, write_part
from headrace.checkpoints.schedule import Schedule
from headrace.checkpoints.team import Team
from headrace.distributed.intervals import Interval
from headrace.distributed.settings import attempt
from headrace.errors import Origin, ProgramError
from headrace.notices import announce
from headrace.runtime.scope import Array
from headrace.sealed import Damaged, Seal

_SHARED = "shared"
_MOST_NAMED = 3


class NotSaved(OSError):
    """A checkpoint could not be written. The earlier ones are as they were."""


@dataclass(frozen=True)
class Saved:
    """What a checkpoint holds for this process."""

    folder: Path
    manifest: Manifest
    arrays: Mapping[str, Array]
    notes: Mapping[str, Any]
    is_own: bool
    """Otherwise they are the first process's: this one had finished, or the job had another number of processes."""
    is_resized: bool
    has_shared: bool
    """Whether this process is one that restores what `State.shared` gave."""

    @property
    def tables(self) -> Path:
        return self.folder / TABLES


class State(ABC):
    """What a front end keeps in checkpoints."""

    model: dict[str, str]
    """The type of each variable, by which another model's checkpoint is known."""

    loaded: Mapping[str, int] = {}
    """What the script had loaded before its first step, as `loads.loaded_into` gives it."""

    has_servers = False
    """Whether one process restores what `shared` gave on behalf of all."""

    @abstractmethod
    def own(self) -> Part:
        """All that this process holds. Arrays that the first process has too are written only once."""

    def shared(self, tables: Path) -> Mapping[str, Array]:
        """In one process only: what servers hold for all of them. It may also fill the folder `tables`."""
        return {}

    def check(self, saved: Saved) -> None:
        """Raise if `restore` would: Damaged if an earlier checkpoint might do."""
        return

    @abstractmethod
    def restore(self, saved: Saved) -> None: ...


class Keeper:
    def __init__(self, folder: Path, state: State, team: Team, interval: Interval, keep: int = 3) -> None:
        self._folders, self._state, self._team, self._keep = Folders(folder.absolute()), state, team, keep
        self._schedule = Schedule(interval, team)
        self._damaged: list[int] = []
        self.has_restored = False

    def save_if_due(self, steps: int, has_stepped: bool = True, prefers_later: bool = False) -> None:
        """Between steps. Training is worth more than one checkpoint, so a failure is only reported."""
        if self._schedule.is_due_after(has_stepped, prefers_later):
            try:
                self.save(steps)
            except NotSaved as error:
                announce(f"{error}. Training goes on, and the earlier checkpoints are kept")

    def save(self, steps: int) -> Path:
        """`steps` are all that have been taken, in earlier runs too."""

        def failure(reason: str) -> NotSaved:
            return NotSaved(f"cannot save a checkpoint in {self._folders.root}: {reason}")

        together = partial(self._team.together, failure=failure)
        try:
            present = list(together(lambda: None))
            first, is_first = present[0], present[0] == self._team.index
            number, digests = together(lambda: is_first and self._begin(len(present)))[first]
            try:
                written = together(partial(self._write, self._folders[number], None if is_first else digests))
                together(lambda: self._finish(number, steps, written) if is_first else None)
            except NotSaved:
                if is_first:
                    with suppress(OSError):  # the next save tries again
                        self._folders.remove(number)
                raise
            return self._folders[number]
        finally:
            self._schedule.restart()

    def _begin(self, processes: int) -> tuple[int, dict[str, str]]:
        arrays = self._state.own().arrays if processes > 1 else {}
        return self._folders.begin(), {name: _digest(array) for name, array in arrays.items()}

    def _write(self, folder: Path, firsts: Mapping[str, str] | None) -> dict[str, Seal]:
        folder.mkdir(parents=True, exist_ok=True)
        own, seals = self._state.own(), {}
        if firsts is None:
            seals = write_part(folder, _SHARED, Part(self._state.shared(folder / TABLES)))
        borrowed = [name for name, array in own.arrays.items() if firsts and firsts.get(name) == _digest(array)]
        kept = {name: own.arrays[name] for name in sorted(own.arrays.keys() - borrowed)}
        return seals | write_part(folder, _part_name(self._team.index), Part(kept, own.notes, borrowed))

    def _finish(self, number: int, steps: int, written: Mapping[int, Mapping[str, Seal]]) -> None:
        folder, seals = self._folders[number], {name: seal for each in written.values() for name, seal in each.items()}
        if unseen := misfits(folder, seals):
            raise OSError(f"{unseen[0]} was written, but is not seen here: all machines must share the folder")
        size, model, loaded = self._team.size, self._state.model, dict(self._state.loaded)
        Manifest(steps, size, list(written), model, seals, self._damaged, attempt(), loaded).write(folder)
        try:
            self._folders.keep_newest(self._keep)
        except OSError as error:
            announce(f"old checkpoints cannot be removed: {error}")

    def restore(self, is_asked_for: bool = False) -> Saved | None:
        """The newest checkpoint that is whole for every process. Nothing changes until all have read theirs.

        Unless the script has asked for it, it must be one from which this start of the job would go on.
        """
        team, root, faults = self._team, self._folders.root, dict[int, list[str]]()
        is_first = team.index == (first := min(team.together(lambda: None)))
        loaded: list[Saved] = []

        def by_first(decide: Callable[[], Any]) -> Any:
            return team.together(lambda: is_first and decide())[first]

        def read(number: int) -> str | None:
            loaded.clear()
            try:
                loaded.append(self._read(self._folders[number], is_first or not self._state.has_servers))
            except Damaged as error:
                return str(error)
            return None

        for number in by_first(self._candidates):
            if not is_asked_for and by_first(partial(self._declines, self._folders[number])):
                return None
            if found := sorted(set(filter(None, team.together(partial(read, number)).values()))):
                faults[number] = found
                continue
            [saved] = loaded
            for fault in (each for found in faults.values() for each in found if is_first):
                announce(f"{fault}. The checkpoint {saved.folder.name} is used instead")
            team.together(partial(self._state.restore, saved))
            self._damaged, self.has_restored = list(faults), True
            self._schedule.restart()
            return saved
        if faults:
            raise _none_is_whole(root, [each for found in faults.values() for each in found])
        return None

    def _candidates(self) -> list[int]:
        folders = self._folders
        try:
            folders.root.mkdir(parents=True, exist_ok=True)
            unfinished = [f"{folders[number]} has no {MANIFEST}" for number in folders.unfinished()]
            if not (numbers := folders.finished()):
                folders.try_writing()  # now, and not after hours of training
        except OSError as error:
            raise ProgramError(f"cannot keep checkpoints in {folders.root}: {error}") from None
        if len(unfinished) > 1 and not numbers:  # a kill leaves only one
            raise _none_is_whole(folders.root, unfinished)
        for each in unfinished:
            announce(f"{each}, so it counts as unfinished, and the next save removes it")
        return numbers

    def _declines(self, folder: Path) -> bool:
        try:
            manifest = Manifest.read(folder)
        except Damaged:  # which reading it will report
            return False
        if manifest.attempt and manifest.attempt == attempt():
            reason = "another process has written it since the job started"
        elif names := sorted(dict(self._state.loaded.items() - manifest.loaded.items())):
            reason = f"the script has loaded another {names[0]} than it began with then, and so keeps its own state"
        else:
            return False
        announce(f"{folder} is not restored: {reason}")
        return True

    def _read(self, folder: Path, has_shared: bool) -> Saved:
        manifest, team = Manifest.read(folder), self._team
        require_same_model(folder, manifest.model, self._state.model)
        is_resized = manifest.processes != team.size
        is_own = not is_resized and team.index in manifest.present
        own = first = read_part(folder, _part_name(manifest.present[0]), manifest.files)
        if is_own and team.index != manifest.present[0]:
            own = read_part(folder, _part_name(team.index), manifest.files)
        shared = read_part(folder, _SHARED, manifest.files).arrays if has_shared else {}
        for name in set(own.borrowed).difference(first.arrays):
            raise Damaged(folder, f"no process has saved {name}")
        arrays = {**shared, **{name: first.arrays[name] for name in own.borrowed}, **own.arrays}
        self._state.check(saved := Saved(folder, manifest, arrays, own.notes, is_own, is_resized, has_shared))
        return saved

    def news(self, saved: Saved) -> str:
        """For the log."""
        text = f"restored {saved.folder}, from after step {saved.manifest.steps}"
        if not saved.is_resized:
            return text
        before, noun = saved.manifest.processes, self._team.noun
        return f"{text}. The job had {before} and has {self._team.size}, so each {noun} takes the first one's state"


def require_same_model(folder: Path, saved: Mapping[str, str], present: Mapping[str, str]) -> None:
    names = [name for name in sorted({*saved, *present}) if saved.get(name) != present.get(name)]
    listed = [f"{x} is {saved.get(x, 'absent')} there and {present.get(x, 'absent')} here" for x in names[:_MOST_NAMED]]
    listed += [f"and {len(names) - _MOST_NAMED} more differ"] * (len(names) > _MOST_NAMED)
    if names:
        raise Origin(str(folder)).error(f"is from another model: {'; '.join(listed)}", "give each job its own folder")


def _none_is_whole(root: Path, faults: list[str]) -> ProgramError:
    listed = "".join(f"\n    {each}" for each in faults)
    return Origin(str(root)).error(f"no checkpoint here is whole:{listed}", "to start afresh, move them away")


def _part_name(index: int) -> str:
    return f"process-{index}"


def _digest(array: Array) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(bytes_of(array)).hexdigest()}"
