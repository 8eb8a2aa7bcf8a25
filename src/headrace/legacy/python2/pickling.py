"""Pickles as Python 2 writes and reads them. Only the pure-Python classes of `pickle` can be told how."""

import array
import datetime
import io
import pickle
import struct
import sys
from typing import Any, ClassVar

from headrace.legacy.python2.strings import Unicode, has_bytes, held, is_unicode, marked, raw

HIGHEST_PROTOCOL = 2
_MADE_FROM_BYTES = datetime.datetime, datetime.date, datetime.time, array.array
_BASE_UNPICKLER: Any = pickle._Unpickler
_BASE_PICKLER: Any = pickle._Pickler


class Unpickler(_BASE_UNPICKLER):  # type: ignore[misc]
    dispatch: ClassVar[dict[int, Any]] = dict(_BASE_UNPICKLER.dispatch)

    def __init__(self, file: Any, **for_python3: Any) -> None:
        super().__init__(file)

    def _decode_string(self, data: bytes) -> Any:
        """The contents of NumPy's arrays and scalars stay bytes. Those follow a dtype, or a dtype and a flag."""
        before = self.stack[-2:-1] if self.stack and type(self.stack[-1]) is bool else self.stack[-1:]
        numpy = sys.modules.get("numpy")
        return data if numpy is not None and before and isinstance(before[0], numpy.dtype) else held(data)

    def _reduce(self) -> None:
        if any(self.stack[-2] is kind for kind in _MADE_FROM_BYTES):
            start = int(self.stack[-2] is array.array)  # its type's letter stays text
            given = self.stack[-1]
            self.stack[-1] = (*given[:start], *(raw(x) if isinstance(x, str) else x for x in given[start:]))
        self.load_reduce()

    dispatch[pickle.REDUCE[0]] = _reduce


def _marking(code: bytes) -> None:
    def load(self: Unpickler) -> None:
        _BASE_UNPICKLER.dispatch[code[0]](self)
        if self.proto <= HIGHEST_PROTOCOL and not has_bytes(self.stack[-1]):
            self.stack[-1] = marked(self.stack[-1])

    Unpickler.dispatch[code[0]] = load


_marking(pickle.UNICODE)
_marking(pickle.BINUNICODE)


class Pickler(_BASE_PICKLER):  # type: ignore[misc]
    dispatch: ClassVar[dict[type, Any]] = dict(_BASE_PICKLER.dispatch)

    def __init__(self, file: Any, protocol: int | None = 0) -> None:
        from headrace.legacy.python2.attributes import attribute  # which imports this

        write = attribute(file, "write")
        super().__init__(_Writer(write), HIGHEST_PROTOCOL if protocol is not None and protocol < 0 else protocol or 0)

    def _save_string(self, x: str | bytes) -> None:
        if self.proto > HIGHEST_PROTOCOL or is_unicode(x):
            _BASE_PICKLER.dispatch[str if isinstance(x, str) else bytes](self, x)
            return
        data = raw(x) if isinstance(x, str) else x
        if not self.bin:
            self.write(pickle.STRING + repr(data)[1:].encode() + b"\n")
        elif len(data) < 256:
            self.write(pickle.SHORT_BINSTRING + bytes([len(data)]) + data)
        else:
            self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)
        self.memoize(x)

    dispatch[str] = dispatch[Unicode] = dispatch[bytes] = _save_string


class _Writer:
    def __init__(self, write: Any) -> None:
        self.write = write


def load(file: Any, **for_python3: Any) -> Any:
    return Unpickler(file).load()


def loads(text: str | bytes, **for_python3: Any) -> Any:
    return load(io.BytesIO(raw(text) if isinstance(text, str) else text))


def dump(obj: Any, file: Any, protocol: int | None = 0) -> None:
    Pickler(file, protocol).dump(obj)


def dumps(obj: Any, protocol: int | None = 0) -> str:
    dump(obj, file := io.BytesIO(), protocol)
    return held(file.getvalue())
