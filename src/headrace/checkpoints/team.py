"""The processes that save and restore together."""

from collections.abc import Callable, Iterable
from typing import Any

from headrace.distributed.ring import Ring
from headrace.errors import PeerError, ProgramError


class Team:
    """This class is a process by itself. In the others, all must make the same calls in the same order."""

    index, size, noun = 0, 1, "process"

    is_in_step = False
    """Whether each step waits for the others' steps, so that all must stop after the same one."""

    barriers = 0
    """How many of the script's own this process has passed."""

    def gather(self, gift: Any) -> list[Any] | None:
        """What each that has not finished brought, in JSON. None if some are waiting at a barrier instead."""
        return [gift]

    def barrier(self) -> None:
        """For processes that may have taken unequally many steps, where that is possible."""

    def together(self, action: Callable[[], Any], failure: Callable[[str], Exception] = ProgramError) -> dict[int, Any]:
        """The result of each process's action. If any of those raises, all raise, so that none is left waiting."""
        result, cause = None, None
        try:
            result = action()
        except PeerError:
            raise
        except Exception as error:
            cause = error
        reason = None if cause is None else str(cause) or type(cause).__name__
        if (gifts := self.gather([self.index, result, reason])) is None:
            raise failure(f"a {self.noun} has gone to a barrier, and so takes no part in saving or restoring")
        if reasons := {index: reason for index, _, reason in gifts if reason is not None}:
            raise failure(self._summary(reasons.items(), len(gifts))) from cause
        return {index: result for index, result, _ in gifts}

    def _summary(self, reasons: Iterable[tuple[int, str]], count: int) -> str:
        (index, first), *others = reasons
        is_common = len(others) + 1 == count and all(reason == first for _, reason in others)
        return first if is_common else f"in {self.noun} {index}: {first}"


class RingTeam(Team):
    noun, is_in_step = "rank", True

    def __init__(self, ring: Ring) -> None:
        self._ring, self.index, self.size = ring, ring.rank, ring.size

    def gather(self, gift: Any) -> list[Any] | None:
        return self._ring.gather_json(gift, "a checkpoint")
