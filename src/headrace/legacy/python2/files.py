"""Python 2's files, which have no text mode."""

import builtins
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

from headrace.legacy.python2.strings import Unicode, held, marked, promoted, raw


class File(io.BufferedIOBase):
    """Libraries use it too. They loop over a file for text, and call `read` or `readline` for bytes."""

    softspace = 0
    encoding = None

    def __init__(self, stream: Any, mode: str = "rb+") -> None:
        self._stream, self.mode = stream, mode

    def __getattr__(self, name: str) -> Any:
        if name in ("_stream", "peek"):
            raise AttributeError(name)
        return getattr(self._stream, name)

    def __next__(self) -> Any:
        if not (line := self._stream.readline()):
            raise StopIteration
        return self._incoming(line)

    def _incoming(self, data: bytes) -> str:
        return held(data)

    def readlines(self, hint: int = -1) -> list[Any]:
        return [*map(self._incoming, self._stream.readlines(hint))]

    def xreadlines(self) -> "File":
        return self

    def write(self, data: Any) -> int:
        self.softspace = 0
        return int(self._stream.write(raw(data) if isinstance(data, str) else data))

    def close(self) -> None:
        if "_stream" in vars(self):  # it may have failed to open
            self._stream.close()

    def __del__(self) -> None:
        """Its stream closes itself, once nobody has it."""

    @property
    def closed(self) -> bool:
        return bool(self._stream.closed)


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self._stream, name)(*arguments)


for _name in (
    *("fileno", "flush", "isatty", "read", "read1", "readable", "readinto", "readline", "seek", "seekable", "tell"),
    *("truncate", "writable"),
):
    setattr(File, _name, _forwarding(_name))


def binary_mode(mode: str) -> str:
    return next((letter for letter in mode if letter in "rwax"), "r") + "+" * ("+" in mode) + "b"


class Opened(File):
    """`file`, and `open`."""

    def __init__(self, name: Any, mode: str = "r", buffering: int = -1) -> None:
        super().__init__(builtins.open(name, binary_mode(mode), 0 if buffering == 0 else -1), mode)  # noqa: SIM115
        self._flushes_lines = buffering == 1
        if "U" in mode:
            with self._stream:
                self._stream = io.BytesIO(self._stream.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        self.name = name

    def lines(self) -> Iterator[str]:
        """As a loop over it gives them, with no call of Python's for each."""
        return map(str, self._stream, repeat("ascii"), repeat("surrogateescape"))

    def write(self, data: Any) -> int:
        self.softspace = 0
        count: int = self._stream.write(raw(data) if isinstance(data, str) else data)
        if self._flushes_lines:
            self.flush()
        return count


def open_file(name: Any, mode: str = "r", buffering: int = -1, **for_python3: Any) -> Any:
    """Code for both versions may name an encoding."""
    return open_text(name, mode, buffering, **for_python3) if for_python3 else Opened(name, mode, buffering)


class BytesIO(File):
    def __init__(self, initial_bytes: Any = b"") -> None:
        super().__init__(io.BytesIO(raw(initial_bytes) if isinstance(initial_bytes, str) else initial_bytes))


class Buffer(BytesIO):
    """`cStringIO.StringIO`."""

    def getvalue(self) -> str:
        return self._incoming(self._stream.getvalue())

    def truncate(self, size: int | None = None) -> int:
        end: int = self._stream.truncate(size)
        self.seek(min(end, self.tell()))
        return end

    def reset(self) -> None:
        self.seek(0)


class StringIO(Buffer):
    """Once it has been given a `unicode`, it holds UTF-8 and gives back text."""

    def __init__(self, buf: Any = "") -> None:
        super().__init__()
        self._is_text = False
        self.write(buf)
        self.seek(0)

    def write(self, data: Any) -> int:
        self._is_text |= type(data) is Unicode
        return super().write(str.encode(data) if type(data) is Unicode else data)

    def _incoming(self, data: bytes) -> str:
        return marked(data.decode()) if self._is_text else held(data)

    def read(self, size: int | None = -1) -> Any:
        if self._is_text and size is not None and size >= 0:
            start, text = self.tell(), self.read()[:size]
            self.seek(start + len(str.encode(text)))
            return text
        return self._incoming(self._stream.read()) if self._is_text else self._stream.read(size)

    def readline(self, size: int | None = -1) -> Any:
        return self._incoming(self._stream.readline()) if self._is_text else self._stream.readline(size)

    @property
    def len(self) -> int:
        return len(self.getvalue())


class Decoded:
    """A file of text, whose strings are `unicode`."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __enter__(self) -> "Decoded":
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        return marked(next(self._stream))

    def read(self, *size: int) -> str:
        return marked(self._stream.read(*size))

    def readline(self, *size: int) -> str:
        reader = getattr(self._stream, "reader", self._stream)  # 3.14's `codecs.open` fails here on GB18030
        return marked(reader.readline(*size))

    def readlines(self, *size: int) -> list[str]:
        return [*map(marked, self._stream.readlines(*size))]

    def write(self, text: str) -> Any:
        return self._stream.write(promoted(text))

    def writelines(self, lines: Iterable[str]) -> None:
        self._stream.writelines(map(promoted, lines))


def open_text(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    """`io.open`."""
    stream = builtins.open(file, mode.replace("U", "") or "r", *arguments, **options)  # noqa: SIM115
    return File(stream, mode) if "b" in mode else Decoded(stream)
