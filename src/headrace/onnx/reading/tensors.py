"""What is known of a value while the model is read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.closed import parameter
from headrace.graph.core import Array, DType
from headrace.ops.lowering import as_declared
from headrace.sizes import Shape, Size

SHORT = 16
"""Integers up to this many may be a shape, so the compiler must see them."""

LIST_ATTRIBUTES = {g.BOOL: "bool_values", g.INT32: "int32_values", g.INT64: "int64_values"}
"""Those of `assign_value`."""


@dataclass(eq=False, repr=False)
class Tensor:
    """A variable of the program, or a constant, which becomes one when an operator first reads it."""

    traced: Value
    name: str = ""
    array: Array | None = None
    label: str = ""
    """What the file calls a constant."""
    maker: Maker | None = None

    @property
    def shape(self) -> Shape:
        return self.traced.shape

    @property
    def dtype(self) -> DType:
        return self.traced.dtype

    @property
    def rank(self) -> int:
        return self.traced.rank

    @property
    def known(self) -> list[Size] | None:
        """Its elements, if they are a few integers that follow from constants and shapes."""
        return g.known_integers(self.traced)

    def __repr__(self) -> str:
        return f"{self.dtype}{as_declared(self.shape)}"


Operand = Tensor | Sequence[Tensor] | None


@dataclass(frozen=True)
class Maker:
    type: str
    inputs: Sequence[Operand]
    attrs: Mapping[str, Any]


def is_inline(array: Array) -> bool:
    """Whether a constant is written into an operator, where the compiler sees it, and is no weight."""
    return array.size == 1 or (array.dtype in LIST_ATTRIBUTES and 0 < array.size <= SHORT)


def constant(values: ArrayLike, dtype: DTypeLike | None = None, label: str = "") -> Tensor:
    array = np.asarray(values) if dtype is None else np.asarray(values).astype(dtype, copy=False)
    traced = g.constant(array, array.dtype) if is_inline(array) else parameter(array.shape, array.dtype)
    return Tensor(traced, array=array, label=label)


def filling_with(array: Array) -> dict[str, Any]:
    """Attributes of `fill_constant`. The text keeps every digit, but Fluid can read only a finite number from it."""
    number = int(array.item()) if array.dtype == bool else array.item()
    return {"value": number, "str_value": repr(number) if np.isfinite(number) else ""}
