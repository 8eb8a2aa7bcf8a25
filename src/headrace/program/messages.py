"""Protobuf classes, built from a table of field numbers in a pool of their own.

A row of the table is `Message: 1 int32 size=3, 2 Other[] others`, or `enum Message.Kind: FIRST=0 SECOND=1`, and may go
on in indented lines. A field is optional unless its type ends in ! (required), [] (repeated) or * (packed).
"""

import re
from typing import Any


def message_classes(package: str, table: str) -> dict[str, Any]:
    """By their names. This imports protobuf."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto2")
    rows = re.findall(r"^(enum )?([\w.]+):(.*(?:\n .*)*)", table, re.MULTILINE)
    messages = {name: file.message_type.add(name=name) for is_enum, name, _ in rows if not is_enum}
    for is_enum, name, members in rows:
        if is_enum:
            owner, _, own_name = name.rpartition(".")
            enum = (messages[owner] if owner else file).enum_type.add(name=own_name)
            for member, number in re.findall(r"(\w+)=(\d+)", members):
                enum.value.add(name=member, number=int(number))
    enums = {name for is_enum, name, _ in rows if is_enum}
    for is_enum, name, members in rows:
        for member in () if is_enum else members.split(","):
            field = messages[name].field.add()
            kind = _describe(field, *member.split())
            kind = f"{name}.{kind}" if f"{name}.{kind}" in enums else kind
            if kind in enums or kind in messages:
                field.type = field.TYPE_ENUM if kind in enums else field.TYPE_MESSAGE
                field.type_name = f".{package}.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    classes = message_factory.GetMessageClassesForFiles([file.name], pool)
    return {name: classes[f"{package}.{name}"] for name in messages}


def _describe(field: Any, number: str, marked_type: str, name: str) -> str:
    """Fills in all but the type, and returns its name."""
    field.number, (field.name, has_default, default) = int(number), name.partition("=")
    if has_default:
        field.default_value = default
    labels = {"!": field.LABEL_REQUIRED, "]": field.LABEL_REPEATED, "*": field.LABEL_REPEATED}
    field.label = labels.get(marked_type[-1], field.LABEL_OPTIONAL)
    if marked_type.endswith("*"):
        field.options.packed = True
    return marked_type.rstrip("![]*")
