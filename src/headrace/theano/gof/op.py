"""Operations. Ours are traced to primitives; a user's runs its `perform`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from headrace.graph import Value
from headrace.theano.gof.graph import Apply, Variable
from headrace.theano.problems import problem


class Op:
    """A subclass has `make_node` or `itypes` and `otypes`; `perform`; and perhaps `grad` or `L_op`."""

    default_output: int | None = None
    __props__: ClassVar[tuple[str, ...]]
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
