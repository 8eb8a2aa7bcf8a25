"""Regular expressions. A pattern's characters up to 255 matched bytes and text alike, and empty matches did less."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from headrace.legacy.python2.strings import Unicode, character, code_of, has_bytes, marked, throughout

FUNCTIONS = "match", "search", "findall", "finditer", "split", "sub", "subn"
_BEFORE_FLAGS = {"split": 2, "sub": 3, "subn": 3}
"""The others have one argument there. From Python 3.15, `match` calls itself `prefixmatch`."""
_ABOVE_127 = re.compile(r"\\x([89a-fA-F][0-9a-fA-F])|\\([23][0-7][0-7])|([\x80-\xff\udc80-\udcff])|\\[\0-\x7f]")


@lru_cache(maxsize=512)
def compiled(pattern: Any, flags: int = 0) -> Any:
    """Classes such as `\\w` knew only ASCII, unless they were told otherwise."""
    if isinstance(pattern, re.Pattern):
        return pattern
    is_told = flags & re.UNICODE or re.search(r"\(\?[a-zA-Z]*u", pattern)
    return re.compile(pattern, flags & ~re.LOCALE | (0 if is_told else re.ASCII))


@lru_cache(maxsize=512)
def _adapted(pattern: re.Pattern[str], is_for_bytes: bool) -> re.Pattern[str]:
    def spelled(found: re.Match[str]) -> str:
        if not found.lastindex:
            return found[0]
        code = code_of(found[3]) if found[3] else int(found[1], 16) if found[1] else int(found[2], 8)
        return character(code) if is_for_bytes else chr(code)

    return re.compile(_ABOVE_127.sub(spelled, pattern.pattern), pattern.flags)


def of_the_module(function: Callable[..., Any], /, pattern: Any, *given: Any, flags: int = 0, **named: Any) -> Any:
    count = _BEFORE_FLAGS.get(name := function.__name__, 1)
    return of_a_pattern(getattr(compiled(pattern, *given[count:] or [flags]), name), *given[:count], **named)


def of_a_pattern(method: Any, /, *given: Any, **named: Any) -> Any:
    pattern, name = method.__self__, method.__name__
    text = named["string"] if "string" in named else given[name.startswith("sub")]
    if isinstance(text, str) and not text.isascii():
        pattern = _adapted(pattern, has_bytes(text))
    found: Any
    if name == "split":
        found = _split(pattern, *given, **named)
    elif name == "sub" and pattern.match(""):
        found = _substituted(pattern, *given, **named)
    else:
        found = getattr(pattern, name)(*given, **named)
    return throughout(marked, found) if Unicode in map(type, (text, *given)) else found


def _split(pattern: re.Pattern[str], string: str, maxsplit: int = 0) -> list[Any]:
    """Never at an empty match."""
    parts, start = [], 0
    for count, found in enumerate((x for x in pattern.finditer(string) if x.end() > x.start()), 1):
        parts += [string[start : found.start()], *found.groups()]
        start = found.end()
        if count == maxsplit:
            break
    return [*parts, string[start:]]


def _substituted(pattern: re.Pattern[str], repl: Any, string: str, count: int = 0) -> str:
    """Not at an empty match that touches the one before."""
    last_end = -1

    def replacement(found: re.Match[str]) -> Any:
        nonlocal last_end
        is_skipped, last_end = found.end() == last_end, found.end()
        return "" if is_skipped else repl(found) if callable(repl) else found.expand(repl)

    return pattern.sub(replacement, string, count)


def of_a_match(method: Any, /, *given: Any) -> Any:
    found = method(*given)
    return throughout(marked, found) if type(method.__self__.string) is Unicode else found
