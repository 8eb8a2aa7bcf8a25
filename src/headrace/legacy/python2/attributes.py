"""One table of the attributes that were there in Python 2, or meant something else."""

import codecs
import errno
import itertools
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from headrace.legacy.old_calls import may_be_old, old_call
from headrace.legacy.python2 import files, libraries, operators, patterns, pickling, printing, strings
from headrace.legacy.python2.incoming import each, item, loaded_arrays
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


def _subclassed(function: Callable[..., Any], *names: str) -> dict[str, _Row]:
    """As `_around`, for classes, which scripts may derive from. `function` is first given today's `__init__`."""

    @cache
    def row(owner: ModuleType, name: str) -> type:
        def __init__(self: Any, *given: Any, **named: Any) -> None:
            function(partial(base.__init__, self), *given, **named)

        base = getattr(owner, name)
        return type(name, (base,), {"__init__": __init__})

    return dict.fromkeys(names, row)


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
    return {name: _value(partial(_call_method, name)) for name in names}


def _call_method(name: str, text: str, /, *more: Any) -> Any:
    return attribute(text, name)(*more)


def _iterating(name: str) -> _Row:
    return lambda owner, _: partial(lambda view: iter(each(view())), getattr(owner, name))


def _set_default_encoding(encoding: str) -> None:
    strings.default_encoding[0] = codecs.lookup(encoding).name


def _imap(function: Any, *sequences: Any) -> Any:
    if function is None:
        return zip(*map(each, sequences))
    return map(printing.text_of if function is str else function, *map(each, sequences))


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
_QUOTING = "quote", "quote_plus", "urlencode"
_DIGESTS = "md5", "sha1", "sha224", "sha256", "sha384", "sha512"
_TAKING_STRINGS = (
    *("count", "endswith", "find", "index", "lstrip", "partition", "replace", "rfind", "rindex", "rpartition"),
    *("rsplit", "rstrip", "split", "startswith", "strip"),
)

# A module or a class, then the name, then the row. An instance has the rows of all its classes.
_ROWS: dict[str, dict[str, _Row]] = {
    "builtins.object": _unless_there(
        {
            "has_key": lambda owner, _: owner.keys and owner.__contains__,  # code tells mappings by it
            "iterkeys": _iterating("keys"),
            "itervalues": _iterating("values"),
            "iteritems": _iterating("items"),
            **_renamed(next="__next__", viewkeys="keys", viewvalues="values", viewitems="items"),
            **_renamed(func_name="__name__", func_code="__code__", func_defaults="__defaults__", func_doc="__doc__"),
            **_renamed(func_globals="__globals__", im_func="__func__", im_self="__self__"),
        }
    ),
    "builtins.BaseException": _unless_there({"message": lambda x, _: x.args[0] if len(x.args) == 1 else ""}),
    "builtins.str": {
        **dict.fromkeys(_TAKING_STRINGS, lambda text, name: partial(strings.method, name, text)),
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
    "_io.BufferedWriter": _around(libraries.piping, "write"),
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
    "datetime.date": _around(libraries.dated, "strftime"),
    "json.encoder.JSONEncoder": _around(libraries.json_text, "encode"),
    "PIL.Image.Image": _renamed(tostring="tobytes"),
    "re.Match": _around(patterns.of_a_match, "group", "groups", "groupdict"),
    "re.Pattern": _around(patterns.of_a_pattern, *patterns.FUNCTIONS),
    "subprocess.Popen": _taking_bytes("communicate", keywords=("input",)),
    "zipfile.ZipFile": _taking_bytes("writestr", first=1, count=1),
    "zlib.Compress": _taking_bytes("compress"),
    "zlib.Decompress": _taking_bytes("decompress"),
    "argparse": _subclassed(libraries.file_type, "FileType"),
    "array": _values(array=libraries.Array),
    "ast": _around(libraries.literal, "literal_eval"),
    "base64": {
        **_taking_bytes("b64encode", "b32encode", "b16encode", "urlsafe_b64encode", "encodebytes", "decodebytes"),
        **_renamed(encodestring="encodebytes", decodestring="decodebytes"),
    },
    "binascii": _taking_bytes("hexlify", "b2a_hex", "b2a_base64") | _around(libraries.checksum, "crc32"),
    "bz2": _taking_bytes("compress", "decompress"),
    "codecs": {
        **_around(libraries.with_codec, "open"),
        **_around(libraries.stream_codec, "getreader", "getwriter"),
        **_values(encode=strings.encode, decode=strings.decode),
        **{name: _value(strings.held(x)) for name, x in vars(codecs).items() if name.startswith("BOM")},
    },
    "configparser": _subclassed(libraries.configuration, "ConfigParser", "RawConfigParser")
    | _renamed(SafeConfigParser="ConfigParser"),
    "csv": {
        **_around(libraries.csv_reading, "reader"),
        **_around(libraries.csv_writing, "writer"),
        **_subclassed(libraries.csv_reading, "DictReader"),
        **_subclassed(libraries.csv_writing, "DictWriter"),
    },
    "fileinput": _around(libraries.from_many_files, "input"),
    "glob": _around(libraries.of_the_system, "glob", "iglob"),
    "gzip": _around(libraries.compressed, "open"),
    "hashlib": _taking_bytes(*_DIGESTS) | _taking_bytes("new", first=1),
    "headrace.fluid.paddle.compat": _around(libraries.to_text, "to_text"),
    "io": _values(BytesIO=files.BytesIO, open=files.open_text),
    "itertools": _values(
        imap=_imap,
        ifilter=_lazily(filter),
        ifilterfalse=_lazily(itertools.filterfalse),
        izip=zip,
        izip_longest=itertools.zip_longest,
    ),
    "json": {
        **_around(libraries.json_text, "dumps"),
        **_around(libraries.json_writing, "dump"),
        **_around(libraries.json_reading, "load", "loads"),
    },
    "marshal": _taking_bytes("loads"),
    "math": _around(libraries.whole, "floor", "ceil"),
    "numpy": {
        **_taking_bytes("frombuffer", "fromstring", count=1),
        **_around(libraries.array_division, "divide"),
        **_around(libraries.table_reading, "loadtxt", "genfromtxt"),
        **_around(loaded_arrays, "load"),
    },
    "operator": _values(div=operators.divide, idiv=operators.divide_in_place, getslice=lambda x, a, b: x[a:b]),
    "os": {
        **_around(libraries.of_the_system, "getcwd", "getenv", "listdir", "readlink"),
        **_around(libraries.walk, "walk"),
        **_around(libraries.from_a_command, "popen"),
        **_taking_bytes("write"),
        **_values(errno=errno, fdopen=files.Opened, getcwdu=lambda: strings.marked(os.getcwd())),
    },
    "pickle": {
        name: _value(getattr(pickling, name))
        for name in ("dump", "dumps", "load", "loads", "Pickler", "Unpickler", "HIGHEST_PROTOCOL")
    },
    "PIL.Image": _taking_bytes("frombytes", "frombuffer", first=2, count=1, keywords=("data",))
    | _renamed(fromstring="frombytes"),
    "posixpath": _around(libraries.of_the_system, "abspath", "expanduser", "realpath", "relpath"),
    "random": _around(libraries.shuffle, "shuffle"),
    "re": _around(patterns.of_the_module, *patterns.FUNCTIONS) | _values(compile=patterns.compiled),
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
    "tempfile": _around(libraries.temporary, "NamedTemporaryFile", "TemporaryFile"),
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
        **dict.fromkeys(_QUOTING, lambda _, name: attribute(import_module("urllib.parse"), name)),
        **_values(unquote=lambda text: import_module("urllib.parse").unquote_to_bytes(raw(text))),
    },
    "urllib.parse": _taking_bytes("quote", "quote_plus", count=1)
    | _around(lambda encode, query, *more: encode(strings.throughout(raw, query), *more), "urlencode"),
    "xml.etree.ElementTree": _taking_bytes("fromstring", "XML", count=1),
    "zlib": _taking_bytes("compress", "decompress") | _around(libraries.checksum, "crc32", "adler32"),
}

NAMES = frozenset(name for rows in _ROWS.values() for name in rows)
"""Translated code asks `attribute` for these."""


class _Found(dict[tuple[Any, str], _Row]):
    def __missing__(self, key: tuple[Any, str]) -> _Row:
        owner, name = key
        row: _Row = old_call if may_be_old(name, ()) else getattr
        if type(owner) is ModuleType:
            row = rows_of(owner).get(name, row)
        else:
            for kind in reversed(owner.__mro__):
                if name in (rows := _ROWS.get(f"{kind.__module__}.{kind.__qualname__}", {})):
                    row = rows[name]
                elif name in vars(kind) and _overrides_rows(kind):
                    row = getattr
        self[key] = row
        return row


_FOUND = _Found()


def _is_translated(module: ModuleType | None) -> bool:
    return "__py2__" in getattr(module, "__builtins__", ())


def _overrides_rows(kind: type) -> bool:
    """A library's file or message still wants bytes, but its own `sort` or `format` means something else."""
    return issubclass(kind, str | list) or _is_translated(sys.modules.get(kind.__module__))


def rows_of(module: ModuleType) -> dict[str, _Row]:
    """A user's module may have any name."""
    return {} if _is_translated(module) else _ROWS.get(module.__name__, {})


def attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if name in _UNBOUND_NAMES and isinstance(owner, type):
        if name == "FromString":
            return _FOUND[owner, name](owner, name)
        return _UNBOUND.get((owner, name)) or getattr(owner, name)
    return _FOUND[owner if kind is ModuleType else kind, name](owner, name)


# As in `dict.has_key(self, key)`, which must not come back to the subclass that calls it.
_UNBOUND: dict[tuple[type, str], Any] = {
    (dict, "has_key"): dict.__contains__,
    (dict, "iterkeys"): dict.__iter__,
    (dict, "itervalues"): lambda x: iter(dict.values(x)),
    (dict, "iteritems"): lambda x: iter(dict.items(x)),
    (list, "sort"): operators.sort_in_place,
    **{(kind, name): getattr(strings, name) for kind in (str, Unicode) for name in ("decode", "encode")},
    **{(kind, "format"): printing.filled for kind in (str, Unicode)},
}
_UNBOUND_NAMES = {"FromString", *(name for _, name in _UNBOUND)}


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
