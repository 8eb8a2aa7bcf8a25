"""Reading slot files, through the user's command and ahead of the training."""

import codecs
import io
import os
import signal
import subprocess
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, cast

from headrace.errors import Origin
from headrace.fluid.dataset.parsing import BadLine, Parser
from headrace.fluid.dataset.samples import Samples, Slot
from headrace.fluid.dataset.sources import Source, piped
from headrace.fluid.hadoop import is_remote
from headrace.fluid.prefetch import Prefetch

_PIECE = 1 << 20
"""How many characters are parsed at once."""

_LONGEST_LINE = 1 << 28
_PIECES_AHEAD = 4


@dataclass(frozen=True)
class SlotFormat:
    """How to get samples from a file. `labels` name the fields of text that begin each line."""

    pipe_command: str
    slots: Sequence[Slot]
    labels: Sequence[str] = ()
    source: Source = field(default_factory=Source)

    @property
    def is_piped(self) -> bool:
        return self.pipe_command.strip() not in ("", "cat")

    def read(self, path: str) -> Iterator[Samples]:
        lines_before, has_warned, has_rounded = 0, False, False
        with closing(self._pieces(path)) as pieces:
            for text in pieces:
                if len(text) - (start := text.rfind(b"\n", 0, -1) + 1) > _LONGEST_LINE:
                    origin = self._origin(path, lines_before + text.count(b"\n", 0, start) + 1)
                    raise origin.error(f"the line is over {_LONGEST_LINE >> 20} MiB", "a line holds one sample")
                parser = Parser(text.replace(codecs.BOM_UTF8, b""))  # each of several joined files may have had one
                try:
                    samples = parser.samples(self.slots, self.labels)
                except BadLine as error:
                    raise self._origin(path, lines_before + error.line + 1).error(str(error)) from None
                if not has_warned and (line := parser.first_unfinished_line()) is not None:
                    place, has_warned = self._origin(path, lines_before + line + 1), True
                    warnings.warn(f"{place}: what follows the {len(self.slots)} slots in use is ignored", stacklevel=1)
                if not has_rounded and (rounded := parser.rounded):
                    place, has_rounded = self._origin(path, lines_before + rounded.line + 1), True
                    warnings.warn(f"{place}: {rounded}", stacklevel=1)
                lines_before += text.count(b"\n")
                yield samples

    def read_ahead(self, paths: Sequence[str]) -> Prefetch:
        """The samples of each file in turn, from a thread that starts now."""
        return Prefetch(lambda: chain.from_iterable(map(self.read, paths)), _PIECES_AHEAD)

    def _origin(self, path: str, line: int) -> Origin:
        # An Origin with a line would load the whole file to show it.
        return Origin(f"{path}: line {line} from `{self.pipe_command}`" if self.is_piped else f"{path}:{line}")

    def _pieces(self, path: str) -> Generator[bytes, None, None]:
        """Whole lines, with plain line ends. Only the last of a piece can be too long, and it is then cut."""
        commands = ["gzip -dc"] * path.endswith(".gz") + [self.pipe_command] * self.is_piped
        with ExitStack() as stack:
            stack.enter_context(self.source.reading(path))
            if download := self.source.command_for(path):
                commands.insert(0, download)
            source: IO[bytes] = stack.enter_context(self.source.open(os.devnull if download else path))
            if commands and not download and is_remote(path):
                source = stack.enter_context(piped(source))
            processes = []
            for command in commands:
                with source:  # so that the earlier command learns when this one stops reading
                    process = subprocess.Popen(command, shell=True, stdin=source, stdout=subprocess.PIPE)
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
                source = cast(IO[bytes], process.stdout)
            text = stack.enter_context(io.TextIOWrapper(source, encoding="utf-8-sig", errors="replace"))
            while len(piece := text.read(_PIECE)) == _PIECE:
                piece += (end := text.readline(_LONGEST_LINE + 1))
                if not end.endswith("\n") and len(end) <= _LONGEST_LINE:
                    break
                yield piece.encode()
            # A command that fails may break off in the middle of a line, and its status says more than that line.
            _check_statuses(path, processes)
        yield piece.encode()


def _check_statuses(path: str, processes: Sequence["subprocess.Popen[bytes]"]) -> None:
    for process in reversed(processes):
        status = process.wait()
        was_cut_short = process is not processes[-1] and status in (-signal.SIGPIPE, 128 + signal.SIGPIPE)
        if status and not was_cut_short:
            ending = f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
            raise Origin(path).error(f"the command `{process.args!s}` {ending}", "its own messages are printed above")
