"""Scalar loops written in a small part of Python. The interpreter calls them, and the compiler translates them.

A routine is `function(item, *inputs, *outputs, **constants)`. It is called for each item, on any threads, and fills
in its own part of the outputs, which start as zeros. It may use:

- assignment to names and to elements (`x[i, j]`, with every axis given and no index negative), `+=` and its kin;
- `if`, `while`, `for ... in range(...)` with a constant step, `break` and `continue`;
- `assert condition, message`, for bad data: the message is what the user is told;
- arithmetic, comparisons, `and`, `or`, `not`, `a if test else b`, `len(x)`, `x.shape[axis]`, `min`, `max`, `abs`,
  `int`, `float`, and NumPy's `exp`, `log`, `sqrt` and `inf`;
- `prefetch(x, i, j)`, a hint that an element will soon be read;
- numbers from its module, and functions there that keep to these rules and return only at their end.

Numbers are int64, float64 or bool, whatever the arrays hold. Every index is checked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from headrace.errors import OperandError
from headrace.graph.core import FLOAT64, INT64, Array, DType, Multiple, Value
from headrace.graph.views import concrete
from headrace.sizes import Size, Symbol, symbols_of


def widened(dtype: DType) -> DType:
    """What a routine computes in."""
    return dtype if dtype.kind == "b" else FLOAT64 if dtype.kind == "f" else INT64


def prefetch(array: Array, *index: int) -> None:
    """The element need not exist."""


@dataclass(frozen=True)
class Routine(Multiple):
    function: Callable[..., None]
    items: Size
    work: Size
    constants: tuple[tuple[str, Any], ...]

    @property
    def symbols(self) -> frozenset[Symbol]:
        return super().symbols.union(*(symbols_of(*shape) for shape, _ in self.types))

    def evaluate(self, *inputs: Array) -> Any:
        arrays = [array.astype(widened(array.dtype), copy=False) for array in inputs]
        outputs = [np.zeros(concrete(shape), widened(dtype)) for shape, dtype in self.types]
        try:
            for item in range(*concrete((self.items,))):
                self.function(item, *arrays, *outputs, **dict(self.constants))
        except AssertionError as error:
            raise OperandError(str(error)) from None
        return [output.astype(dtype) for output, (_, dtype) in zip(outputs, self.types)]


def routine(
    function: Callable[..., None],
    inputs: Sequence[Value],
    outputs: Sequence[tuple[Sequence[Size], DTypeLike]],
    *,
    items: Size = 1,
    work: Size = 0,
    **constants: float | Size,
) -> list[Value]:
    """`work` is roughly how many operations all the items come to. No gradient flows: see `with_gradient`."""
    types = tuple((tuple(shape), np.dtype(dtype)) for shape, dtype in outputs)
    op = Routine(types, function, items, work, tuple(constants.items()))
    return op.results(op(*inputs))
