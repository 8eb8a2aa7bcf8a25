"""Operators that ONNX has a node for. Runtimes fuse those far better than the primitives that they come to.

An operator is first traced by its own definition, which checks its operands and gives its results. Its form then puts
a node in the place of one result. Any others stay as they were, and are dropped if nothing reads them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from headrace import graph as g
from headrace.errors import OperandError, Site
from headrace.graph import Value
from headrace.graph.core import DType, Primitive, Type, building
from headrace.onnx.writing.translator import Translator, writes
from headrace.ops.control.frames import Frame
from headrace.ops.registry import OPERATORS
from headrace.ops.values import Held, Ragged, tensor_of, with_tensor
from headrace.program.desc import OpDesc
from headrace.sizes import Shape

Form = Callable[..., Value | None]

_FORMS: dict[str, tuple[Form, str]] = {}


@dataclass(frozen=True)
class Native(Primitive):
    """A node of ONNX's, among the primitives."""

    type: str
    attributes: tuple[tuple[str, Any], ...]
    is_given: tuple[bool, ...]
    """For each of the node's inputs."""
    shape: Shape
    dtype: DType

    def infer(self, *inputs: Value) -> Type:
        return self.shape, self.dtype

    def gradient(self, cotangent: Value, out: Value, *inputs: Value) -> Sequence[Value]:
        raise OperandError("the gradient of a block cannot be written as ONNX")


def node(op_type: str, like: Value | Type, *inputs: Value | None, **attributes: Any) -> Value:
    """Its first result, which has the type of `like`."""
    frozen = tuple((name, tuple(each) if isinstance(each, list) else each) for name, each in attributes.items())
    shape, dtype = (like.shape, like.dtype) if isinstance(like, Value) else like
    native = Native(op_type, frozen, tuple(each is not None for each in inputs), shape, dtype)
    return native(*(each for each in inputs if each is not None))


@writes(Native)
def _native(to: Translator, op: Native, out: Value, *inputs: Value) -> str:
    names = (to[each] for each in inputs)
    return to.add(op.type, *(next(names) if is_given else "" for is_given in op.is_given), **dict(op.attributes))


def form(op_types: str, result: str = "Out") -> Callable[[Form], Form]:
    """Register a function of the result in that slot, and of the definition's arguments. It may decline."""

    def register(function: Form) -> Form:
        _FORMS.update(dict.fromkeys(op_types.split(), (function, result)))
        return function

    return register


def use_form(op: OpDesc, operands: Mapping[str, Held], frame: Frame) -> None:
    if op.type not in _FORMS:
        return
    (function, slot), operator = _FORMS[op.type], OPERATORS[op.type]
    names = op.outputs.get(slot, [])
    held = frame.values.get(names[0]) if names else None
    if not isinstance(held, Value | Ragged) or (out := tensor_of(held)) is None:
        return
    arguments: list[Any] = []
    for each in operator.inputs:
        given = [operands[name] for name in op.inputs.get(each.name, []) if name in operands]
        tensors = [tensor_of(x) if Value in operator.kinds[each.name] else x for x in given]
        arguments.append(tensors if each.is_list else next(iter(tensors), None))
    if g.FLOAT32 not in (out.dtype, getattr(arguments[0], "dtype", out.dtype)):  # runtimes have few other kernels
        return
    with building(Site(op.origin, op.type)):
        if (better := function(out, *arguments, **operator.keywords(op.attrs))) is not None:
            frame.values[names[0]] = with_tensor(held, better)
