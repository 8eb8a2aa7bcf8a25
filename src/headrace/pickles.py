"""Pickles of arrays and plain containers. Reading one runs no code of its choosing, and believes none of its sizes."""

import math
import pickle
import re
import struct
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from headrace.errors import Origin

__all__ = ["dump", "load"]

_PIECE = 1 << 24
_DEEPEST = 100
_MOST_ITEMS, _MOST_ITEMS_PER_BYTE = 1 << 20, 100
"""Of containers that hold the same ones many times over."""


class _Refused(Exception):
    """Says what is wrong, after the name of the file."""


def load(file: IO[bytes], name: str) -> Any:
    """The next pickle in `file`, which need not be seekable. Raises a ProgramError that starts with `name`.

    Python 2's byte strings become text, by Latin-1.
    """
    try:
        return _Unpickler(_Source(file)).load()
    except _Refused as error:
        raise Origin(name).error(str(error)) from None
    except (MemoryError, OSError):
        raise
    except Exception:  # the unpickler trusts its input, so damage shows as almost any error
        raise Origin(name).error("this is not a pickle, or it is damaged") from None


def dump(value: Any, file: IO[bytes]) -> None:
    """Write a pickle that Python 2 and NumPy 1 can read too."""
    _Pickler(file, protocol=2).dump(value)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy's own recipe names a module that it renamed in version 2.
        return (np.ndarray, ((0,),), value.__reduce__()[2]) if type(value) is np.ndarray else NotImplemented


class _Source:
    """Reads a piece at a time, so that it takes no more memory than the file really holds."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.position = file, 0

    def read(self, count: int) -> bytes:
        pieces = []
        while count > 0:
            if not (piece := self._file.read(min(count, _PIECE))):
                raise _Refused("the file is cut off, or damaged")
            pieces.append(piece)
            count, self.position = count - len(piece), self.position + len(piece)
        return b"".join(pieces)

    def readline(self) -> bytes:
        pieces = [b""]
        while not pieces[-1].endswith(b"\n"):
            pieces.append(self._file.readline(_PIECE))
            if not pieces[-1] or b"\0" in pieces[-1]:  # no line of a pickle holds one
                raise _Refused("the file is cut off, or damaged")
            self.position += len(pieces[-1])
        return b"".join(pieces)


def _dtype(code: str, *_: Any) -> np.dtype[Any]:
    if not re.fullmatch(r"[biufcSU]\d+", code):
        raise _Refused(f"it holds an array of type {code!r}, and only those of numbers or text are read")
    return np.dtype(code, copy=True)


def _elements(data: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    content = data.encode("latin1") if isinstance(data, str) else bytes(memoryview(data))
    if not isinstance(dtype, np.dtype) or not all(isinstance(size, int) and size >= 0 for size in shape):
        raise ValueError
    if math.prod(shape) * dtype.itemsize != len(content):
        raise _Refused(f"the file is damaged: an array of {dtype}{list(shape)} has {len(content)} bytes")
    return content


def _blank_array(*_: Any) -> NDArray[Any]:
    """Its shape and elements follow, as its state."""
    return np.empty(0, np.int8)


def _array(
    data: Any, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any, axes: tuple[int, ...] | None = None
) -> NDArray[Any]:
    flat = np.frombuffer(_elements(data, dtype, shape), dtype).copy()
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _scalar(dtype: np.dtype[Any], data: Any) -> Any:
    return np.frombuffer(_elements(data, dtype, ()), dtype)[0]


def _bytes(text: str = "", encoding: str = "latin1") -> bytes:
    return str.encode(text, "latin1")


_NUMPY = {"multiarray._reconstruct": _blank_array, "multiarray.scalar": _scalar, "numeric._frombuffer": _array}
_BUILT_IN = {"set": set, "frozenset": frozenset, "complex": complex, "bytes": _bytes}
_ADMITTED: dict[str, Any] = {
    "numpy.ndarray": _blank_array,
    "numpy.dtype": _dtype,
    "_codecs.encode": _bytes,
    "collections.OrderedDict": OrderedDict,
    **{f"numpy.{core}.{name}": each for core in ("core", "_core") for name, each in _NUMPY.items()},
    **{f"{module}.{name}": each for module in ("builtins", "__builtin__") for name, each in _BUILT_IN.items()},
}


_CONTAINERS = (list, tuple, set, frozenset, dict)
_TUPLE_CODES = pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3


def _bounding(code: int) -> Callable[["_Unpickler"], None]:
    """A tuple may be hashed before the pickle ends."""

    def make_tuple(unpickler: Any) -> None:
        pickle._Unpickler.dispatch[code](unpickler)
        unpickler._bounded(unpickler.stack[-1])

    return make_tuple


class _Unpickler(pickle._Unpickler):
    """The one written in Python. That in C allocates whatever a length or the number of a memo asks for."""

    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, source: _Source) -> None:
        super().__init__(source, encoding="latin1")
        self._source, self._items = source, 0

    def load(self) -> Any:
        return self._bounded(super().load())

    def _bounded(self, value: Any) -> Any:
        """Whatever hashes, prints or converts it goes through a shared part each time, and on the C stack."""
        level = [value]
        for _ in range(_DEEPEST + 1):
            if not (containers := [each for each in level if isinstance(each, _CONTAINERS)]):
                return value
            self._items += sum(map(len, containers))
            if self._items > _MOST_ITEMS + _MOST_ITEMS_PER_BYTE * self._source.position:
                raise _Refused("its containers hold themselves, or the same ones too many times")
            level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
        raise _Refused(f"its containers are nested more than {_DEEPEST} deep, or hold themselves")

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ADMITTED:
            raise _Refused(f"it asks for {module}.{name}, and only arrays and plain containers are read")
        return _ADMITTED[f"{module}.{name}"]

    def _set_state(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, np.dtype):
            # Only the byte order is taken: the rest could declare fields, or pointers.
            target.__setstate__(target.newbyteorder(state[1]).__reduce__()[2])  # type: ignore[attr-defined]
        elif isinstance(target, np.ndarray):
            shape, dtype, is_fortran, data = state[-4:]
            target.__setstate__((1, shape, dtype, is_fortran, _elements(data, dtype, shape)))
        else:
            raise ValueError

    def _read_bytearray(self) -> None:
        [length] = struct.unpack("<Q", self.read(8))
        self.stack.append(bytearray(self.read(length)))

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **pickle._Unpickler.dispatch,
        **{code: _bounding(code) for code in _TUPLE_CODES},
        pickle.BUILD[0]: _set_state,
        pickle.BYTEARRAY8[0]: _read_bytearray,
    }
