"""Static libraries, with the index of symbols that linkers require, and no date or owner."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

_MAGIC, _HEADER_BYTES = b"!<arch>\n", 60
_DARWIN_NAME_BYTES = 20
"""With the header before it, a multiple of 8, to which Apple's linker wants objects aligned."""


class Member(NamedTuple):
    name: str
    """Of at most 15 characters."""
    code: bytes
    symbols: Sequence[str]
    """Those that it defines, as C spells them."""


def _entry(name: str, content: bytes) -> bytes:
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return header.encode() + content + b"\n" * (len(content) % 2)


def _padded(content: bytes, unit: int) -> bytes:
    return content + bytes(-len(content) % unit)


def _starts(members: Sequence[Member], entries: Sequence[bytes], index_bytes: int) -> dict[str, int]:
    """For each symbol, where the entry that defines it begins."""
    starts = accumulate(map(len, entries), initial=len(_MAGIC) + _HEADER_BYTES + index_bytes)
    return {symbol: start for member, start in zip(members, starts) for symbol in member.symbols}


def gnu_archive(members: Sequence[Member]) -> bytes:
    entries = [_entry(f"{member.name}/", member.code) for member in members]
    symbols = [symbol for member in members for symbol in member.symbols]
    names = _padded("".join(f"{symbol}\0" for symbol in symbols).encode(), 2)
    starts = _starts(members, entries, 4 * (1 + len(symbols)) + len(names))
    index = struct.pack(f">{1 + len(symbols)}I", len(symbols), *(starts[symbol] for symbol in symbols)) + names
    return b"".join([_MAGIC, _entry("/", index), *entries])


def darwin_archive(members: Sequence[Member]) -> bytes:
    def entry(name: str, content: bytes) -> bytes:
        return _entry(f"#1/{_DARWIN_NAME_BYTES}", name.encode().ljust(_DARWIN_NAME_BYTES, b"\0") + _padded(content, 8))

    entries = [entry(member.name, member.code) for member in members]
    symbols = sorted(symbol for member in members for symbol in member.symbols)
    spelled = [f"_{symbol}\0".encode() for symbol in symbols]
    names = _padded(b"".join(spelled), 8)
    starts = _starts(members, entries, _DARWIN_NAME_BYTES + 8 * (1 + len(symbols)) + len(names))
    pairs = [word for x, at in zip(symbols, accumulate(map(len, spelled), initial=0)) for word in (at, starts[x])]
    index = struct.pack(f"<{2 + len(pairs)}I", 4 * len(pairs), *pairs, len(names)) + names
    return b"".join([_MAGIC, entry("__.SYMDEF SORTED", index), *entries])
