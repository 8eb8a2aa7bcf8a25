"""The protobuf messages of Caffe and its common forks."""

from importlib.resources import files
from types import SimpleNamespace
from typing import Any

from headrace.program.messages import message_classes

Message = Any

pb = SimpleNamespace(**message_classes("caffe", files(__package__).joinpath("fields.txt").read_text("utf-8")))

TRAIN, TEST = 0, 1


def enum_name(message: Message, field: str) -> str:
    """The word that a prototxt has for the value of a field."""
    return str(message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name)
