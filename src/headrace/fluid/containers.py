"""Tensor arrays and sparse rows, as objects that a script can make for itself."""

import math
from collections.abc import Sequence

from headrace.fluid.lod_tensor import LoDTensor


class LoDTensorArray(list[LoDTensor]):
    """A list of tensors.

    Unlike Fluid, a program cannot be fed one: its arrays exist only inside a compiled step.
    """

    def __init__(self) -> None:
        super().__init__()

    def append(self, tensor: LoDTensor) -> None:
        if not isinstance(tensor, LoDTensor):
            raise TypeError(f"a LoDTensorArray holds LoDTensors, got {type(tensor).__name__}")
        super().append(tensor)


class SelectedRows:
    """Some rows of a tensor that has `height` of them, and their numbers.

    Unlike Fluid, a scope cannot hold one: sparse gradients exist only inside a compiled step.
    """

    def __init__(self, rows: Sequence[int] = (), height: int = 0, /) -> None:
        self._tensor = LoDTensor()
        self.set_rows(rows)
        self.set_height(height)

    def get_tensor(self) -> LoDTensor:
        return self._tensor

    def numel(self) -> int:
        return math.prod(self._tensor.shape() or [0])

    def rows(self) -> list[int]:
        return list(self._rows)

    def set_rows(self, rows: Sequence[int], /) -> None:
        self._rows = list(map(int, rows))

    def height(self) -> int:
        return self._height

    def set_height(self, height: int, /) -> None:
        self._height = int(height)

    def sync_index(self) -> None:
        """Does nothing: no index is kept beside the rows."""
