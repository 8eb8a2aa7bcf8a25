"""Python 2's two kinds of string, as Python 3's one.

A `str` has a character for each byte: ASCII as it is, and the others as the surrogates that Python 3 itself uses for
undecodable bytes. So lengths, slices, paths and output are all exact. A `unicode` is plain text, marked by its class.
"""

import codecs
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_BYTE = re.compile("[\udc80-\udcff]")
_BLANKS = " \t\n\r\f\v"
_BLANK_ONLY_IN_TEXT = re.compile("[\x1c-\x1f]")
_ESCAPING = {"string-escape", "string_escape"}

default_encoding = ["ascii"]


def held(data: bytes | bytearray | memoryview) -> str:
    return str(data, "ascii", "surrogateescape")


def raw(text: str) -> bytes:
    """Unmarked text comes from a library that gave bytes in Python 2, so it is never refused."""
    if type(text) is Unicode:
        return str.encode(text, default_encoding[0])
    return str.encode(text, "utf-8", "surrogateescape")


def has_bytes(text: str) -> bool:
    return not text.isascii() and _BYTE.search(text) is not None


def is_unicode(x: object) -> bool:
    return isinstance(x, str) and (Unicode in type(x).__mro__ or not (x.isascii() or _BYTE.search(x)))


def _with_mark(x: Any) -> Any:
    """Text from a library has none."""
    return marked(x) if type(x) is str and not x.isascii() and not _BYTE.search(x) else x


def marked(text: str) -> "Unicode":
    return str.__new__(Unicode, text)


def throughout(convert: Callable[[str], Any], x: Any) -> Any:
    """A copy, with the strings in plain containers converted."""
    if isinstance(x, str):
        return convert(x)
    if isinstance(x, dict):
        return {throughout(convert, key): throughout(convert, value) for key, value in x.items()}
    return type(x)(throughout(convert, part) for part in x) if type(x) in (list, tuple) else x


def promoted(x: Any) -> Any:
    """As an operand of a `unicode`, which decodes a `str` unasked."""
    if isinstance(x, str):
        return x if x.isascii() or not _BYTE.search(x) else raw(x).decode(default_encoding[0])
    return tuple(map(promoted, x)) if type(x) is tuple else x


class _OfUnicode(type):
    def __instancecheck__(cls, x: object) -> bool:
        return is_unicode(x) if cls is Unicode else super().__instancecheck__(x)


class Unicode(str, metaclass=_OfUnicode):
    __slots__ = ()
    __hash__ = str.__hash__

    def __new__(cls, x: Any = "", encoding: str | None = None, errors: str | None = None) -> "Unicode":
        if encoding or errors:
            x = decode(x if isinstance(x, str) else held(x), encoding, errors or "strict")
        elif hasattr(type(x), "__unicode__"):
            x = x.__unicode__()
        elif not isinstance(x, str):
            from headrace.legacy.python2.printing import text_of  # which imports this

            x = text_of(x)
        return str.__new__(cls, promoted(x))

    def __eq__(self, other: object) -> bool:
        try:
            return str.__eq__(self, promoted(other))
        except UnicodeDecodeError:
            return False

    def __ne__(self, other: object) -> bool:
        return NotImplemented if (is_equal := self.__eq__(other)) is NotImplemented else not is_equal

    def __repr__(self) -> str:
        return "u" + ascii(str.__str__(self))

    def __iter__(self) -> Iterator[str]:
        return map(marked, str.__iter__(self))

    def __getitem__(self, key: Any) -> str:
        return str.__new__(Unicode, str.__getitem__(self, key))

    def __radd__(self, other: str) -> str:
        return marked(str.__add__(promoted(other), self)) if isinstance(other, str) else NotImplemented

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """Other libraries' pickles must not need headrace."""
        return str, (str.__str__(self),)

    def __deepcopy__(self, memo: object = None) -> "Unicode":
        return self

    __copy__ = __deepcopy__

    def join(self, parts: Iterable[str]) -> "Unicode":
        return marked(str.join(self, map(promoted, parts)))


def _keeping_mark(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: str, *arguments: Any) -> Any:
        result = method(self, *map(promoted, arguments))
        if type(result) in (list, tuple):
            return type(result)(map(marked, result))
        return marked(result) if type(result) is str else result

    return call


for _name in (
    *("__add__", "__contains__", "__mul__", "__rmul__", "capitalize", "center", "count", "endswith"),
    *("expandtabs", "find", "index", "ljust", "lower", "lstrip", "partition", "replace", "rfind", "rindex", "rjust"),
    *("rpartition", "rsplit", "rstrip", "split", "splitlines", "startswith", "strip", "swapcase", "title"),
    *("translate", "upper", "zfill"),
):
    setattr(Unicode, _name, _keeping_mark(getattr(str, _name)))
Unicode.__name__ = Unicode.__qualname__ = "unicode"
unicode = Unicode  # where a pickle looks for it


class _OfEither(type):
    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, str)


class basestring(metaclass=_OfEither):
    pass


def decode(text: str, encoding: str | None = None, errors: str = "strict") -> str:
    if encoding in _ESCAPING:
        return held(codecs.escape_decode(raw(text))[0])
    result: Any = codecs.decode(raw(text), encoding or default_encoding[0], errors)
    return marked(result) if isinstance(result, str) else held(result)


def encode(text: str, encoding: str | None = None, errors: str = "strict") -> str:
    if encoding in _ESCAPING:
        return held(codecs.escape_encode(raw(text))[0])
    codec = codecs.lookup(encoding or default_encoding[0])
    is_for_bytes = not codec._is_text_encoding and codec.name != "rot-13"
    result: Any = codec.encode(raw(text) if is_for_bytes else promoted(text), errors)[0]  # type: ignore[arg-type]
    return result if isinstance(result, str) else held(result)


def join(text: str, parts: Iterable[Any]) -> str:
    kinds = {*map(type, listed := list(parts))}
    if kinds != {str}:
        listed = [held(each) if isinstance(each, bytes) else each for each in listed]
    return marked(promoted(text)).join(listed) if Unicode in kinds else text.join(listed)


def is_array_of(kind: str, x: Any) -> bool:
    numpy: Any = sys.modules.get("numpy")
    return hasattr(numpy, "ndarray") and isinstance(x, numpy.ndarray) and x.dtype.kind == kind


def beside_literal(x: Any, literal: str) -> Any:
    """`x`, for `x == literal`."""
    if type(x) is str:
        return x if literal.isascii() else _with_mark(x)
    if isinstance(x, bytes | bytearray):
        return held(x)
    return sys.modules["numpy"].char.decode(x, "ascii", "surrogateescape") if is_array_of("S", x) else x


def is_in(x: Any, container: Any) -> bool:
    if type(container) in (dict, set) or not isinstance(x, str):
        return x in container
    if isinstance(container, str):
        if x.isascii() and type(x) is str:
            return x in container
        return promoted(x) in promoted(container) if is_unicode(x) or is_unicode(container) else x in container
    holds_bytes = type(container) is not list and (type(container) is bytearray or is_array_of("S", container))
    return (raw(x) if holds_bytes else _with_mark(x)) in container


def method(name: str, text: str, /, *arguments: Any, **named: Any) -> Any:
    """One that takes other strings. With a `unicode` among them, it is that of a `unicode`."""
    for each in arguments:
        if type(each) is Unicode or (type(each) is str and has_bytes(each) and is_unicode(text)):
            return getattr(marked(promoted(text)), name)(*arguments)
    if (not arguments or arguments[0] is None) and _BLANK_ONLY_IN_TEXT.search(text) and not is_unicode(text):
        if name.endswith("strip"):
            return getattr(text, name)(_BLANKS)
        return [*map(held, getattr(raw(text), name)(*arguments))]
    return getattr(text, name)(*arguments, **named)


def splitlines(text: str, keepends: bool = False) -> list[str]:
    return text.splitlines(keepends) if is_unicode(text) else [*map(held, raw(text).splitlines(keepends))]


def translate(text: str, table: Any, deleted: str = "") -> str:
    if not isinstance(table, str | None):
        return text.translate(table)
    return held(raw(text).translate(table and raw(table), raw(deleted)))  # type: ignore[arg-type]


def character(code: int) -> str:
    if not 0 <= code < 256:
        raise ValueError("chr() arg not in range(256)")
    return chr(code if code < 128 else 0xDC00 + int(code))


def code_of(character: str) -> int:
    code = ord(character)
    return code - 0xDC00 if 0xDC80 <= code <= 0xDCFF and type(character) is not Unicode else code
