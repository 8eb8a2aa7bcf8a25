"""One table of the attributes that were there in Python 2, or meant something else."""

import codecs
import itertools
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from headrace.legacy.old_calls import old_call
from headrace.legacy.python2 import files, libraries, operators, pickling, printing, strings
from headrace.legacy.python2.incoming import each, item
from headrace.legacy.python2.strings import Unicode, basestring, raw

_Row = Callable[[Any, str], Any]
"""From an owner and a name, the attribute."""


def _value(x: Any) -> _Row:
    return lambda owner, name: x


def _values(**members: Any) -> dict[str, _Row]:
    return {name: _value(x) for name, x in members.items()}


def _method(function: Callable[..., Any]) -> _Row:
    """`function` is first given the owner."""
    return lambda owner, name: partial(function, owner)


def _around(function: Callable[..., Any], *names: str) -> dict[str, _Row]:
    """`function` is first given today's attribute."""
    return dict.fromkeys(names, lambda owner, name: partial(function, old_call(owner, name)))


def _moved(module: str, *names: str) -> dict[str, _Row]:
    return dict.fromkeys(names, lambda owner, name: getattr(import_module(module), name))


def _renamed(**today: str) -> dict[str, _Row]:
    return {old: lambda owner, name, new=new: attribute(owner, new) for old, new in today.items()}  # type: ignore[misc]


def _unless_there(rows: dict[str, _Row]) -> dict[str, _Row]:
    def guarded(row: _Row) -> _Row:
        def get(owner: Any, name: str) -> Any:
            try:
                return getattr(owner, name)
            except AttributeError as absence:
                try:
                    return row(owner, name)
                except AttributeError:
                    raise absence from None

        return get

    return {name: guarded(row) for name, row in rows.items()}


def _taking_bytes(*names: str, first: int = 0, count: int = 1 << 10, keywords: tuple[str, ...] = ()) -> dict[str, _Row]:
    """The strings among so many arguments, from the `first`, are bytes."""

    def call(function: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        arguments = (raw(x) if isinstance(x, str) and 0 <= at - first < count else x for at, x in enumerate(given))
        return function(
            *arguments, **{k: raw(x) if isinstance(x, str) and k in keywords else x for k, x in named.items()}
        )

    return _around(call, *names)


def _of_strings(*names: str) -> dict[str, _Row]:
    """The module `string` had them as functions."""
    return {name: _value(lambda text, *more, name=name: attribute(text, name)(*more)) for name in names}


def _iterating(name: str) -> _Row:
    return lambda owner, _: partial(lambda view: iter(each(view())), getattr(owner, name))


def _set_default_encoding(encoding: str) -> None:
    strings.default_encoding[0] = codecs.lookup(encoding).name


def _lazily(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: function(*(x if x is None or callable(x) else each(x) for x in given))


class _Version(NamedTuple):
    major: int = 2
    minor: int = 7
    micro: int = 18
    releaselevel: str = "final"
    serial: int = 0


_KEYS = "key", "value", "default", "start", "stop", "prefix", "key_from", "key_to"
_LOOKING_UP = _taking_bytes(
    "get", "put", "delete", "pop", "replace", "set_key", "set_range", "iterator", keywords=_KEYS
)
_WRITING = _taking_bytes("write") | _around(lambda write, lines: write(map(raw, lines)), "writelines")
_DIGESTS = "md5", "sha1", "sha224", "sha256", "sha384", "sha512"
_TAKING_STRINGS = (
    *("count", "endswith", "find", "index", "lstrip", "partition", "replace", "rfind", "rindex", "rpartition"),
    *("rsplit", "rstrip", "split", "startswith", "strip"),
)

# A module or a class, then the name, then the row. An instance has the rows of all its classes.
_ROWS: dict[str, dict[str, _Row]] = {
    "builtins.object": _unless_there(
        {
            "has_key": lambda owner, _: owner.__contains__,
            "iterkeys": _iterating("keys"),
            "itervalues": _iterating("values"),
            "iteritems": _iterating("items"),
            "message": lambda error, _: error.args[0] if len(error.args) == 1 else "",
            **_renamed(next="__next__", viewkeys="keys", viewvalues="values", viewitems="items"),
            **_renamed(func_name="__name__", func_code="__code__", func_defaults="__defaults__", func_doc="__doc__"),
            **_renamed(func_globals="__globals__", im_func="__func__", im_self="__self__"),
        }
    ),
    "builtins.str": {
        **{name: _method(partial(strings.method, name)) for name in _TAKING_STRINGS},
        **{name: _method(getattr(strings, name)) for name in ("decode", "encode", "join", "splitlines", "translate")},
        "format": _method(printing.filled),
    },
    "builtins.list": {"sort": _method(operators.sort_in_place)},
    "builtins.bytearray": _taking_bytes("extend")
    | {"decode": _method(lambda x, *more: strings.decode(strings.held(x), *more))},
    "google.protobuf.message.Message": {
        **_taking_bytes("ParseFromString", "MergeFromString", "FromString"),
        "data": lambda message, _: item(message.data),
    },
    **dict.fromkeys(("_io._BufferedIOBase", "_io._RawIOBase", "tempfile._TemporaryFileWrapper"), _WRITING),
    "headrace.legacy.python2.files.File": dict.fromkeys(_WRITING, getattr),
    # lmdb's classes name no module.
    **dict.fromkeys(("builtins.Transaction", "builtins.Cursor", "plyvel.DB", "plyvel._plyvel.WriteBatch"), _LOOKING_UP),
    **dict.fromkeys(("lmdb.cffi.Transaction", "lmdb.cffi.Cursor", "plyvel._plyvel.DB"), _LOOKING_UP),
    "builtins.Environment": _taking_bytes("open_db", keywords=("key",)),
    **dict.fromkeys(("leveldb.LevelDB", "leveldb.WriteBatch"), _taking_bytes("Get", "Put", "Delete")),
    "_hashlib.HASH": _taking_bytes("update"),
    "_socket.socket": _taking_bytes("send", "sendall", "sendto"),
    "_struct.Struct": _taking_bytes("pack", "unpack", "unpack_from"),
    "configparser.RawConfigParser": _renamed(readfp="read_file") | _around(libraries.read_configuration, "read"),
    "PIL.Image.Image": _renamed(tostring="tobytes"),
    "re.Match": _around(libraries.of_a_match, "group", "groups", "groupdict"),
    "re.Pattern": _around(libraries.of_a_pattern, "findall", "split", "sub", "subn"),
    "subprocess.Popen": _taking_bytes("communicate", keywords=("input",)),
    "array": _values(array=libraries.Array),
    "base64": {
        **_taking_bytes("b64encode", "b32encode", "b16encode", "urlsafe_b64encode", "encodebytes", "decodebytes"),
        **_renamed(encodestring="encodebytes", decodestring="decodebytes"),
    },
    "binascii": _taking_bytes("hexlify", "b2a_hex", "b2a_base64", "crc32"),
    "bz2": _taking_bytes("compress", "decompress"),
    "codecs": _around(libraries.with_codec, "open") | _values(encode=strings.encode, decode=strings.decode),
    "configparser": _around(libraries.configuration, "ConfigParser", "RawConfigParser")
    | _renamed(SafeConfigParser="ConfigParser"),
    "csv": _around(libraries.csv_reading, "reader", "DictReader")
    | _around(libraries.csv_writing, "writer", "DictWriter"),
    "glob": _around(libraries.of_the_system, "glob", "iglob"),
    "gzip": _around(libraries.compressed, "open"),
    "hashlib": _taking_bytes(*_DIGESTS) | _taking_bytes("new", first=1),
    "headrace.fluid.paddle.compat": _around(libraries.to_text, "to_text"),
    "io": _values(BytesIO=files.BytesIO, open=files.open_text),
    "itertools": _values(
        imap=_lazily(map),
        ifilter=_lazily(filter),
        ifilterfalse=_lazily(itertools.filterfalse),
        izip=zip,
        izip_longest=itertools.zip_longest,
    ),
    "json": _around(libraries.json_writing, "dump", "dumps") | _around(libraries.json_reading, "load", "loads"),
    "math": _around(libraries.whole, "floor", "ceil"),
    "numpy": {
        **_taking_bytes("frombuffer", "fromstring", count=1),
        **_around(lambda load, *given, **named: load(*given, **{"encoding": "bytes", **named}), "load"),
    },
    "operator": _values(div=operators.divide, idiv=operators.divide_in_place, getslice=lambda x, a, b: x[a:b]),
    "os": {
        **_around(libraries.of_the_system, "getcwd", "getenv", "listdir", "readlink"),
        **_around(libraries.walk, "walk"),
        **_around(libraries.from_a_command, "popen"),
        **_taking_bytes("write"),
        **_values(fdopen=files.Opened, getcwdu=lambda: strings.marked(os.getcwd())),
    },
    "pickle": {
        name: _value(getattr(pickling, name))
        for name in ("dump", "dumps", "load", "loads", "Pickler", "Unpickler", "HIGHEST_PROTOCOL")
    },
    "PIL.Image": _taking_bytes("frombytes", "frombuffer", first=2, count=1, keywords=("data",))
    | _renamed(fromstring="frombytes"),
    "posixpath": _around(libraries.of_the_system, "abspath", "expanduser", "realpath", "relpath"),
    "re": _around(libraries.regular, *libraries.REGULAR) | _values(compile=libraries.pattern),
    "six": _values(PY2=True, PY3=False, text_type=Unicode, binary_type=str, string_types=(basestring,)),
    "string": {
        **_renamed(letters="ascii_letters", lowercase="ascii_lowercase", uppercase="ascii_uppercase"),
        **_of_strings(
            *_TAKING_STRINGS, "capitalize", "center", "ljust", "lower", "rjust", "translate", "upper", "zfill"
        ),
        **_values(atoi=int, atol=int, atof=float, join=lambda words, sep=" ": strings.join(sep, words)),
        **_values(maketrans=lambda old, new: strings.held(bytes.maketrans(raw(old), raw(new)))),
    },
    "struct": _taking_bytes("pack", "unpack", "unpack_from", first=1),
    "sys": _values(
        version="2.7.18 (headrace)",
        version_info=_Version(),
        hexversion=0x020712F0,
        maxint=sys.maxsize,
        exc_clear=lambda: None,
        getdefaultencoding=lambda: strings.default_encoding[0],
        setdefaultencoding=_set_default_encoding,
    ),
    "types": _values(
        **dict.fromkeys(("IntType", "LongType"), int),
        **dict.fromkeys(("ClassType", "TypeType"), type),
        **dict.fromkeys(("DictType", "DictionaryType"), dict),
        BooleanType=bool,
        FloatType=float,
        ListType=list,
        TupleType=tuple,
        StringType=str,
        UnicodeType=Unicode,
        StringTypes=(str, Unicode),
        FileType=files.Opened,
    ),
    "urllib": {
        **_moved("urllib.request", "urlopen", "urlretrieve", "URLopener", "FancyURLopener", "pathname2url"),
        **_moved("urllib.parse", "urlencode"),
        **dict.fromkeys(("quote", "quote_plus"), lambda _, name: attribute(import_module("urllib.parse"), name)),
        **_values(unquote=lambda text: import_module("urllib.parse").unquote_to_bytes(raw(text))),
    },
    "urllib.parse": _taking_bytes("quote", "quote_plus", count=1),
    "zlib": _taking_bytes("compress", "decompress", "crc32", "adler32"),
}

NAMES = frozenset(name for rows in _ROWS.values() for name in rows)
"""Translated code asks `attribute` for these."""


class _Found(dict[tuple[Any, str], _Row]):
    def __missing__(self, key: tuple[Any, str]) -> _Row:
        owner, name = key
        row: _Row = old_call
        if type(owner) is ModuleType:
            row = rows_of(owner).get(name, row)
        else:
            for kind in reversed(owner.__mro__):
                if name in (rows := _ROWS.get(f"{kind.__module__}.{kind.__qualname__}", {})):
                    row = rows[name]
                elif name in vars(kind) and kind.__flags__ & _HEAP_TYPE and _is_a_users(kind):
                    row = getattr
        self[key] = row
        return row


_HEAP_TYPE = 1 << 9
_FOUND = _Found()


def _is_a_users(kind: type) -> bool:
    """Such a class overrides the rows of its bases, as `Unicode` does those of `str`."""
    return kind is Unicode or "__py2__" in getattr(sys.modules.get(kind.__module__), "__builtins__", ())


def rows_of(module: ModuleType) -> dict[str, _Row]:
    return _ROWS.get(module.__name__, {})


def attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if isinstance(owner, type) and name in _UNBOUND:
        return _UNBOUND[name](owner, name)
    return _FOUND[owner if kind is ModuleType else kind, name](owner, name)


def _unbound(kind: type, name: str) -> Any:
    if kind in (str, Unicode, dict) and not hasattr(kind, name):
        return lambda owner, *arguments: attribute(owner, name)(*arguments)
    return _FOUND[kind, name](kind, name) if name == "FromString" else getattr(kind, name)


_UNBOUND = dict.fromkeys(("FromString", "decode", "has_key", "iteritems", "iterkeys", "itervalues"), _unbound)


def with_data(owner: Any, value: Any) -> Any:
    """`value`, for the field `data` of `owner` or of its instances. In Caffe's messages that holds bytes."""
    message = getattr(sys.modules.get("google.protobuf.message"), "Message", None)
    is_message = message is not None and issubclass(owner if isinstance(owner, type) else type(owner), message)
    return raw(value) if is_message and isinstance(value, str) else value


class Setting:
    """Stands for `owner` in `owner.data = x`."""

    def __init__(self, owner: Any) -> None:
        vars(self)["owner"] = owner

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(owner := vars(self)["owner"], name, with_data(owner, value))
