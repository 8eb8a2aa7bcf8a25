"""A trainer's membership of a job, from its first word to the servers to its last."""

import threading
from collections.abc import Sequence
from typing import Any

from headrace.distributed.client import Servers
from headrace.distributed.exits import on_exit
from headrace.distributed.values import Values
from headrace.errors import user_line
from headrace.fluid.remote.geo import Deltas
from headrace.fluid.remote.mirror import Mirror
from headrace.fluid.remote.routes import FRONT_END, Route, Terms
from headrace.runtime.scope import Scope

_sessions: dict[tuple[tuple[str, ...], int], "Session"] = {}
_joining = threading.Lock()


class Session:
    def __init__(self, endpoints: Sequence[str], trainer: int, trainers: int) -> None:
        self.servers, self._trainer = Servers(endpoints, trainer, trainers, FRONT_END), trainer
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
            self._received = received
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
        self.flush()
        gifts = self.servers.gather(gift, values)
        if self._copy is not None:
            self._copy.fall_behind()
        return gifts

    def leave(self, is_exiting: bool = False) -> None:
        if self.has_left:
            return
        self.has_left = True
        try:
            if self._copy is not None:
                self._copy.flush()
                self._copy.detach([route.name for route in self._received if self._keeps(route, is_exiting)])
            self.servers.leave()
        finally:
            self.servers.close()

    def _keeps(self, route: Route, is_exiting: bool) -> bool:
        """The script may go on to evaluate or save. Only the first trainer takes the optimizer's state for that."""
        return not route.on_demand or (not is_exiting and (self._trainer == 0 or not route.is_state))


def session_with(endpoints: Sequence[str], trainer: int, trainers: int) -> Session:
    """The first call waits for the servers."""
    with _joining:
        if (key := (tuple(endpoints), trainer)) not in _sessions:
            _sessions[key] = Session(endpoints, trainer, trainers)
        return _sessions[key]
