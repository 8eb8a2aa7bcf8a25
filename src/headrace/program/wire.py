"""Programs to and from the bytes of Fluid's ProgramDesc."""

from typing import Any

from headrace.errors import Origin
from headrace.program.desc import NUMPY_TYPES, Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc, VarDesc, VarType
from headrace.program.nesting import require_bounded_nesting
from headrace.program.schema import new_message

FORMAT_VERSION = 1_008_005
"""Fluid 1.8.5, as a program file records the version that wrote it."""

NOT_A_PROGRAM = "this is not a Fluid program, or it is cut off or damaged"

MAX_LOD_LEVELS = 64

Desc = ProgramDesc | BlockDesc | OpDesc | VarDesc

_SCALAR_FIELDS = {
    AttrType.INT: "i",
    AttrType.FLOAT: "f",
    AttrType.STRING: "s",
    AttrType.BOOLEAN: "b",
    AttrType.BLOCK: "block_idx",
    AttrType.LONG: "l",
}
_LIST_FIELDS = {
    AttrType.INTS: "ints",
    AttrType.FLOATS: "floats",
    AttrType.STRINGS: "strings",
    AttrType.BOOLEANS: "bools",
    AttrType.BLOCKS: "blocks_idx",
    AttrType.LONGS: "longs",
}
_LOD_FIELDS = {VarType.LOD_TENSOR: "lod_tensor", VarType.LOD_TENSOR_ARRAY: "tensor_array"}
_BOOKKEEPING = {"col": AttrType.INT, "op_role": AttrType.INT}
"""Attributes that are read before any operator's definition has checked them."""


def serialize(desc: Desc) -> bytes:
    return bytes(_message(desc).SerializeToString())


def as_text(desc: Desc) -> str:
    """Protobuf's text form, which is how Fluid prints programs."""
    return str(_message(desc))


def _message(desc: Desc) -> Any:
    match desc:
        case ProgramDesc():
            return new_message("Program", blocks=map(_message, desc.blocks), version={"version": FORMAT_VERSION})
        case BlockDesc():
            return new_message(
                "Block",
                idx=desc.idx,
                parent_idx=desc.parent_idx,
                vars=map(_message, desc.vars.values()),
                ops=map(_message, desc.ops),
                forward_block_idx=None if desc.forward_block_idx < 0 else desc.forward_block_idx,
            )
        case OpDesc():
            inputs, outputs = (
                [{"parameter": slot, "arguments": names} for slot, names in sorted(side.items())]
                for side in (desc.inputs, desc.outputs)
            )
            attrs = [_attribute_fields(name, attribute) for name, attribute in desc.attrs.items()]
            return new_message("Op", type=desc.type, inputs=inputs, outputs=outputs, attrs=attrs)
        case VarDesc():
            flags = {"persistable": desc.persistable, "need_check_feed": desc.need_check_feed or None}
            return new_message("Var", name=desc.name, type=_type_fields(desc), **flags)


def _type_fields(var: VarDesc) -> dict[str, Any]:
    tensor = {"data_type": var.dtype, "dims": var.shape}
    if var.type in _LOD_FIELDS:
        return {"type": var.type, _LOD_FIELDS[var.type]: {"tensor": tensor, "lod_level": var.lod_level}}
    return {"type": var.type, "selected_rows": tensor if var.type == VarType.SELECTED_ROWS else None}


# Text attributes travel as bytes, since some hold data that is not UTF-8.
def _encoded(value: Any) -> Any:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _decoded(value: Any) -> Any:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _attribute_fields(name: str, attribute: Attribute) -> dict[str, Any]:
    if attribute.type in _LIST_FIELDS:
        return {"name": name, "type": attribute.type, _LIST_FIELDS[attribute.type]: map(_encoded, attribute.value)}
    return {"name": name, "type": attribute.type, _SCALAR_FIELDS[attribute.type]: _encoded(attribute.value)}


def parse_message(name: str, data: bytes) -> Any:
    """The message of that type in `data`, or None if `data` is not one."""
    from google.protobuf.message import DecodeError

    message = new_message(name)
    try:
        message.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None
    return message if message.IsInitialized() else None


def parse_program(data: bytes, source: str) -> ProgramDesc:
    """Raises ProgramError, naming `source`, unless `data` is a whole and consistent program."""
    message = parse_message("Program", data)
    if message is None or not message.blocks:
        raise Origin(source).error(NOT_A_PROGRAM)
    program = ProgramDesc([_parse_block(block, index, source) for index, block in enumerate(message.blocks)])
    require_bounded_nesting(program, Origin(source))
    return program


def _parse_block(block: Any, index: int, source: str) -> BlockDesc:
    origin = Origin(source)
    if block.idx != index or not -1 <= block.parent_idx < index:
        raise origin.error(f"the program is damaged: block {index} claims to be {block.idx}, in {block.parent_idx}")
    variables = (_parse_var(var, origin) for var in block.vars)
    place = f"{source}, block {index}" if index else source
    return BlockDesc(
        index,
        block.parent_idx,
        block.forward_block_idx if block.HasField("forward_block_idx") else -1,
        {var.name: var for var in variables},
        [_parse_op(op, Origin(f"{place}, operator {number}")) for number, op in enumerate(block.ops)],
    )


def _text(name: str | bytes, origin: Origin) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(name, bytes):
        raise origin.error(f"the program is damaged: the name {name!r} is not text")
    return name


def _parse_var(message: Any, origin: Origin) -> VarDesc:
    var = VarDesc(_text(message.name, origin), VarType(message.type.type), origin=origin)
    var.persistable, var.need_check_feed = message.persistable, message.need_check_feed
    tensor = message.type.selected_rows
    if var.type in _LOD_FIELDS:
        holder = getattr(message.type, _LOD_FIELDS[var.type])
        tensor, var.lod_level = holder.tensor, holder.lod_level
    if tensor.HasField("data_type"):
        var.dtype, var.shape = VarType(tensor.data_type), tuple(tensor.dims)
    if var.dtype not in NUMPY_TYPES:
        raise origin.error(f"the program is damaged: {var.name} has the element type {var.dtype.name}")
    if var.lod_level > MAX_LOD_LEVELS:
        raise origin.error(f"the program is damaged: {var.name} has {var.lod_level} levels of sequences")
    return var


def _parse_op(message: Any, origin: Origin) -> OpDesc:
    inputs, outputs = (
        {_text(slot.parameter, origin): [_text(name, origin) for name in slot.arguments] for slot in side}
        for side in (message.inputs, message.outputs)
    )
    attrs = {_text(attr.name, origin): _parse_attribute(attr) for attr in message.attrs}
    for name, kind in _BOOKKEEPING.items():
        if name in attrs and attrs[name].type != kind:
            raise origin.error(f"the program is damaged: the attribute {name} is {attrs[name].value!r}")
    return OpDesc(_text(message.type, origin), inputs, outputs, attrs, origin)


def _parse_attribute(message: Any) -> Attribute:
    kind = AttrType(message.type)
    if kind in _LIST_FIELDS:
        return Attribute(kind, tuple(map(_decoded, getattr(message, _LIST_FIELDS[kind]))))
    return Attribute(kind, _decoded(getattr(message, _SCALAR_FIELDS[kind])))
