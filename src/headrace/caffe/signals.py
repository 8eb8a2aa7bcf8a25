"""Requests to stop or to take a snapshot, which signals make and a solver meets between iterations."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Requests:
    """A signal makes a wish. If it `is_shared`, that is granted only when all the solvers have heard of it."""

    def __init__(self) -> None:
        self.is_shared = False
        self.stop = self._snapshot = self.wishes_stop = self._wishes_snapshot = False

    def take_wishes(self) -> tuple[bool, bool]:
        """To stop, and for a snapshot."""
        snapshot, self._wishes_snapshot = self._wishes_snapshot, False
        return self.wishes_stop, snapshot

    def grant(self, stop: bool, snapshot: bool = False) -> None:
        self.stop |= stop
        self._snapshot |= snapshot

    def take_snapshot(self) -> bool:
        """Whether one has been asked for since the last call."""
        wanted, self._snapshot = self._snapshot, False
        return wanted

    def listen(self, number: signal.Signals, effect: str) -> None:
        """`effect` is stop, snapshot or none. A second request to stop does not wait."""

        def note(*_: object) -> None:
            if effect == "stop" and self.wishes_stop:
                raise KeyboardInterrupt
            self.wishes_stop |= effect == "stop"
            self._wishes_snapshot |= effect == "snapshot"
            if not self.is_shared:
                self.grant(*self.take_wishes())

        signal.signal(number, note)

    @contextmanager
    def stopping_on_ctrl_c(self) -> Iterator[None]:
        """Put off KeyboardInterrupt until the block has ended, unless the program handles Ctrl-C itself."""
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        self.listen(signal.SIGINT, "stop")
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            was_stopped = self.stop or self.wishes_stop
            self.stop = self.wishes_stop = False
        if was_stopped:
            raise KeyboardInterrupt
