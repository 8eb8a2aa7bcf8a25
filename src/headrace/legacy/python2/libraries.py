"""Functions of the standard library that behaved otherwise. Each is first given the module's own."""

import array
import io
import math
import os
import re
import types
from collections.abc import Callable, Iterator
from typing import Any

from headrace.legacy.python2 import files
from headrace.legacy.python2.incoming import each
from headrace.legacy.python2.strings import Unicode, has_bytes, held, marked, promoted, raw

Function = Callable[..., Any]


def _throughout(convert: Callable[[str], str], x: Any) -> Any:
    """The strings in plain containers."""
    if isinstance(x, str):
        return convert(x)
    if isinstance(x, dict):
        pairs = [(_throughout(convert, key), _throughout(convert, value)) for key, value in x.items()]
        return type(x)(pairs) if type(x).__name__ == "OrderedDict" else dict(pairs)
    if type(x) is list:
        x = x.copy()
        x[:] = (_throughout(convert, part) for part in x)
    return tuple(_throughout(convert, part) for part in x) if type(x) is tuple else x


def as_held(text: str) -> str:
    """A name that the system gave as bytes."""
    return held(os.fsencode(text))


def of_the_system(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """Paths come back as the kind of string that they went in as."""
    convert = marked if arguments and type(arguments[0]) is Unicode else as_held
    found = function(*arguments, **options)
    return (
        (_throughout(convert, part) for part in found) if isinstance(found, Iterator) else _throughout(convert, found)
    )


def walk(function: Function, /, top: str, *arguments: Any, **options: Any) -> Iterator[Any]:
    """The caller may prune the very list of folders."""
    convert = marked if type(top) is Unicode else as_held
    for folder, folders, names in function(top, *arguments, **options):
        folders[:] = map(convert, folders)
        yield convert(folder), folders, [*map(convert, names)]


def json_writing(function: Function, /, obj: Any, *arguments: Any, encoding: str = "utf-8", **options: Any) -> Any:
    if options.get("indent") is not None:
        options.setdefault("separators", (", ", ": "))
    kinds = set()

    def decoded(text: str) -> str:
        kinds.add(type(text))
        return raw(text).decode(encoding) if has_bytes(text) else text

    plain = _throughout(decoded, obj)
    if options.get("ensure_ascii", True):
        return function(plain, *arguments, **options)
    text = function(plain if Unicode in kinds else obj, *arguments, **options)
    return marked(text) if Unicode in kinds and text is not None else text


def json_reading(function: Function, /, source: Any, encoding: str | None = None, **options: Any) -> Any:
    import json

    text = source if function is json.loads else source.read()
    if isinstance(text, bytes) or has_bytes(text):
        text = (text if isinstance(text, bytes) else raw(text)).decode(encoding or "utf-8")
    return _throughout(marked, json.loads(text, **options))


def pattern(source: Any, flags: int = 0) -> Any:
    """Classes such as `\\w` knew only ASCII, unless they were told otherwise."""
    if isinstance(source, re.Pattern):
        return source
    is_told = flags & re.UNICODE or re.search(r"\(\?[a-zA-Z]*u", source)
    return re.compile(source, flags & ~re.LOCALE | (0 if is_told else re.ASCII))


_BEFORE_FLAGS = {"match": 1, "search": 1, "findall": 1, "finditer": 1, "split": 2, "sub": 3, "subn": 3}
REGULAR = tuple(_BEFORE_FLAGS)


def regular(function: Function, /, source: Any, *arguments: Any, flags: int = 0, **options: Any) -> Any:
    count = _BEFORE_FLAGS[function.__name__]
    method = getattr(pattern(source, *arguments[count:] or [flags]), function.__name__)
    return of_a_pattern(method, *arguments[:count], **options)


def of_a_pattern(method: Function, /, *arguments: Any, **options: Any) -> Any:
    found = method(*arguments, **options)
    return _throughout(marked, found) if Unicode in map(type, arguments) else found


def of_a_match(method: Any, /, *arguments: Any) -> Any:
    found = method(*arguments)
    return _throughout(marked, found) if type(method.__self__.string) is Unicode else found


def csv_reading(function: Function, /, lines: Any, *arguments: Any, **options: Any) -> Any:
    return function(each(lines), *arguments, **options)


def csv_writing(function: Function, /, file: Any, *arguments: Any, **options: Any) -> Any:
    is_binary = isinstance(file, io.BufferedIOBase | io.RawIOBase) and not isinstance(file, files.File)
    return function(files.File(file) if is_binary else file, *arguments, **options)


def compressed(function: Function, /, filename: Any, mode: str = "rb", *arguments: Any, **options: Any) -> files.File:
    return files.File(function(filename, files.binary_mode(mode), *arguments, **options), mode)


def with_codec(
    function: Function, /, filename: Any, mode: str = "rb", encoding: Any = None, *more: Any, **options: Any
) -> Any:
    if encoding is None:
        return files.Opened(filename, mode)
    return files.Decoded(function(filename, files.binary_mode(mode), encoding, *more, **options))


def from_a_command(function: Function, /, command: str, mode: str = "r", *_: Any) -> Any:
    pipe = function(command, mode[0])
    pipe.reconfigure(encoding="ascii" if mode[0] == "r" else "utf-8", errors="surrogateescape", newline="\n")
    return pipe


def whole(function: Function, x: Any, /) -> float:
    """`floor` and `ceil` gave floats, which decides how they are divided."""
    from headrace.legacy.scalars import argument

    number = float(argument(float, x))
    return math.copysign(function(number), number) if math.isfinite(number) else number


def configuration(parser: Function, /, *arguments: Any, **options: Any) -> Any:
    return parser(*arguments, **{"strict": False, "inline_comment_prefixes": [";"], **options})


def read_configuration(read: Function, /, filenames: Any) -> Any:
    parser: Any = read.__self__  # type: ignore[attr-defined]
    found = [name for name in ([filenames] if isinstance(filenames, str) else filenames) if os.path.isfile(name)]
    for name in found:
        with files.Opened(name) as file:
            parser.read_file(file, name)
    return found


def status_and_output(command: str) -> tuple[int, str]:
    """The status is that of `wait`."""
    import subprocess

    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode << 8 if done.returncode >= 0 else -done.returncode, held(done.stdout).removesuffix("\n")


def to_text(function: Function, x: Any, /, *arguments: Any, **options: Any) -> Any:
    return _throughout(marked, function(_throughout(raw, x), *arguments, **options))  # type: ignore[arg-type]


class Array(array.array):  # type: ignore[type-arg]
    def __new__(cls, typecode: str, initial: Any = ()) -> "Array":
        given = (promoted if typecode == "u" else raw)(initial) if isinstance(initial, str) else initial
        return super().__new__(cls, typecode, given)

    def fromstring(self, data: str) -> None:
        self.frombytes(raw(data))


Array.__name__ = "array"


def module(name: str, **members: Any) -> types.ModuleType:
    made = types.ModuleType(name)
    vars(made).update(members)
    return made
