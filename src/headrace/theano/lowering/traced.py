"""How the functions of `theano.tensor` make their nodes."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from numpy.typing import DTypeLike

from headrace.graph import Value
from headrace.theano.gof.graph import Apply, Variable
from headrace.theano.gof.op import Native
from headrace.theano.tensor.type import TensorType
from headrace.theano.tensor.var import TensorVariable


class Traced(Native):
    """A module's function of values, whose keyword arguments are plain data."""

    def __init__(self, function: Callable[..., Any], params: dict[str, Any]) -> None:
        self.function, self.params = function, params

    @cached_property
    def key(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}{self.params!r}"

    def trace(self, node: Apply, *inputs: Value) -> Sequence[Value]:
        results = self.function(*inputs, **self.params)
        return [results] if isinstance(results, Value) else results

    def __repr__(self) -> str:
        return self.params.get("name") or self.function.__name__.strip("_")


def apply(
    function: Callable[..., Value],
    inputs: Sequence[Variable],
    dtype: DTypeLike,
    pattern: Iterable[bool],
    /,
    **params: Any,
) -> TensorVariable:
    """`function(*values, **params)` as a variable. Its result is cast to `dtype`; `pattern` says which sizes are 1."""
    return apply_many(function, inputs, [TensorType(dtype, pattern)], **params)[0]


def apply_many(
    function: Callable[..., Any], inputs: Sequence[Variable], types: Sequence[TensorType], /, **params: Any
) -> list[TensorVariable]:
    Apply(Traced(function, params), inputs, outputs := [kind() for kind in types])
    return outputs


def made_by(variable: Variable, *functions: Callable[..., Any]) -> Apply | None:
    node = variable.owner
    return node if node and isinstance(node.op, Traced) and node.op.function in functions else None
