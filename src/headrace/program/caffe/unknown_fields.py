"""Taking out of a net's text the fields that the schema lacks, so that a reader can judge each by where it stood."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from headrace.program.caffe.schema import pb

_TOKENS = re.compile(rb"""\#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.+-]+|[{}<>\[\]:]""")
_OPENING, _CLOSING, _QUOTES = b"{<[", b"}>]", b"\"'"


@dataclass(frozen=True)
class UnknownField:
    path: tuple[str, ...]
    """From its layer, or else from the net."""
    layer: int | None
    """Counted among those that the text spells out."""
    line: int


def without_unknown_fields(data: bytes) -> tuple[bytes, list[UnknownField]]:
    """Everything keeps its line. Faults in the syntax are left for the parser."""
    matches = [match for match in _TOKENS.finditer(data) if not match[0].startswith(b"#")]
    tokens = [match[0] for match in matches]
    text, found = bytearray(data), []
    path: list[str] = []
    messages, layers, at = [pb.NetParameter.DESCRIPTOR], 0, 0
    while at < len(tokens):
        if tokens[at] in _CLOSING and path:
            del messages[-1], path[-1]
            at += 1
            continue
        name, value = tokens[at].decode(errors="replace"), at + 1 + (tokens[at + 1 : at + 2] == [b":"])
        field = messages[-1].fields_by_name.get(name)
        if field is not None and field.message_type and tokens[value : value + 1] in ([b"{"], [b"<"]):
            layers += not path and name in ("layer", "layers")
            messages.append(field.message_type)
            path.append(name)
            at = value + 1
            continue
        end = _end_of_value(tokens, value)
        if end is None or not name.isidentifier() or (value == at + 1 and tokens[value] not in _OPENING):
            break
        if field is None:
            span = slice(matches[at].start(), matches[end - 1].end())
            text[span] = re.sub(rb".", b" ", data[span])
            in_layer, line = path[:1] in (["layer"], ["layers"]), 1 + data.count(b"\n", 0, span.start)
            found.append(UnknownField((*path[in_layer:], name), layers - 1 if in_layer else None, line))
        at = end
    return bytes(text), found


def _end_of_value(tokens: Sequence[bytes], start: int) -> int | None:
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] in _OPENING) - (tokens[at] in _CLOSING)
        goes_on = at + 1 < len(tokens) and tokens[at][0] in _QUOTES and tokens[at + 1][0] in _QUOTES
        if depth <= 0 and not goes_on:
            return at + 1 if depth == 0 else None
    return None
