"""Taking out of a net's text the fields that the schema lacks, so that a reader can judge each by where it stood."""

from dataclasses import dataclass

from headrace.program import textproto
from headrace.program.caffe.prototxt import LAYER_FIELDS, starts_layer
from headrace.program.caffe.schema import pb


@dataclass(frozen=True)
class UnknownField:
    path: tuple[str, ...]
    """From its layer, or else from the net."""
    layer: int | None
    """Counted among those that the text spells out."""
    line: int


def without_unknown_fields(data: bytes, file: str) -> tuple[bytes, list[UnknownField]]:
    """Everything keeps its line. Faults in the syntax are left for the parser."""
    text, removed, found, layers = textproto.decoded(data, file), [], [], 0
    for field in textproto.fields_in(text, file):
        layers += starts_layer(field)
        message = textproto.message_holding(field, pb.NetParameter.DESCRIPTOR)
        if message is not None and field.path[-1] not in message.fields_by_name:
            in_layer = field.path[0] in LAYER_FIELDS
            removed.append(field)
            found.append(UnknownField(field.path[in_layer:], layers - 1 if in_layer else None, field.line))
    return textproto.without(removed, text).encode(), found
