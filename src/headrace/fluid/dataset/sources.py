"""Where a dataset's bytes come from: local files, URLs, Hadoop's paths or a command."""

import os
import shlex
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from headrace.errors import Origin
from headrace.files import as_path
from headrace.fluid.hadoop import Hadoop, is_remote

_CHECKS_AT_ONCE = 16
_PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Source:
    hadoop: Hadoop = field(default_factory=Hadoop)
    download_command: str = ""

    def _path(self, name: str) -> Path:
        return self.hadoop.path(name) if is_remote(name) else as_path(name)

    def command_for(self, name: str) -> str:
        """What prints the file, or nothing if `open` reads it."""
        return f"{self.download_command} {shlex.quote(name)}" if self.download_command and is_remote(name) else ""

    def open(self, name: str) -> IO[bytes]:
        return self._path(name).open("rb")

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Origin(name).error(f"the dataset cannot read this: {error.strerror or error}") from None

    def check(self, names: Sequence[str]) -> None:
        paths = {name: self._path(name) for name in names if not self.command_for(name)}

        def check_one(name: str) -> None:
            path = paths[name]
            with self.reading(name):
                if not (path.is_file() if is_remote(name) else os.access(path, os.R_OK) and not path.is_dir()):
                    raise Origin(name).error("the dataset lists this, but it is not a file that can be read")

        with ThreadPoolExecutor(_CHECKS_AT_ONCE) as pool:
            list((pool.map if any(map(is_remote, paths)) else map)(check_one, paths))


_inlets: set[int] = set()


def _let_go_of_inlets() -> None:
    """A forked process that held a pipe open would keep its reader waiting."""
    while _inlets:
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), _inlets.pop(), inheritable=False)


os.register_at_fork(after_in_child=_let_go_of_inlets)


@contextmanager
def piped(source: IO[bytes]) -> Iterator[IO[bytes]]:
    """The same bytes in a pipe, for a command. A failure to read them is raised in place of the command's own."""
    outlet, inlet = os.pipe()
    _inlets.add(inlet)
    failures: list[Exception] = []

    def pump() -> None:
        try:
            while piece := memoryview(source.read(_PIECE_BYTES)):
                try:
                    while piece:
                        piece = piece[os.write(inlet, piece) :]
                except BrokenPipeError:  # the command has read all that it wants
                    return
        except Exception as error:
            failures.append(error)
        finally:
            _inlets.discard(inlet)
            os.close(inlet)

    threading.Thread(target=pump, name="headrace-download", daemon=True).start()
    try:
        with open(outlet, "rb") as file:
            yield file
    except Exception:
        if not failures:
            raise
    if failures:
        raise failures[0]
