"""Functions of the standard library that behaved otherwise. Each is first given the module's own."""

import array
import io
import math
import os
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from headrace.legacy.python2 import dynamic, files, operators, printing, syntax
from headrace.legacy.python2.incoming import each
from headrace.legacy.python2.strings import Unicode, has_bytes, held, marked, promoted, raw, throughout
from headrace.legacy.scalars import argument

Function = Callable[..., Any]


def as_held(text: str) -> str:
    """A name that the system gave as bytes."""
    return held(os.fsencode(text))


def of_the_system(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """Paths come back as the kind of string that they went in as."""
    convert = marked if arguments and type(arguments[0]) is Unicode else as_held
    found = function(*arguments, **options)
    return (throughout(convert, part) for part in found) if isinstance(found, Iterator) else throughout(convert, found)


def walk(function: Function, /, top: str, *arguments: Any, **options: Any) -> Iterator[Any]:
    """The caller may prune the very list of folders."""
    convert = marked if type(top) is Unicode else as_held
    for folder, folders, names in function(top, *arguments, **options):
        folders[:] = map(convert, folders)
        yield convert(folder), folders, [*map(convert, names)]


_ESCAPED_BYTES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|((?:\\udc[89a-f].)+)")


def json_text(function: Function, /, obj: Any, *arguments: Any, encoding: str = "utf-8", **options: Any) -> Any:
    import json

    def escaped_again(found: re.Match[str]) -> str:
        return json.dumps(raw(json.loads(f'"{found[1]}"')).decode(encoding))[1:-1] if found[1] else found[0]

    if options.get("indent") is not None:
        options.setdefault("separators", (", ", ": "))
    text = function(obj, *arguments, **options)
    if options.get("ensure_ascii", True):
        return _ESCAPED_BYTES.sub(escaped_again, text)
    kinds: set[type] = set()
    throughout(lambda part: kinds.add(type(part)), obj)
    return marked(raw(text).decode(encoding) if has_bytes(text) else text) if Unicode in kinds else text


def json_writing(function: Function, /, obj: Any, fp: Any, *arguments: Any, **options: Any) -> None:
    import json

    printing.write(fp, json_text(json.dumps, obj, *arguments, **options))


def _marked_json(x: Any) -> Any:
    """Not within an object: that has been through a hook already."""
    return marked(x) if type(x) is str else [*map(_marked_json, x)] if type(x) is list else x


def json_reading(function: Function, /, source: Any, encoding: str | None = None, **options: Any) -> Any:
    import json

    text = source if function is json.loads else source.read()
    if isinstance(text, bytes) or has_bytes(text):
        text = (text if isinstance(text, bytes) else raw(text)).decode(encoding or "utf-8")
    of_dict = options.pop("object_hook", None) or (lambda made: made)
    of_pairs = options.get("object_pairs_hook") or (lambda pairs: of_dict(dict(pairs)))
    options["object_pairs_hook"] = lambda pairs: of_pairs([(marked(key), _marked_json(x)) for key, x in pairs])
    return _marked_json(json.loads(text, **options))


def literal(function: Function, source: Any, /) -> Any:
    """Today's only makes sure that it is one."""
    if not isinstance(source, str):
        return function(source)
    function(syntax.parsed(dynamic.source_of(source.lstrip(" \t")), "<string>", "eval").tree)
    return dynamic.evaluate(source, {})


def table_reading(function: Function, /, fname: Any, dtype: Any = float, *arguments: Any, **options: Any) -> Any:
    """NumPy would decode a file that it opens itself."""
    if dtype is not float and isinstance(fname, str) and not fname.endswith((".gz", ".bz2")):
        kind = sys.modules["numpy"].dtype(dtype).kind
        if kind in "OU":
            with files.Opened(fname) as file:
                return function(file.lines(), dtype, *arguments, **options)
        options.setdefault("encoding", "latin-1")
    return function(fname, dtype, *arguments, **options)


def array_division(function: Function, a: Any, b: Any, /, *arguments: Any, **options: Any) -> Any:
    are_whole = operators.is_whole(a) and operators.is_whole(b)
    return (sys.modules["numpy"].floor_divide if are_whole else function)(a, b, *arguments, **options)


def checksum(function: Function, data: Any, /, *start: int) -> int:
    """They had a sign."""
    return (int(function(raw(data) if isinstance(data, str) else data, *start)) ^ 2**31) - 2**31


def dated(function: Function, /, format: str) -> str:
    return held(function(raw(format).decode("latin-1")).encode("latin-1"))


def shuffle(function: Function, /, x: Any, random: Any = None) -> None:
    if random is None:
        function(x)
        return
    for last in range(len(x) - 1, 0, -1):
        other = int(random() * (last + 1))
        x[last], x[other] = x[other], x[last]


def piping(write: Any, data: Any, /) -> Any:
    """The pipes to a child had no buffer, and a script that talks to one would wait for ever."""
    count = write(raw(data) if isinstance(data, str) else data)
    if not write.__self__.seekable():
        write.__self__.flush()
    return count


def temporary(function: Function, /, mode: str = "w+b", bufsize: int = -1, *arguments: Any, **named: Any) -> files.File:
    named |= dict(zip(("suffix", "prefix", "dir", "delete"), arguments))
    return files.File(function(files.binary_mode(mode), **named), mode)


def from_many_files(function: Function, /, *arguments: Any, **options: Any) -> Any:
    if "openhook" in options or len(arguments) > 3:
        return function(*arguments, **options)
    return function(*arguments, **options | {"mode": "r", "encoding": "ascii", "errors": "surrogateescape"})


def file_type(function: Function, /, mode: str = "r", bufsize: int = -1) -> None:
    as_bytes = () if "b" in mode else ("ascii" if "r" in mode else "utf-8", "surrogateescape")
    function(mode, bufsize or -1, *as_bytes)


def stream_codec(function: Function, encoding: str, /) -> Function:
    """`codecs.getreader` and `getwriter`."""
    kind = function(encoding)
    return lambda stream, *more, **named: files.Decoded(
        kind(sys.stdin.buffer if stream is sys.stdin else stream, *more, **named)
    )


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
    return throughout(marked, function(throughout(raw, x), *arguments, **options))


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
