"""Work in the background: in order for each key, and side by side for different keys."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from functools import cache
from typing import TypeVar

from headrace.distributed.exits import on_exit
from headrace.errors import Origin, PeerError, ProgramError, user_line, working_for

_Result = TypeVar("_Result")

_unfinished: set["Lanes"] = set()
"""Those with work to do, or with a failure that nobody has been told of."""


class Lanes:
    """A key has a thread while it has work, since a task may wait for another process. One failure ends all work."""

    def __init__(self) -> None:
        self.failure: ProgramError | PeerError | None = None
        self._queues: dict[Hashable, deque[tuple[Callable[[], None], Origin]]] = {}
        self._changed = threading.Condition()
        _wait_at_exit()

    def submit(self, key: Hashable, task: Callable[[], _Result]) -> Callable[[], _Result]:
        """Returns a function that waits for the result."""
        results: list[_Result] = []

        def outcome() -> _Result:
            self._wait_until(lambda: results)
            return results[0]

        with self._changed:
            self.check()
            if key not in self._queues:
                threading.Thread(target=self._work, args=[key], name="headrace-kvstore", daemon=True).start()
            self._queues.setdefault(key, deque()).append((lambda: results.append(task()), user_line()))
            _unfinished.add(self)
        return outcome

    def wait(self) -> None:
        self._wait_until(lambda: not self._queues)

    def check(self) -> None:
        if self.failure is not None:
            _unfinished.discard(self)
            raise self.failure.with_traceback(None)

    def _wait_until(self, is_ready: Callable[[], object]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.failure or is_ready())
            self.check()

    def _work(self, key: Hashable) -> None:
        while True:
            with self._changed:
                self._changed.notify_all()
                if self.failure or not self._queues.get(key):
                    self._queues.pop(key, None)
                    if not self._queues and not self.failure:
                        _unfinished.discard(self)
                    return
                task, origin = self._queues[key].popleft()
            working_for.set(origin)
            try:
                task()
            except BaseException as error:
                with self._changed:
                    self.failure = self.failure or _reported(error, key, origin)


def _reported(error: BaseException, key: Hashable, origin: Origin) -> ProgramError | PeerError:
    reason = str(error) if isinstance(error, ProgramError | PeerError) else f"{type(error).__name__}: {error}"
    text = str(origin.error(f"the work on the key {key!r} failed: {reason}"))
    report = PeerError(text) if isinstance(error, PeerError) else ProgramError(text)
    report.__cause__ = None if isinstance(error, PeerError) else error
    return report


def waitall() -> None:
    """Wait for every push and pull, and raise any failure that has not been raised yet."""
    if working_for.get() is None:  # an updater would wait for itself
        for lanes in list(_unfinished):
            lanes.wait()


@cache
def _wait_at_exit() -> None:
    on_exit(lambda is_well: waitall() if is_well else None)
