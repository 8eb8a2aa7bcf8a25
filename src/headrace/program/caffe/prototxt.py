"""Reading nets and solvers from text, with the line of each layer."""

import os
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import zip_longest

from google.protobuf import text_format

from headrace.errors import OperandError, Origin, ProgramError
from headrace.files import as_path, path_from_file, path_text
from headrace.program import textproto
from headrace.program.caffe.schema import Message, pb
from headrace.program.caffe.upgrades import input_layer, move_transforms, upgraded_layer

FilePath = str | os.PathLike[str]

MOST_TEXT_BYTES = 64 << 20
LAYER_FIELDS = "layer", "layers"
_LABELS = {(layer, name) for layer in LAYER_FIELDS for name in ("name", "type")}


@dataclass(frozen=True)
class LayerOrigin(Origin):
    name: str = field(default="", kw_only=True)
    type: str = field(default="", kw_only=True)

    def __str__(self) -> str:
        return f"{Origin(self.file, self.line)}: layer {self.name!r} ({self.type})"

    def error(self, message: str, hint: str = "") -> ProgramError:
        """Without the line's text, which is only `layer {`."""
        return Origin(str(self)).error(message, hint)


@dataclass(frozen=True)
class NetText:
    net: Message
    """In the form of Caffe 1.0."""
    origins: Sequence[LayerOrigin]
    """One for each layer."""
    file: str


def read_bytes(path: FilePath, kind: str, most: int) -> bytes:
    try:
        if as_path(path).stat().st_size <= most:
            with as_path(path).open("rb") as file:
                if len(data := file.read(-1 if as_path(path).is_file() else most + 1)) <= most:  # a pipe has no size
                    return data
        raise Origin(path_text(path)).error(f"is over {most >> 20} MiB, which is too large for a {kind}")
    except OSError as error:
        raise Origin(path_text(path)).error(f"cannot read the {kind}: {error.strerror}") from None


def looks_like_text(data: bytes) -> bool:
    return not re.search(rb"[\0-\x08\x0e-\x19]", data[:4096])


def read_net(path: FilePath, known_types: Container[str] | None = None) -> NetText:
    return parse_net(_read(path, "net"), path_text(path), known_types)


def parse_net(data: bytes, file: str, known_types: Container[str] | None = None) -> NetText:
    """A layer of an unknown type usually has unknown fields too. Such types are all reported, in place of the field."""
    text = _decoded(data, file, "net")
    entries = _layer_entries(text, file)
    try:
        net = _parsed(text, pb.NetParameter(), file, entries)
    except ProgramError:
        if known_types is not None:
            require_known([each for each in entries if each.type], known_types)
        raise
    return described(net, file, [each.line for each in entries])


def described(given: Message, file: str, lines: Sequence[int | None] = ()) -> NetText:
    """An upgraded copy of a net."""
    net = pb.NetParameter()
    net.CopyFrom(given)
    try:
        if net.layer and net.layers:
            raise OperandError("the net has both `layer` and the older `layers`", "write them all in one form")
        net.layer.extend(map(upgraded_layer, net.layers))
        if net.input:
            net.layer.insert(0, input_layer(net))
            lines = [None, *lines]
    except OperandError as error:
        raise Origin(file).error(str(error), error.hint) from None
    for name in ("layers", "input", "input_dim", "input_shape"):
        net.ClearField(name)
    for layer in net.layer:
        move_transforms(layer)
    pairs = zip_longest(net.layer, lines[: len(net.layer)])
    return NetText(net, [LayerOrigin(file, line, name=layer.name, type=layer.type) for layer, line in pairs], file)


def require_known(layers: Sequence[LayerOrigin], known_types: Container[str]) -> None:
    if unknown := [each for each in layers if each.type not in known_types]:
        lines = [f"{each}: headrace has no layer of this type" for each in unknown]
        raise ProgramError(
            "\n".join([*lines, "hint: caffe.layer_type_list() gives the types, and Python can add more"])
        )


def read_solver(path: FilePath) -> Message:
    file = path_text(path)
    given = _parsed(_decoded(_read(path, "solver"), file, "solver"), pb.SolverParameter(), file, ())
    weights = [name.strip() for names in given.weights for name in names.split(",")]
    for name in (given.net, given.train_net, *given.test_net, *weights, f"{given.snapshot_prefix}_iter"):
        require_allowed(name, file)
    return given


def require_allowed(name: str, file: str) -> None:
    """For a path that is written in `file`."""
    try:
        path_from_file(name)
    except OSError as error:
        raise Origin(file).error(f"cannot use {name}: {error.strerror}") from None


def _read(path: FilePath, kind: str) -> bytes:
    with suppress(OSError):
        if as_path(path).stat().st_size > MOST_TEXT_BYTES:  # weights are better called weights than too large
            with as_path(path).open("rb") as file:
                _require_text(file.read(4096), path_text(path), kind)
    return read_bytes(path, f"{kind} definition", MOST_TEXT_BYTES)


def _require_text(data: bytes, file: str, kind: str) -> None:
    if not looks_like_text(data):
        hint = "if it holds weights, the arguments may be swapped: the prototxt comes first"
        raise Origin(file).error(f"is not UTF-8 text, as the definition of a {kind} must be", hint)


def _decoded(data: bytes, file: str, kind: str) -> str:
    _require_text(data, file, kind)
    return textproto.decoded(data, file)


def _parsed(text: str, message: Message, file: str, entries: Sequence[LayerOrigin]) -> Message:
    try:
        return text_format.Parse(text, message)
    except text_format.ParseError as error:
        line, cause = error.GetLine(), textproto.cause_of(error)
        inside = [each for each in entries if line and each.line and each.line <= line][-1:]
        subject = "".join(f"layer {each.name!r}: " for each in inside)
        raise Origin(file, line).error(subject + cause, _advice(cause, text, file)) from None


def _advice(cause: str, text: str, file: str) -> str:
    if found := re.search(r'"caffe\.(\w+)" has no field named "(\w+)"', cause):
        kind, name = found.groups()
        for wanted, other in ("NetParameter", "SolverParameter"), ("SolverParameter", "NetParameter"):
            if kind == wanted and name in getattr(pb, other).DESCRIPTOR.fields_by_name:
                return f"this looks like the definition of a {other.removesuffix('Parameter').lower()}"
        close = get_close_matches(name, getattr(pb, kind).DESCRIPTOR.fields_by_name.keys(), 1)
        return f"did you mean {close[0]}?" if close else ""
    if "escape" in cause:
        return "write a path with / or with two backslashes for each one"
    messages = [each for each in textproto.fields_in(text, file) if each.value == "{" and len(each.path) == 1]
    return "a brace is never closed: is the file cut off?" if any(each.end == each.start for each in messages) else ""


def starts_layer(found: textproto.Field) -> bool:
    return len(found.path) == 1 and found.path[0] in LAYER_FIELDS and found.value in ("{", "<")


def _layer_entries(text: str, file: str) -> list[LayerOrigin]:
    entries: list[tuple[int, dict[str, str]]] = []
    for found in textproto.fields_in(text, file):
        if starts_layer(found):
            entries.append((found.line, {}))
        elif entries and found.path in _LABELS and found.value[0] in "\"'":  # the older layers' types are bare words
            entries[-1][1].setdefault(found.path[1], found.value[1:-1])
    return [LayerOrigin(file, line, **fields) for line, fields in entries]
