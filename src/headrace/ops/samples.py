"""Sample inputs, written beside each operator and run by the generic tests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Draw:
    """An array for the tests to draw, uniformly from [low, high)."""

    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float


def floats(*shape: int, low: float = -1, high: float = 1, dtype: str = "float32") -> Draw:
    return Draw(shape, dtype, low, high)


def ints(*shape: int, low: int = 0, high: int = 10, dtype: str = "int64") -> Draw:
    return Draw(shape, dtype, low, high)


def bools(*shape: int) -> Draw:
    return Draw(shape, "bool", 0, 2)


def exactly(values: ArrayLike | list[Any], dtype: str = "float32") -> NDArray[Any]:
    return np.array(values, dtype)


def int32s(*values: int) -> NDArray[Any]:
    """A shape, or some other attribute, as a tensor."""
    return exactly(values, "int32")


@dataclass(frozen=True)
class Cut:
    """A tensor cut into sequences."""

    tensor: Draw | NDArray[Any]
    lengths: tuple[list[int], ...]
    """For each level, outermost first."""


def ragged(lengths: list[int], items: Draw | NDArray[Any] | Cut) -> Cut:
    """Sequences of the rows of a tensor. Sequences of sequences give another level."""
    return Cut(items.tensor, (lengths, *items.lengths)) if isinstance(items, Cut) else Cut(items, (lengths,))


@dataclass(frozen=True)
class Selection:
    tensor: Draw | NDArray[Any]
    rows: list[int]
    height: int


def selected(rows: list[int], values: Draw | NDArray[Any], height: int) -> Selection:
    """Selected rows. An operator's result of this kind is compared as the dense tensor that it stands for."""
    return Selection(values, rows, height)


class Sample:
    """The arguments of one call. An input is what a function above gives, None, or a list of those.

    Results are compared with those recorded from Fluid. Gradients are also checked numerically, but only for
    inputs that are drawn, so an array may sit on a kink or hold NaN.
    """

    def __init__(self, *inputs: Any, **attrs: Any) -> None:
        self.inputs, self.attrs = inputs, attrs
        self.reference: Callable[..., Any] | None = None
        self.is_random = False

    def against(self, reference: Callable[..., Any]) -> "Sample":
        """Where Fluid is wrong or lacks the case: compare with a NumPy function of the inputs instead.

        It takes sequences as `(rows, levels)` and selected rows as `(values, rows, height)`, and returns arrays.
        """
        self.reference = reference
        return self

    def random(self) -> "Sample":
        """Compare only shapes and dtypes with Fluid, whose random numbers are not ours."""
        self.is_random = True
        return self
