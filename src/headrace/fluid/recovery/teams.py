"""A trainer's fellows, on servers."""

from typing import Any

from headrace.checkpoints.team import Team
from headrace.fluid.remote.sessions import Session


class Trainers(Team):
    noun = "trainer"

    def __init__(self, session: Session) -> None:
        self._session, self.index, self.size = session, session.trainer, session.trainers
        self.is_in_step = session.is_synchronous

    @property
    def barriers(self) -> int:  # type: ignore[override]
        return self._session.barriers

    def gather(self, gift: Any) -> list[Any] | None:
        return self._session.confer(gift)

    def barrier(self) -> None:
        self._session.gather()
