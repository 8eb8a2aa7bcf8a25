"""Operations. Ours are traced to primitives; a user's runs its `perform`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from headrace.graph import Value
from headrace.theano.gof.graph import Apply, Constant, Variable
from headrace.theano.problems import problem
from headrace.theano.settings import config


class Op:
    """A subclass has `make_node` or `itypes` and `otypes`; `perform`; and perhaps `grad` or `L_op`."""

    default_output: int | None = None
    __props__: ClassVar[tuple[str, ...]]
    passes_inputs_on: Any = False
    """If so, its outputs are its last inputs, and it needs no `perform`."""
    keeps_shapes = False
    """If so, each output has the shape of the input at its position."""
    itypes: Sequence[Any]
    otypes: Sequence[Any]

    def make_node(self, *inputs: Any) -> Apply:
        if not hasattr(self, "itypes") or not hasattr(self, "otypes"):
            raise problem(NotImplementedError, f"{self} needs make_node, or itypes and otypes")
        if len(inputs) != len(self.itypes):
            raise problem(ValueError, f"{self} takes {len(self.itypes)} inputs, got {len(inputs)}")
        given = [
            kind.filter_variable(each, f"input {at} of {self}")
            for at, (kind, each) in enumerate(zip(self.itypes, inputs))
        ]
        return Apply(self, given, [kind() for kind in self.otypes])

    def __call__(self, *inputs: Any, return_list: bool = False, **options: Any) -> Any:
        node = self.make_node(*inputs, **options)
        if self.default_output is None and len(node.outputs) != 1:
            return node.outputs
        return [node.default_output()] if return_list else node.default_output()

    def L_op(self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]) -> Any:
        if not hasattr(self, "grad"):
            raise problem(NotImplementedError, f"{self} has no gradient", "give it a method grad(inputs, output_grads)")
        return self.grad(inputs, output_grads)

    def _identity(self) -> tuple[Any, ...]:
        props = getattr(self, "__props__", None)
        return type(self), id(self) if props is None else tuple(getattr(self, name) for name in props)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        props = ", ".join(f"{name}={getattr(self, name)!r}" for name in getattr(self, "__props__", ()))
        return type(self).__name__ + (f"{{{props}}}" if props else "")


class Native(Op):
    """One of ours. Its gradient follows from its trace."""

    runs_a_loop = False
    """If so, its gradient must use the very trace that gave its outputs, or the loop would run twice."""

    @property
    def key(self) -> str:
        """All that its trace depends on, besides the types of its node."""
        raise NotImplementedError

    def trace(self, node: Apply, *inputs: Value) -> Sequence[Value]:
        raise NotImplementedError

    def _identity(self) -> tuple[Any, ...]:
        return (self.key,)

    def __getstate__(self) -> dict[str, Any]:
        """The key of what holds a user's Op is good only for the original."""
        return {name: value for name, value in vars(self).items() if name != "key"}


def has_test_value(x: Variable) -> bool:
    return isinstance(x, Constant) or hasattr(x, "get_value") or hasattr(x.tag, "test_value")


def get_test_value(v: Any) -> Any:
    if not isinstance(v, Variable):
        return np.asarray(v)
    if not has_test_value(v):
        raise problem(AttributeError, f"{v} has no tag.test_value")
    if isinstance(v, Constant):
        return v.data
    if hasattr(v, "get_value"):
        return v.get_value()
    return v.type.filter(v.tag.test_value, what=f"the test value of {v}")


def get_debug_values(*args: Any) -> list[Any]:
    """A list of one item, to loop over; or of none, if there are no test values."""
    if config.compute_test_value == "off" or not all(has_test_value(x) for x in args if isinstance(x, Variable)):
        return []
    values = list(map(get_test_value, args))
    return values if len(values) == 1 else [tuple(values)]
