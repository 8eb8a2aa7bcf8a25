"""A user's C, and the line on which it stands."""

import linecache
import os
from dataclasses import dataclass
from pathlib import Path

from headrace.errors import Origin, user_line


@dataclass(frozen=True)
class Source:
    text: str
    start: Origin | None
    """Of its first line, if a file has that."""

    @classmethod
    def read(cls, given: str | os.PathLike[str]) -> "Source":
        if not isinstance(given, str | os.PathLike):
            raise TypeError(f"{user_line()}: from_c takes C or the path of a .c file, got {type(given).__name__}")
        if isinstance(given, str) and ("{" in given or "\n" in given):
            return cls(given, _place_in_script(given.split("\n"), user_line()))
        try:
            path = Path(given).absolute()
            return cls(path.read_text("utf-8", "surrogateescape"), Origin(str(path), 1))
        except OSError as error:
            raise user_line().error(f"cannot read {os.fspath(given)}: {error.strerror}") from None

    @property
    def folder(self) -> Path:
        """Where `#include "..."` looks."""
        return Path(self.start.file).absolute().parent if self.start else Path.cwd()

    def origin_of(self, offset: int) -> Origin:
        if self.start is None or self.start.line is None:
            return user_line()
        return Origin(self.start.file, self.start.line + self.text.count("\n", 0, offset))

    @property
    def marked(self) -> str:
        """So that the compiler speaks of the user's file and lines."""
        if self.start is None:
            return self.text
        file = self.start.file.replace("\\", "\\\\").replace('"', '\\"')
        return f'#line {self.start.line} "{file}"\n{self.text}'


def _place_in_script(lines: list[str], caller: Origin) -> Origin | None:
    """Where most of the lines stand: escapes and formatting change some. Of equal places, the nearest to the call."""
    script, wanted = linecache.getlines(caller.file), [(at, x.strip()) for at, x in enumerate(lines) if x.strip()]

    def matches(start: int) -> int:
        return sum(text in script[start + at] for at, text in wanted if start + at < len(script))

    best = max(range(len(script)), key=lambda at: (matches(at), -abs(at + 1 - (caller.line or 0))), default=0)
    return Origin(caller.file, best + 1) if 2 * matches(best) > len(wanted) else None
