"""A user's Op, which runs in Python."""

import secrets
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.theano.gof.graph import Apply, Variable
from headrace.theano.gof.op import Native
from headrace.theano.lowering.subgraphs import Subgraph, is_inline
from headrace.theano.settings import unwatched
from headrace.theano.tensor.type import TensorType

_numbers = count(secrets.randbits(48))
"""What a user's Python does cannot be hashed, so no other process may find these plans."""

_by_number: "WeakValueDictionary[int, Performed]" = WeakValueDictionary()


class Performed(Native):
    def __init__(self, node: Apply) -> None:
        if not (hasattr(node.op, "perform") or node.op.passes_inputs_on):
            has_c = "has only c_code, which needs Python's C API" if hasattr(node.op, "c_code") else "has no perform"
            raise node.origin.error(f"{node.op} {has_c}", "give it a perform method, or use headrace.custom.from_c")
        for each in (*node.inputs, *node.outputs):
            if not isinstance(each.type, TensorType):
                raise node.origin.error(f"{node.op} uses the type {each.type}, and only tensors are supported")
        self._node, self._number = node, next(_numbers)
        self._backward: dict[int, tuple[Subgraph, list[bool]]] = {}
        """Kept, since plans name the users' Ops in them."""
        _by_number[self._number] = self

    @classmethod
    def of(cls, node: Apply) -> "Performed":
        """A node's copies share one, so that it stays alive for as long as any function can call it."""
        if not isinstance(known := vars(node).get("_performed"), Performed):
            known = vars(node)["_performed"] = cls(node)
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # its number means nothing in another process

    @property
    def key(self) -> str:
        return f"perform {self._number}"

    def trace(self, node: Apply, *inputs: Value) -> Sequence[Value]:
        kinds = [each.type for each in node.outputs]
        types: list[Any] = [
            ([1 if is_one else None for is_one in kind.broadcastable], kind.inner_dtype) for kind in kinds
        ]
        if node.op.keeps_shapes:
            types = [(list(x.shape), x.dtype) for x in inputs]
        if node.op.passes_inputs_on:
            results = list(inputs[-len(kinds) :])
        else:
            results = g.host_call(_perform, inputs, types, number=self._number)
        rules = (partial(self._gradients, at) for at in range(len(results)))
        return [g.with_gradient(each, [*inputs, *results], rule) for each, rule in zip(results, rules)]

    def _gradients(self, position: int, cotangent: Value, *values: Value) -> list[Value | None]:
        """Inside a loop, where primitives are differentiated and not nodes."""
        if position not in self._backward:
            self._backward[position] = self._backward_graph(position)
        graph, flows = self._backward[position]
        found = iter(graph.trace([*values, cotangent]))
        shaped = [g.reshape(next(found), x.shape) if does_flow else None for does_flow, x in zip(flows, values)]
        return shaped + [None] * len(self._node.outputs)

    @unwatched()
    def _backward_graph(self, position: int) -> tuple[Subgraph, list[bool]]:
        """From the inputs, the outputs and one output's gradient; and which of the inputs it gives gradients for."""
        from headrace.theano.gof.graph import inputs as roots
        from headrace.theano.gradient import input_gradients  # which is built on this

        node = self._node.clone_with_new_inputs([each.type() for each in self._node.inputs])
        arriving = node.outputs[position].type()
        gradients: list[Variable | None] = input_gradients(node, {position: arriving}, lambda each: each.type.is_float)
        flowing, given = [each for each in gradients if each is not None], [*node.inputs, *node.outputs, arriving]
        for each in roots(flowing, given):
            if each not in given and not is_inline(each):
                raise node.origin.error(
                    f"inside scan, the gradient of {node.op} can use only its inputs, but uses {each}"
                )
        return Subgraph(given, flowing), [each is not None for each in gradients]

    def __call__(self, *arrays: Array) -> list[Array]:  # type: ignore[override]
        node, cells = self._node, list[list[Any]]([None] for _ in self._node.outputs)
        node.op.perform(node, [x.view(each.type.dtype) for x, each in zip(arrays, node.inputs)], cells)  # type: ignore[attr-defined]
        results = [np.asarray(cell[0]) for cell in cells]
        for at, (result, output) in enumerate(zip(results, node.outputs)):
            if not output.type.fits(result) or not np.can_cast(result.dtype, output.type.dtype, "same_kind"):
                found = "nothing" if cells[at][0] is None else f"{result.dtype}{list(result.shape)}"
                raise node.origin.error(f"{node.op}: perform gave {found} as output {at}, which is a {output.type}")
        return results


@g.host_function
def _perform(*arrays: Array, number: int) -> list[Array]:
    return _by_number[number](*arrays)
