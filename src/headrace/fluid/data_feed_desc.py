"""The description of slot files, as the text of a protobuf message."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from headrace.errors import Origin, user_line
from headrace.program import textproto
from headrace.program.schema import new_message

__all__ = ["DataFeedDesc"]


def as_text(message: Any) -> str:
    from google.protobuf import text_format

    return text_format.MessageToString(message)


class DataFeedDesc:
    """Reads a description from `proto_file`, and edits it in memory. As in Fluid 1.8, no executor takes one."""

    def __init__(self, proto_file: str) -> None:
        from google.protobuf import text_format

        self.proto_desc = new_message("DataFeed", pipe_command="cat")
        try:
            text_format.Merge(textproto.decoded(Path(proto_file).read_bytes(), str(proto_file)), self.proto_desc)
        except text_format.ParseError as error:
            origin = Origin(str(proto_file), error.GetLine())
            raise origin.error(f"this is not a description of slots: {textproto.cause_of(error)}") from None

    def set_batch_size(self, batch_size: int) -> None:
        self.proto_desc.batch_size = batch_size

    def set_dense_slots(self, dense_slots_name: Iterable[str]) -> None:
        for slot in self._slots_named(dense_slots_name):
            slot.is_dense = True

    def set_use_slots(self, use_slots_name: Iterable[str]) -> None:
        for slot in self._slots_named(use_slots_name):
            slot.is_used = True

    def desc(self) -> str:
        return as_text(self.proto_desc)

    def _slots_named(self, names: Iterable[str]) -> list[Any]:
        if self.proto_desc.name != "MultiSlotDataFeed":
            raise user_line().error(f"only a MultiSlotDataFeed has slots, and this is named {self.proto_desc.name!r}")
        slots = {slot.name: slot for slot in self.proto_desc.multi_slot_desc.slots}
        try:
            return [slots[name] for name in names]
        except KeyError as error:
            raise user_line().error(f"{error} is not one of the slots {list(slots)}") from None
