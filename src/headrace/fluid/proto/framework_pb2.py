"""Fluid's names for the messages of `headrace.program.schema`."""

from types import SimpleNamespace
from typing import Any

from headrace.fluid.missing import missing_names
from headrace.program import desc
from headrace.program.schema import message_class

_MESSAGES = {"ProgramDesc": "Program", "BlockDesc": "Block", "OpDesc": "Op", "VarDesc": "Var"}


def __getattr__(name: str) -> Any:
    """Looked up on demand, so that `import paddle.fluid` does not wait for protobuf."""
    if name in _MESSAGES:
        return message_class(_MESSAGES[name])
    if name == "VarType":
        nested = {"TensorDesc": message_class("Tensor"), "LoDTensorDesc": message_class("LoDTensor")}
        return SimpleNamespace(**desc.VarType.__members__, **nested)
    if name in desc.AttrType.__members__:
        return desc.AttrType[name]
    return missing_names("paddle.fluid.proto.framework_pb2")(name)
