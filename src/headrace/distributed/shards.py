"""What a server holds under one key, and the order in which pushes and pulls reach it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from headrace.distributed.messages import Refusal
from headrace.distributed.roster import Roster
from headrace.distributed.values import Value, Values
from headrace.errors import PeerError
from headrace.runtime.scope import Array


class Shard(ABC):
    """Named tensors that are updated together. A server calls one of its methods at a time."""

    is_synchronous: bool
    """Whether an update waits for a push from every trainer. Otherwise each push makes one."""

    @abstractmethod
    def check(self, push: Values) -> None:
        """Raise a Refusal if `update` could not take it."""

    @abstractmethod
    def update(self, pushes: Sequence[Values]) -> None:
        """They come in the order of their trainers. An exception ends the job."""

    @abstractmethod
    def read(self, name: str, ids: Array | None, trainer: int) -> Value:
        """A tensor, or those of its rows. It need not be a copy. Raises a Refusal if there is no such thing."""


class Rounds:
    """A trainer that has left, or is at a barrier, is not waited for. So trainers may have unequal amounts of data."""

    def __init__(self, shard: Shard, roster: Roster) -> None:
        self.shard, self._roster = shard, roster
        self.lock = threading.Condition()
        """Callers hold it."""
        self._pushes: dict[int, Values] = {}
        self._heard_from: set[int] = set()

    def push(self, trainers: Collection[int], values: Values) -> None:
        """One push may stand for several trainers. It waits only for their earlier one to be used."""
        self.shard.check(values)
        self._wait_until_used(trainers)
        self._pushes[min(trainers)] = values
        self._heard_from.update(trainers)
        self.update_if_due()

    def pull(self, trainer: int, wanted: Mapping[str, Array | None]) -> Values:
        """Once the trainer's own pushes have been used."""
        self._wait_until_used([trainer])
        return {name: self.shard.read(name, ids, trainer) for name, ids in wanted.items()}

    def update_if_due(self) -> None:
        if not (self.shard.is_synchronous and self._awaited()):
            self.update_now()

    def update_now(self) -> None:
        """With the pushes that have come, if any have."""
        if not self._pushes:
            return
        if self._roster.failure is not None:
            raise PeerError(self._roster.failure)
        try:
            self.shard.update([values for _, values in sorted(self._pushes.items())])
        except Exception as error:
            is_worded = isinstance(error, PeerError | Refusal)
            self._roster.give_up(str(error) if is_worded else f"an update failed: {type(error).__name__}: {error}")
        self._pushes, self._heard_from = {}, set()
        self.lock.notify_all()

    def _awaited(self) -> frozenset[int]:
        return self._roster.active() - self._roster.meeting - self._heard_from

    def _wait_until_used(self, trainers: Collection[int]) -> None:
        def awaited() -> Collection[int]:
            while True:
                self.update_if_due()
                if self._heard_from.isdisjoint(trainers):
                    return ()
                if missing := self._awaited():  # unless the last of them has just left
                    return missing

        self._roster.wait(self.lock, awaited)
