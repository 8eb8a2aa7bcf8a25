"""When a checkpoint is due."""

import math
from time import monotonic

from headrace.checkpoints.team import Team
from headrace.distributed.intervals import Interval

_MOST_GROWTH = 4
"""Of the number of steps from one meeting to the next, since a few steps say little about the pace."""


class Schedule:
    """Processes that are in step cannot each follow their own clock. They meet now and then, and agree on when next."""

    def __init__(self, interval: Interval, team: Team) -> None:
        self._interval, self._team, self._barriers = interval, team, team.barriers
        self.restart()

    def restart(self) -> None:
        self._began = self._met_at = monotonic()
        self._steps = self._met_after = 0
        self._was_put_off = False
        self._next_meeting: float = self._interval.steps or 1

    def is_due_after(self, steps: int, prefers_later: bool = False) -> bool:
        """`steps` have been taken since the last call. Any process may have a save put off, but by one step only."""
        self._steps += steps
        # Barriers may be reached after unequally many steps, so each is followed by a meeting.
        if self._barriers == self._team.barriers and not (steps and self._is_time_to_meet()):
            return False
        self._barriers = self._team.barriers
        if (gifts := self._team.gather([self._is_due(), prefers_later, self._steps_to_wait()])) is None:
            self._next_meeting = math.inf  # until this process has passed that barrier too
            return False
        self._met_at, self._met_after = monotonic(), self._steps
        dues, preferences, waits = zip(*gifts)
        self._next_meeting = self._steps + min(waits)
        self._was_put_off = any(dues) and any(preferences) and not self._was_put_off
        return any(dues) and not self._was_put_off

    def _is_time_to_meet(self) -> bool:
        if self._team.is_in_step:
            return self._steps >= self._next_meeting
        return self._next_meeting < math.inf and self._is_due()

    def _is_due(self) -> bool:
        if self._interval.seconds is None:
            return self._steps >= (self._interval.steps or 0)
        return monotonic() - self._began >= self._interval.seconds

    def _steps_to_wait(self) -> int:
        """For a time, half of what is left. That takes some twenty meetings for a checkpoint."""
        if self._interval.seconds is None:
            return max((self._interval.steps or 0) - self._steps, 1)
        now, steps = monotonic(), self._steps - self._met_after
        left = (self._began + self._interval.seconds - now) / max(now - self._met_at, 1e-9) * steps
        return max(int(min(left / 2, _MOST_GROWTH * steps)), 1)
