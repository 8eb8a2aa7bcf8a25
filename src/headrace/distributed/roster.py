"""Who is in a job, and waiting for them, never for ever."""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from typing import Generic, NoReturn, TypeVar

from headrace.distributed import settings
from headrace.errors import PeerError

_Gift = TypeVar("_Gift")

_POLL_SECONDS = 0.05
"""How soon a waiter notices that someone has left or failed."""


def named(noun: str, numbers: Iterable[int]) -> str:
    """As in `rank 1` and `ranks 1, 3`."""
    listed = sorted(numbers)
    return f"{noun}{'s' * (len(listed) > 1)} {', '.join(map(str, listed))}"


def silence(who: str) -> str:
    return f"{who} gave no sign of life for {settings.timeout():g} s (HEADRACE_TIMEOUT)"


def lateness(who: str) -> str:
    return f"{who} kept the others waiting for {settings.patience():g} s (HEADRACE_PATIENCE)"


class Roster:
    """The sets are replaced and never changed, so they may be read without the lock."""

    def __init__(self, members: Iterable[int], noun: str) -> None:
        self.members, self.noun = frozenset(members), noun
        self.arrived = self.left = self.meeting = frozenset[int]()
        self.failure: str | None = None
        self.changed = threading.Condition()
        self._timeout, self._patience = settings.timeout(), settings.patience()

    def active(self) -> frozenset[int]:
        return self.members - self.left

    def arrive(self, member: int) -> bool:
        """Whether it is the first to claim that number."""
        with self.changed:
            is_new, self.arrived = member not in self.arrived, self.arrived | {member}
            self.changed.notify_all()
        return is_new

    def leave(self, member: int) -> None:
        with self.changed:
            self.left |= {member}
            self.changed.notify_all()

    def fail(self, reason: str) -> None:
        """End the job. Everyone who waits, now or later, gets the first reason that was given."""
        with self.changed:
            self.failure = self.failure or reason
            self.changed.notify_all()

    def give_up(self, reason: str) -> NoReturn:
        self.fail(reason)
        raise PeerError(self.failure)

    def wait(self, condition: threading.Condition, awaited: Callable[[], Collection[int]]) -> None:
        """Until `awaited` names nobody. The caller holds `condition`."""
        began = time.monotonic()
        while missing := awaited():
            waited, absent = time.monotonic() - began, set(missing) - self.arrived
            if self.failure is not None:
                raise PeerError(self.failure)
            if absent and waited > self._timeout:
                self.give_up(silence(named(self.noun, absent)))
            if waited > self._patience:
                self.give_up(lateness(named(self.noun, missing)))
            condition.wait(_POLL_SECONDS)


class Meeting(Generic[_Gift]):
    """Each member that has not left brings something, and all get everything. It can be held again and again."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._gifts: dict[int, _Gift] = {}

    def gather(self, member: int, gift: _Gift) -> dict[int, _Gift]:
        roster = self._roster

        def awaited() -> Collection[int]:
            if self._gifts is gifts and not roster.active() - gifts.keys():
                self._gifts, roster.meeting = {}, frozenset()
                roster.changed.notify_all()
            return roster.active() - gifts.keys() if self._gifts is gifts else ()

        with roster.changed:
            gifts = self._gifts
            gifts[member] = gift
            roster.meeting |= {member}
            roster.wait(roster.changed, awaited)
        return dict(sorted(gifts.items()))
