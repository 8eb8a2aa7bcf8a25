"""Tracing one node, and its gradient."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.autodiff import sparse_vjp
from headrace.graph.facts import current_facts
from headrace.graph.rewrite import replace_values
from headrace.runtime.cache import digest
from headrace.theano.gof.graph import Apply, Constant
from headrace.theano.gof.op import Native
from headrace.theano.tensor.type import TensorType


def key_of(*parts: object) -> str:
    return digest(ascii(parts))[:32]


def _native(node: Apply) -> Native:
    from headrace.theano.lowering.performed import Performed  # whose gradients are graphs of nodes

    return node.op if isinstance(node.op, Native) else Performed.of(node)


def node_key(node: Apply) -> str:
    return key_of(_native(node).key, [each.type for each in node.inputs], [each.type for each in node.outputs])


def constant_key(constant: Constant) -> str:
    return key_of(constant.type, constant.data.shape, hashlib.sha256(constant.data.tobytes()).digest())


def constant_value(constant: Constant) -> Value:
    return g.constant(constant.data.view(constant.type.inner_dtype), constant.type.inner_dtype)


def conformed(value: Value, kind: TensorType) -> Value:
    """With the type's dtype, and a literal 1 wherever it is broadcastable."""
    g.require(value.rank == kind.ndim, f"gives {value}, which is not a {kind}")
    for axis, (size, is_one) in enumerate(zip(value.shape, kind.broadcastable)):
        g.require(
            not is_one or g.sizes_equal(size, 1), f"axis {axis} of {value} is broadcastable, so its size must be 1"
        )
    shape = [1 if is_one else size for size, is_one in zip(value.shape, kind.broadcastable)]
    return g.cast(g.reshape(value, shape), kind.inner_dtype)


def trace_node(node: Apply, inputs: Sequence[Value]) -> list[Value]:
    return _with_handles(node, inputs)[1] if _native(node).runs_a_loop else _trace(node, inputs)


def _trace(node: Apply, inputs: Sequence[Value]) -> list[Value]:
    results = _native(node).trace(node, *inputs)
    return [conformed(value, output.type) for value, output in zip(results, node.outputs, strict=True)]


def _with_handles(node: Apply, inputs: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """Stand-ins for the inputs, and the outputs traced from those."""
    traces, key = current_facts().traces, (node_key(node), *inputs)
    if key in traces:
        return traces[key]
    handles = [g.alias(x) if g.is_differentiable(x) else x for x in inputs]
    found = handles, _trace(node, handles)
    if _native(node).runs_a_loop:
        traces[key] = found
    return found


class Pullback(Native):
    """The gradients of all of a node's floating inputs, from its inputs and the gradients of some outputs.

    It traces the node again, which the compiler merges with the first time. It is a node like any other,
    so it has a gradient too, and `givens` can replace what it reads.
    """

    def __init__(self, forward: Apply, flowing: Sequence[int]) -> None:
        self.forward, self.flowing = forward, tuple(flowing)
        self.positions = [at for at, each in enumerate(forward.inputs) if each.type.is_float]

    @cached_property
    def key(self) -> str:
        return key_of("gradient", node_key(self.forward), self.flowing)

    def trace(self, node: Apply, *given: Value) -> Sequence[Value]:
        inputs, cotangents = given[: -len(self.flowing)], given[-len(self.flowing) :]
        handles, again = _with_handles(self.forward, inputs)
        flowing = [(again[at], g.reshape(each, again[at].shape)) for at, each in zip(self.flowing, cotangents)]
        found = sparse_vjp(flowing, handles)
        gradients = [g.zeros_like(inputs[at]) if (each := found[at]) is None else each for at in self.positions]
        if not _native(self.forward).runs_a_loop:
            gradients = replace_values(gradients, dict(zip([*given, *handles], [*given, *inputs])))
        return [g.reshape(each, inputs[at].shape) for at, each in zip(self.positions, gradients)]

    def __repr__(self) -> str:
        return f"{self.forward.op}_grad"
