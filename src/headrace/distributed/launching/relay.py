"""Copying what the processes print to the launcher's own output, a whole line at a time and with their names."""

import os
import select
import threading
from collections.abc import Callable
from typing import IO

_CHUNK_BYTES = 1 << 16
_LONGEST_LINE = 16 << 20
_POLL_MILLISECONDS = 100


class Relay:
    def __init__(self, on_error: Callable[[OSError], None]) -> None:
        """`on_error` hears of an output that cannot be written. What is meant for it is dropped from then on."""
        self._on_error = on_error
        self._lock = threading.Lock()
        self._broken: set[int] = set()
        self._threads: list[threading.Thread] = []
        self._is_finishing = False

    def copy(self, source: IO[bytes], target: int, name: str) -> None:
        arguments = source, target, f"[{name}] ".encode()
        self._threads.append(threading.Thread(target=self._copy, args=arguments, name="headrace-relay", daemon=True))
        self._threads[-1].start()

    def finish(self) -> None:
        """Copy what has been printed so far."""
        self._is_finishing = True
        for thread in self._threads:
            thread.join()

    def say(self, text: str) -> None:
        self._write(2, os.fsencode(f"headrace: {text}\n"))

    def _copy(self, source: IO[bytes], target: int, prefix: bytes) -> None:
        held, after_return = bytearray(), False
        with source:
            while chunk := self._read(source.fileno()):
                if after_return and chunk.startswith(b"\n"):  # the two halves of one line's end
                    self._write(target, b"\n")
                    chunk = chunk[1:]
                after_return = chunk.endswith(b"\r")
                if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
                    lines = (held + chunk[:end]).splitlines(keepends=True)
                    self._write(target, b"".join(prefix + line for line in lines))
                    held.clear()
                held += chunk[end:]
                if len(held) > _LONGEST_LINE:
                    self._write(target, prefix + held + b"\n")
                    held.clear()
        if held:
            self._write(target, prefix + held + b"\n")

    def _read(self, descriptor: int) -> bytes:
        """The pipe's end may never come, if a process that is not the job's has come to hold it."""
        readable = select.poll()
        readable.register(descriptor, select.POLLIN)
        while True:
            is_last_try = self._is_finishing
            if readable.poll(0 if is_last_try else _POLL_MILLISECONDS):
                return os.read(descriptor, _CHUNK_BYTES)
            if is_last_try:
                return b""

    def _write(self, target: int, data: bytes) -> None:
        rest = memoryview(data)
        with self._lock:
            while rest and target not in self._broken:
                try:
                    rest = rest[os.write(target, rest) :]
                except BlockingIOError:
                    select.select([], [target], [])
                except OSError as error:
                    self._broken.add(target)
                    self._on_error(error)
