"""A trainer's membership of a job, from its first word to the servers to its last."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from headrace.distributed.client import Servers
from headrace.distributed.exits import may_be_failing, on_exit
from headrace.distributed.values import Values
from headrace.errors import user_line
from headrace.fluid.feeding.queues import EOFException
from headrace.fluid.remote.geo import Deltas
from headrace.fluid.remote.mirror import Mirror
from headrace.fluid.remote.overwriting import overwrite
from headrace.fluid.remote.routes import FRONT_END, Route, Terms
from headrace.runtime.scope import Array, Scope

_sessions: dict[tuple[tuple[str, ...], int], "Session"] = {}
_joining = threading.Lock()
_BARRIER = "barrier"


class Session:
    def __init__(self, endpoints: Sequence[str], trainer: int, trainers: int) -> None:
        self.servers = Servers(endpoints, trainer, trainers, FRONT_END)
        self.trainer, self.trainers, self.is_synchronous, self.barriers = trainer, trainers, False, 0
        self._copy: Mirror | Deltas | None = None
        self._model = ""
        self._received: Sequence[Route] = ()
        self.has_left = False
        on_exit(lambda is_well: self.leave(is_exiting=True) if is_well else self.servers.close())

    def copy_in(self, scope: Scope, terms: Terms, received: Sequence[Route], afresh: bool = False) -> Mirror | Deltas:
        """What keeps the servers' variables in `scope`."""
        if self.has_left:
            raise user_line().error("this trainer has left its servers", "close its Executor only after training")
        if terms.model != self._model:
            self.servers.on_each(lambda link: link.call("model", {"digest": terms.model}))
            self._model = terms.model
        if afresh or self._copy is None or not self._copy.is_in(scope):
            self.flush()
            self._received, self.is_synchronous = received, terms.sync_mode
            if terms.period:
                self._copy = Deltas(self.servers, terms.period, scope, received)
            else:
                self._copy = Mirror(self.servers, terms.sync_mode, scope, received)
        return self._copy

    def flush(self) -> None:
        if self._copy is not None:
            self._copy.flush()

    def gather(self, gift: Any = None, values: Values | None = None) -> dict[int, tuple[Any, Values]]:
        """A barrier, after which this trainer sees the others' work."""
        gifts = self._meeting([_BARRIER, gift])
        while any(purpose != _BARRIER for (purpose, _), _ in gifts.values()):  # they will come, after more steps
            gifts = self._meeting([_BARRIER, gift])
        if values:
            gifts = self._meeting([_BARRIER, gift], values)
        self.barriers += 1
        return {trainer: (each, arrays) for trainer, ((_, each), arrays) in gifts.items()}

    def confer(self, gift: Any) -> list[Any] | None:
        """As `gather`, for a meeting that the script knows nothing of. None if a trainer is at a barrier instead."""
        purposes, gifts = zip(*(each for each, _ in self._meeting(["checkpoint", gift]).values()))
        return None if _BARRIER in purposes else list(gifts)

    @property
    def held(self) -> list[str]:
        """The tensors that the servers keep, which leaves out growing tables."""
        return [route.name for route in self._received if not route.beside]

    def loaded(self) -> dict[str, int]:
        """A checksum of each variable that the servers have loaded for themselves."""
        answers = self.servers.on_each(lambda link: link.call("loaded").fields)
        return {name: checksum for answer in answers for name, checksum in answer.items()}

    def overwrite(self, arrays: Mapping[str, Array]) -> None:
        """While the other trainers wait. All must then call `forget_changes`."""
        blocks = {route.name: route.blocks for route in self._received}
        for name, array in arrays.items():
            overwrite(self.servers, name, blocks.get(name, ()), array)

    def forget_changes(self) -> None:
        if isinstance(self._copy, Deltas):
            self._copy.take_servers_values()

    def is_in(self, scope: Scope) -> bool:
        return not self.has_left and self._copy is not None and self._copy.is_in(scope)

    def _meeting(self, gift: Any, values: Values | None = None) -> dict[int, tuple[Any, Values]]:
        self.flush()
        gifts = self.servers.gather(gift, values)
        if self._copy is not None:
            self._copy.fall_behind()
        return gifts

    def leave(self, is_exiting: bool = False) -> None:
        """Amid an error, the servers hear of it only at exit, which shows whether the script has failed."""
        had_left, self.has_left = self.has_left, True
        try:
            if self._copy is not None and not had_left:
                self._copy.flush()
                self._copy.detach([route.name for route in self._received if self._keeps(route, is_exiting)])
            if not self.servers.is_closed and (is_exiting or not may_be_failing(harmless=EOFException)):
                self.servers.leave()
        except BaseException:
            self.servers.close()
            raise

    def _keeps(self, route: Route, is_exiting: bool) -> bool:
        """The script may go on to evaluate or save. Only the first trainer takes the optimizer's state for that."""
        return not route.on_demand or (not is_exiting and (self.trainer == 0 or not route.is_state))


def session_in(scope: Scope) -> Session | None:
    """The one whose servers hold that scope's parameters."""
    return next((session for session in list(_sessions.values()) if session.is_in(scope)), None)


def session_with(endpoints: Sequence[str], trainer: int, trainers: int) -> Session:
    """The first call waits for the servers."""
    with _joining:
        if (key := (tuple(endpoints), trainer)) not in _sessions:
            _sessions[key] = Session(endpoints, trainer, trainers)
        return _sessions[key]
