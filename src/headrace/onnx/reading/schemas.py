"""What the onnx package knows of each operator: its inputs and attributes in each opset, and its definition."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TypeProto, defs, helper

from headrace.errors import OperandError
from headrace.graph import require
from headrace.onnx.reading.converters import Held
from headrace.onnx.reading.tensors import Tensor

Schema: TypeAlias = Any
"""`onnx.defs.OpSchema`, whose stub lacks much of it."""

OLDEST_OPSET = 7
NEWEST_OPSET = min(29, defs.onnx_opset_version())
"""A later one may change what an operator means."""


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def function_key(proto: NodeProto | FunctionProto) -> tuple[str, str, str]:
    return _domain(proto.domain), proto.op_type if isinstance(proto, NodeProto) else proto.name, proto.overload


def full_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if _domain(node.domain) else str(node.op_type)


def is_standard(node: NodeProto) -> bool:
    return not _domain(node.domain) and bool(defs.has(node.op_type))


@cache
def _schema(op_type: str, version: int) -> tuple[Schema, dict[str, Any]]:
    try:
        schema = defs.get_schema(op_type, version)
    except (defs.SchemaError, TypeError):
        raise OperandError(f"there is no such operator in opset {version}") from None
    return schema, schema.attributes


def checked(node: NodeProto, attributes: Mapping[str, AttributeProto], opsets: Mapping[str, int]) -> Schema:
    """The schema of a node that keeps to it."""
    require(not _domain(node.domain), f"the domain {node.domain} is not supported")
    require("" in opsets, "the model does not say which opset it uses")
    version = opsets[""]
    unknown = f"opset {version} is not among {OLDEST_OPSET} to {NEWEST_OPSET}"
    require(0 < version <= NEWEST_OPSET, unknown)
    schema, declared = _schema(node.op_type, version)
    require(
        version >= OLDEST_OPSET or schema.since_version == _schema(node.op_type, OLDEST_OPSET)[0].since_version, unknown
    )
    require(schema.min_input <= len(node.input) <= schema.max_input, f"cannot take {len(node.input)} inputs")
    for name, formal in zip(node.input, schema.inputs):
        require(bool(name) or formal.option != formal.option.Single, f"the input {formal.name} is missing")
    for name, attribute in attributes.items():
        require(name in declared, f"has no attribute {name} in opset {version}")
        require(attribute.type == int(declared[name].type), f"the attribute {name} must be {declared[name].type.name}")
    for name, each in declared.items():
        require(name in attributes or not each.required, f"the attribute {name} is missing")
    return schema


def is_function(schema: Schema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def definition(
    schema: Schema, node: NodeProto, inputs: Sequence[Held], attributes: Mapping[str, AttributeProto], version: int
) -> tuple[FunctionProto, dict[str, AttributeProto]]:
    """The function that the node stands for, and its arguments."""
    call = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    if schema.has_context_dependent_function:
        chosen = _nearest(schema.context_dependent_function_opset_versions, version)
        types = [_type(x).SerializeToString() for x in inputs]
        try:
            body = schema.get_context_dependent_function_with_opset_version(chosen, call.SerializeToString(), types)
        except Exception as error:  # whichever its C++ throws
            raise OperandError(f"ONNX does not define it for these inputs and attributes: {error}") from None
    else:
        body = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, version))
    require(bool(body), "ONNX does not define it for these inputs and attributes")
    defaults = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    return FunctionProto.FromString(body), defaults | dict(attributes)


def _nearest(versions: Sequence[int], wanted: int) -> int:
    return max((each for each in versions if each <= wanted), default=min(versions))


def _type(x: Held) -> TypeProto:
    if not isinstance(x, Tensor):
        return TypeProto()
    shape = [size if isinstance(size, int) else None for size in x.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), shape)
