"""Variables that are made of several tensors, as a sparse matrix is. Only those tensors are ever in a graph."""

from collections.abc import Sequence
from typing import Any

from headrace.graph.core import Array
from headrace.theano.gof.graph import Type, Variable


class BundleType(Type):
    def split(self, value: Any, allow_downcast: bool | None, what: str) -> Sequence[Array]:
        """The value of each part."""
        raise NotImplementedError

    def join(self, arrays: Sequence[Array]) -> Any:
        raise NotImplementedError


class Bundle(Variable):
    type: BundleType

    def __init__(self, type: BundleType, parts: Sequence[Any], name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.parts = tuple(parts)


def parts_of(variable: Any) -> Sequence[Any]:
    return variable.parts if isinstance(variable, Bundle) else [variable]
