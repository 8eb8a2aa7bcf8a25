"""Values as text: `str`, `repr`, `%`, `format` and the print statement."""

import builtins
import io
import re
import string
import sys
from collections.abc import Callable, Mapping
from typing import Any

from headrace.legacy import scalars
from headrace.legacy.python2.files import Opened
from headrace.legacy.python2.strings import Unicode, character, held, marked, promoted, raw

_ESCAPED_BYTE = re.compile(r"(\\\\)|\\udc([89a-f][0-9a-f])")
_SHOWN_ALIKE = frozenset({str, int, bool, type(None)})
_FORMATTED_ALIKE = frozenset({str, int})
_AS_BYTES = {code: character(code) for code in range(128, 256)}
_HAS_PRECISION_OR_TYPE = re.compile(r"\.\d|[a-zA-Z%]$")


def text_of(x: Any = "") -> str:
    """`str(x)`."""
    if type(x) is int:
        return str(x)
    if type(x) is float:
        return f"{x:.12}"
    if isinstance(x, str):
        return held(raw(x)) if type(x) is Unicode else str(x)
    if isinstance(x, bytes | bytearray | memoryview):
        return held(x)
    text = repr_of(x) if type(x).__str__ is object.__str__ else str(x)  # type: ignore[comparison-overlap]
    return held(raw(text)) if type(text) is Unicode else text


def repr_of(x: Any) -> str:
    if type(x) in (set, frozenset):
        return f"{type(x).__name__}({repr_of([*x])})"
    if isinstance(x, type) and (x is Unicode or x.__module__ == "builtins"):
        return f"<type '{'exceptions.' * issubclass(x, BaseException)}{x.__name__}'>"
    return _ESCAPED_BYTE.sub(lambda found: found[1] or rf"\x{found[2]}", repr(x))


class _Field:
    """A number to `%d` and `%f`, and Python 2's text to `%s` and `%r`, so that no format has to be parsed."""

    def __init__(self, value: Any, is_for_unicode: bool) -> None:
        self._value, self._is_for_unicode = value, is_for_unicode

    def __float__(self) -> float:
        return float(self._number())

    def __index__(self) -> int:
        return int(self._number())

    def _number(self) -> Any:
        if isinstance(self._value, str):
            raise TypeError("a number is required, not str")
        return scalars.argument(float, self._value)

    def __str__(self) -> str:
        return Unicode(self._value) if self._is_for_unicode else text_of(self._value)

    def __repr__(self) -> str:
        return repr_of(self._value)

    def __getitem__(self, key: str) -> Any:
        return _field(self._value[key], self._is_for_unicode)


def _field(x: Any, is_for_unicode: bool) -> Any:
    is_alike = type(x) in _SHOWN_ALIKE and (type(x) is not str or x.isascii())
    return x if is_alike else _Field(x, is_for_unicode)


def modulo(left: Any, right: Any) -> Any:
    if not isinstance(left, str):
        return left % right
    if type(left) is str and "%c" not in left:
        kinds = map(type, right) if type(right) is tuple else [type(right)]
        if _SHOWN_ALIKE.issuperset(kinds) and (text := left % right).isascii() and "\\udc" not in text:
            return text
    is_named = isinstance(right, Mapping) and "%(" in left
    values = right if isinstance(right, tuple) else [*right.values()] if is_named else (right,)
    is_unicode = type(left) is Unicode or (Unicode in map(type, values) and "s" in left)
    if isinstance(right, tuple):
        fields = tuple(_field(each, is_unicode) for each in right)
    else:
        fields = _field(right, is_unicode)
    if is_unicode:
        return marked(str.__mod__(promoted(left), fields))
    return (left % fields).translate(_AS_BYTES) if "%c" in left else left % fields


def modulo_in_place(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        return modulo(left, right)
    left %= right
    return left


def formatted(x: Any, specification: str = "") -> str:
    """`format(x, specification)`."""
    is_float = isinstance(x, float) or type(x).__name__ == "float32"
    if is_float and not _HAS_PRECISION_OR_TYPE.search(specification):
        return format(float(x), specification + ".12")
    if type(x).__format__ is object.__format__ or type(x).__name__ == "ndarray":  # type: ignore[comparison-overlap]
        if _HAS_PRECISION_OR_TYPE.search(specification) and not specification.endswith("s"):
            return format(scalars.argument(float, x), specification)
        x = text_of(x)
    return format(x, specification)


class _Formatter(string.Formatter):
    def __init__(self, is_unicode: bool) -> None:
        self._convert: Callable[[Any], Any] = (
            promoted if is_unicode else lambda x: text_of(x) if type(x) is Unicode else x
        )

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if conversion in ("r", "s"):
            return repr_of(value) if conversion == "r" else value if isinstance(value, str) else text_of(value)
        return super().convert_field(value, conversion)

    def format_field(self, value: Any, format_spec: str) -> str:
        return str(self._convert(formatted(self._convert(value), format_spec)))


def filled(template: str, /, *values: Any, **named: Any) -> str:
    """`template.format(...)`."""
    is_plain = type(template) is str and not named and "!r" not in template
    if is_plain and _FORMATTED_ALIKE.issuperset(map(type, values)):
        return template.format(*values)
    text = _Formatter(type(template) is Unicode).vformat(str.__str__(template), values, named)
    return marked(text) if type(template) is Unicode else text


def write(file: Any, text: str) -> None:
    if type(file) in (io.TextIOWrapper, Opened):
        file.write(text)
    else:
        from headrace.legacy.python2.attributes import attribute  # which imports this

        attribute(file, "write")(text)


def _shown(x: Any) -> str:
    return x if isinstance(x, str) else text_of(x)


class Printing:
    """A print statement. Each value is written before the next is computed."""

    def __init__(self, file: Any = None) -> None:
        self._file: Any = sys.stdout if file is None else file

    def item(self, x: Any) -> "Printing":
        self.pay_space()
        write(self._file, _shown(x))
        self._owe_space(not (isinstance(x, str) and str.endswith(x, ("\t", "\n", "\r", "\f", "\v"))))
        return self

    def end(self) -> None:
        write(self._file, "\n")
        self._owe_space(False)

    def pay_space(self) -> None:
        if getattr(self._file, "softspace", 0):
            self._owe_space(False)
            write(self._file, " ")

    def _owe_space(self, is_owed: bool) -> None:
        try:  # noqa: SIM105  # `suppress` would double the cost of printing
            self._file.softspace = int(is_owed)
        except AttributeError:
            pass


def print_function(*values: Any, file: Any = None, **options: Any) -> None:
    class Writer:
        def write(self, text: str) -> None:
            write(target, text)

        def flush(self) -> None:
            target.flush()

    target = sys.stdout if file is None else file
    builtins.print(*map(_shown, values), file=Writer(), **options)
