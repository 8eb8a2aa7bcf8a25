"""Reading a prototxt past its unknown fields, so that all of them can be listed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from headrace.errors import Origin, ProgramError
from headrace.files import as_path, path_text
from headrace.program.caffe import prototxt
from headrace.program.caffe.prototxt import FilePath, NetText
from headrace.program.caffe.schema import pb

Fault = tuple[Origin, str]

_TOKENS = re.compile(r"""\#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.+-]+|\S""")
_SEPARATOR = re.compile(r"\s*[,;]")
_OPENING, _CLOSING = ("{", "<", "["), ("}", ">", "]")


@dataclass(frozen=True)
class Survey:
    kind: str
    """`net`, `solver`, or `other` for text that has no field of either, such as a label map."""
    text: NetText | None
    """A net, without its faults."""
    faults: list[Fault]


@dataclass(frozen=True)
class _Field:
    name: str
    value: str
    parents: tuple[str, ...]
    start: int
    end: int


class _AnyType:
    def __contains__(self, name: object) -> bool:
        return True


def survey(path: FilePath) -> Survey:
    """Raises ProgramError for any other fault than an unknown field or word."""
    file = path_text(path)
    try:
        return Survey("net", prototxt.read_net(path, _AnyType()), [])
    except ProgramError:
        if not as_path(path).is_file() or as_path(path).stat().st_size > prototxt.MOST_TEXT_BYTES:
            raise
        if not prototxt.looks_like_text(data := prototxt.read_bytes(path, "net", prototxt.MOST_TEXT_BYTES)):
            raise
    text = data.decode("utf-8-sig", "replace")
    fields = list(_fields(text))
    outermost = [each.name for each in fields if not each.parents]
    roots = {"net": pb.NetParameter.DESCRIPTOR, "solver": pb.SolverParameter.DESCRIPTOR}
    votes = {kind: sum(name in root.fields_by_name for name in outermost) for kind, root in roots.items()}
    if outermost and not any(votes.values()):
        return Survey("other", None, [])
    kind, faults = max(votes, key=votes.__getitem__), []
    for field in fields:
        if problem := _problem(field, roots[kind]):
            faults.append((Origin(file, text.count("\n", 0, field.start) + 1), problem))
            end = separator.end() if (separator := _SEPARATOR.match(text, field.end)) else field.end
            text = text[: field.start] + re.sub(".", " ", text[field.start : end]) + text[end:]
    if kind == "net":
        return Survey(kind, prototxt.parse_net(text.encode(), file, _AnyType()), faults)
    if not faults:
        prototxt.read_solver(path)
    return Survey(kind, None, faults)


def _fields(text: str) -> Iterator[_Field]:
    """Each after those inside it."""
    tokens = [each for each in _TOKENS.finditer(text) if each[0][0] != "#"]
    opened: list[re.Match[str]] = []
    name: re.Match[str] | None = None
    for token in tokens:
        word = token[0]
        if word in _OPENING:
            opened.append(name or token)
            name = None
        elif word in _CLOSING:
            if opened and (first := opened.pop())[0] not in _OPENING:
                yield _Field(first[0], "", _names(opened), first.start(), token.end())
        elif word in (":", ",", ";") or (opened and name is None and _is_list(opened[-1], text)):
            continue
        elif name is not None:
            yield _Field(name[0], word, _names(opened), name.start(), token.end())
            name = None
        elif word.isidentifier():
            name = token


def _is_list(name: re.Match[str], text: str) -> bool:
    return re.compile(r"\s*:?\s*\[").match(text, name.end()) is not None


def _names(opened: list[re.Match[str]]) -> tuple[str, ...]:
    return tuple(each[0] for each in opened if each[0] not in _OPENING)


def _problem(field: _Field, message: Any) -> str:
    for name in field.parents:
        # An unknown parent is reported, and not what it holds.
        if name not in message.fields_by_name or (message := message.fields_by_name[name].message_type) is None:
            return ""
    if field.name not in message.fields_by_name:
        return f"{message.name} has no field {field.name}{_guess(field.name, message.fields_by_name)}"
    words = message.fields_by_name[field.name].enum_type
    if words is not None and field.value.isidentifier() and field.value not in words.values_by_name:
        return f"{message.name}.{field.name} has no value {field.value}{_guess(field.value, words.values_by_name)}"
    return ""


def _guess(word: str, known: Any) -> str:
    # Half of a layer's fields end alike, which is no sign of a typo.
    stems = {name.removesuffix("_param"): name for name in known}
    close = [stems[stem] for stem in get_close_matches(word.removesuffix("_param"), stems, 1, 0.8)]
    return "".join(f": did you mean {each}?" for each in close)
