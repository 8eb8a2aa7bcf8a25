"""Operators that run outside the compiled step, and so must say beforehand what they will give."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from headrace import graph as g
from headrace.arguments import as_list
from headrace.custom.operators import Attributes, CustomOperator
from headrace.errors import Origin, user_line
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.ops.user_defined import decoded, encoded
from headrace.runtime.host import borrowing_host_function
from headrace.sizes import Symbolic

DTYPES = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")


class Spec(NamedTuple):
    """The type of a tensor. A size that varies is a symbol, with which `+`, `-`, `*` and `//` work."""

    shape: Sequence[Any]
    dtype: Any


Like: TypeAlias = int | Sequence[int] | Callable[..., Any]
"""The position of the input that the output is like; one for each output; or a function of the inputs' `Spec`s."""

_OPERATORS: list["HostOperator"] = []
"""A plan names one by its position."""


class HostOperator(CustomOperator):
    def __init__(self, name: str, origin: Origin, like: Like | None) -> None:
        super().__init__(name, origin)
        positions = as_list(like)
        if not (like is None or callable(like) or (positions and all(isinstance(at, int) for at in positions))):
            raise TypeError(f"{user_line()}: like takes an input's position, a list of them or a function: {like!r}")
        self._like, self._number = like, len(_OPERATORS)
        _OPERATORS.append(self)

    def _usual_specs(self, inputs: Sequence[Value]) -> list[Spec]:
        return [Spec(inputs[0].shape, inputs[0].dtype)]

    def _check(self, inputs: Sequence[Value], outputs: Sequence[Spec], attributes: Attributes) -> None:
        """Refuse whatever can be known not to fit before it runs."""

    def _run(self, inputs: Sequence[Array], outputs: Sequence[Spec], attributes: Attributes, is_gradient: bool) -> Any:
        """An array for each of `outputs`. The inputs are the step's own memory."""
        raise NotImplementedError

    def _outputs(self, inputs: Sequence[Value], attributes: Attributes, of: Sequence[Value] = ()) -> list[Value]:
        specs = [Spec(x.shape, x.dtype) for x in of] or self._specs(inputs, attributes)
        self._check(inputs, specs, attributes)
        sizes = [g.full((1,), size, g.INT64) for spec in specs for size in spec.shape]
        return g.host_call(
            _call,
            [g.concat(sizes, 0) if sizes else g.full((1,), 0, g.INT64), *inputs],
            specs,
            number=self._number,
            types=tuple((len(spec.shape), spec.dtype.name) for spec in specs),
            attributes=encoded(attributes),
            is_gradient=bool(of),
        )

    def _specs(self, inputs: Sequence[Value], attributes: Attributes) -> list[Spec]:
        given = [Spec(x.shape, x.dtype) for x in inputs]
        if self._like is None:
            return self._usual_specs(inputs)
        if callable(self._like):
            with self._running_users_code(inputs):
                found = self._like(*given, **attributes)
            return [self._checked(each) for each in (found if isinstance(found, list) and found else [found])]
        positions = [self._like] if isinstance(self._like, int) else self._like
        if not all(-len(given) <= at < len(given) for at in positions):
            raise self._error(f"like is {self._like}, but it has {len(given)} inputs")
        return [given[at] for at in positions]

    def _checked(self, spec: Any) -> Spec:
        try:
            shape = tuple(size if isinstance(size, Symbolic) else size.__index__() for size in spec[0])
            [dtype] = map(np.dtype, spec[1:])
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self._error(f"like must give a (shape, dtype) or a list of them, got {spec!r}") from None
        if dtype.name not in DTYPES:
            raise self._error(f"like gives {dtype}, which is not among {', '.join(DTYPES)}")
        if not all(g.size_at_least(size, 0) for size in shape):
            raise self._error(f"like gives a negative size in {list(shape)}", "take sizes from the inputs' shapes")
        return Spec(shape, dtype)


@borrowing_host_function
def _call(
    sizes: Array, *inputs: Array, number: int, types: Sequence[tuple[int, str]], attributes: str, is_gradient: bool
) -> Any:
    remaining = iter(sizes.tolist())
    specs = [Spec(tuple(islice(remaining, rank)), np.dtype(dtype)) for rank, dtype in types]
    return _OPERATORS[number]._run(inputs, specs, decoded(attributes), is_gradient)
