"""A solver's checkpoints, where the environment asks for them. As with a snapshot, its data layers start again."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace.caffe.blobs import FLOAT, Buffer
from headrace.caffe.parallel import team as solvers
from headrace.checkpoints import settings
from headrace.checkpoints.keeper import Keeper, Saved, State
from headrace.checkpoints.loads import loaded_into
from headrace.checkpoints.parts import Part
from headrace.checkpoints.team import Team
from headrace.execution.dataflow import RANDOM_STATE
from headrace.notices import announce
from headrace.runtime.scope import Array

if TYPE_CHECKING:
    from headrace.caffe.solver import Solver


class _Solvers(Team):
    noun, is_in_step = "solver", True

    def __init__(self, team: solvers.Team, rank: int, count: int) -> None:
        self._team, self.index, self.size = team, rank, count

    def gather(self, gift: Any) -> list[Any] | None:
        return self._team.gather(gift)


class _SolverState(State):
    def __init__(self, solver: Solver) -> None:
        self._solver, self._weights = solver, {weight.name for weight in solver.net._wiring.weights}
        self._random = solver.net._runner._scope.declare(RANDOM_STATE)
        self.model = {name: f"{FLOAT}{list(buffer.shape)}" for name, buffer in self._buffers.items()}
        self.model["the solver"] = solver._type
        self.loaded = loaded_into(solver.net._wiring)

    @property
    def _buffers(self) -> dict[str, Buffer]:
        updater, weights = self._solver._updater, self._solver.net._wiring.weights
        return {name: buffer for each in weights for name, buffer in updater.state_of(each).items()}

    def own(self) -> Part:
        assert self._random.storage is not None
        weights = {name: buffer.peek() for name, buffer in self._buffers.items() if name in self._weights}
        return Part(weights | {RANDOM_STATE: self._random.storage.array})

    def shared(self, tables: Path) -> Mapping[str, Array]:
        self._solver._updater.gather_history()
        return {name: buffer.peek() for name, buffer in self._buffers.items() if name not in self._weights}

    def restore(self, saved: Saved) -> None:
        """Masters take it all from worker 0, at the next update."""
        for name, buffer in self._buffers.items():
            buffer.put(np.array(saved.arrays[name], FLOAT))
        if saved.is_own:
            self._random.assign(saved.arrays[RANDOM_STATE])
        self._solver.iter = saved.manifest.steps
        self._solver._last_display = (self._solver.iter, time.perf_counter())


def restored_keeper(solver: Solver) -> Keeper | None:
    """Before the solver's first update."""
    if not settings.folder():
        return None
    is_alone = solver._team.is_alone
    team = Team() if is_alone else _Solvers(solver._team, solver._share.rank, solver._share.count)
    folder = settings.folder_for_model(settings.next_model(), is_alone)
    keeper = Keeper(folder, _SolverState(solver), team, settings.interval())
    if (saved := keeper.restore()) is not None and team.index == 0:
        announce(f"{keeper.news(saved)}. The data layers start again")
    return keeper
