"""The values of Python 2's strings and numbers."""

import ast
import codecs
import re
import warnings

from headrace.legacy.python2.strings import held

_PARTS = re.compile(r"""(\w*)('''|\"\"\"|'|")(.*)\2""", re.DOTALL)
_ESCAPE_OR_TEXT = re.compile(r"""\\(?:x..|[0-7]{1,3}|[\n\\'"abfnrtv])|[^\0-\x7f]+""")
_TEXT = re.compile(r"[^\0-\x7f]+")
_CODE_POINT = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})|\\U([0-9a-fA-F]{8})")


def string(literal: str, encoding: str, is_unicode: bool) -> tuple[str, bool]:
    """Also says whether it is a `unicode`. `is_unicode` is for one with no prefix. It may raise ValueError."""
    parts = _PARTS.fullmatch(literal)
    assert parts is not None
    prefix, quote, body = parts[1].lower(), parts[2], parts[3]
    if "f" in prefix:
        raise ValueError("Python 2 has no f-strings")
    if "u" in prefix or (is_unicode and "b" not in prefix):
        if "r" in prefix:
            return _CODE_POINT.sub(lambda x: chr(int(x[1] or x[2], 16)) if x.lastindex else x[0], body), True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # unknown escapes still stand for themselves
            return ast.literal_eval(quote + body + quote), True

    def in_bytes(found: re.Match[str]) -> str:
        data = found[0].encode(encoding, "surrogateescape")
        return held(codecs.escape_decode(data)[0] if found[0][0] == "\\" else data)

    return (_TEXT if "r" in prefix else _ESCAPE_OR_TEXT).sub(in_bytes, body), False


def number(literal: str) -> str:
    """In Python 3's spelling."""
    return re.sub(r"^0(?=[0-7]+$)", "0o", literal.rstrip("lL"))
