"""Requests to stop or to take a snapshot, which signals make and a solver meets between iterations."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Requests:
    def __init__(self) -> None:
        self.stop = self._snapshot = False

    def take_snapshot(self) -> bool:
        """Whether one has been asked for since the last call."""
        wanted, self._snapshot = self._snapshot, False
        return wanted

    def listen(self, number: signal.Signals, effect: str) -> None:
        """`effect` is stop, snapshot or none. A second request to stop does not wait."""

        def note(*_: object) -> None:
            if effect == "stop" and self.stop:
                raise KeyboardInterrupt
            self.stop |= effect == "stop"
            self._snapshot |= effect == "snapshot"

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
            was_stopped, self.stop = self.stop, False
        if was_stopped:
            raise KeyboardInterrupt
