"""The protobuf messages of Fluid's files."""

from functools import cache
from typing import Any

from headrace.program.desc import AttrType, VarType
from headrace.program.messages import message_classes

_ENUMS = {"AttrType": AttrType, "Type": VarType}
_MESSAGES = """
Program: 1 Block[] blocks, 4 Version version
Version: 1 int64 version
Block: 1 int32! idx, 2 int32! parent_idx, 3 Var[] vars, 4 Op[] ops, 5 int32 forward_block_idx
Var: 1 string! name, 2 VarType! type, 3 bool persistable, 4 bool need_check_feed
VarType: 1 Type! type, 2 Tensor selected_rows, 3 LoDTensor lod_tensor, 4 LoDTensor tensor_array
LoDTensor: 1 Tensor! tensor, 2 int32 lod_level
Tensor: 1 Type! data_type, 2 int64[] dims
Op: 1 Slot[] inputs, 2 Slot[] outputs, 3 string! type, 4 Attr[] attrs
Slot: 1 string! parameter, 2 string[] arguments
Attr: 1 string! name, 2 AttrType! type, 3 int32 i, 4 float f, 5 bytes s, 6 int32[] ints, 7 float[] floats,
    8 bytes[] strings, 10 bool b, 11 bool[] bools, 12 int32 block_idx, 13 int64 l, 14 int32[] blocks_idx,
    15 int64[] longs
DataFeed: 1 string name, 2 int32 batch_size, 3 FeedSlots multi_slot_desc, 4 string pipe_command, 5 int32 thread_num,
    6 string rank_offset, 7 int32 pv_batch_size
FeedSlots: 1 FeedSlot[] slots
FeedSlot: 1 string! name, 2 string! type, 3 bool is_dense, 4 bool is_used, 5 int32[] shape
"""


def new_message(name: str, /, **fields: Any) -> Any:
    """A message of one of the types above. The first call imports protobuf."""
    return message_class(name)(**fields)


def message_class(name: str) -> Any:
    return _classes()[name]


@cache
def _classes() -> dict[str, Any]:
    enums = [f"enum {name}: " + " ".join(f"{each.name}={each.value}" for each in kind) for name, kind in _ENUMS.items()]
    return message_classes("headrace", _MESSAGES + "\n".join(enums))
