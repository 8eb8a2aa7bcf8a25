"""The tensors that scripts read from a scope, set, feed and fetch."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from headrace.errors import user_line
from headrace.fluid.places import CPUPlace, Place
from headrace.notices import warn
from headrace.program.desc import ELEMENT_TYPES, VarType
from headrace.runtime.scope import Array, Storage, Tensor
from headrace.tables.table import Table
from headrace.tables.tasks import as_matrix, columns_of

Levels = Sequence[Sequence[int]]


def native_array(values: ArrayLike, subject: str, dtype: DTypeLike | None = None) -> Array:
    """`values` as a row-major, aligned array of rank 1 or more, in this machine's byte order."""
    try:
        array = np.asarray(values, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise user_line().error(f"{subject} is not an array of numbers: {error}") from None
    native = array.dtype.newbyteorder("=") if array.dtype.kind in "biuf" else array.dtype
    if native not in ELEMENT_TYPES:
        known = ", ".join(map(str, ELEMENT_TYPES))
        raise user_line().error(f"{subject} has the dtype {array.dtype}", f"a tensor holds one of {known}")
    array = np.ascontiguousarray(array, native)
    return array if array.flags.aligned else array.copy()


class LoDTensor(Tensor):
    """An array, and where its sequences start. `np.array(tensor)` gives a copy of the array."""

    def __init__(self, recursive_sequence_lengths: Levels = ()) -> None:
        super().__init__()
        if len(recursive_sequence_lengths):
            self.set_recursive_sequence_lengths(recursive_sequence_lengths)

    @classmethod
    def _holding(cls, array: Array, offsets: Iterable[ArrayLike] = ()) -> "LoDTensor":
        tensor = cls()
        tensor.storage, tensor.offsets = Storage(array), [np.asarray(level, np.int64) for level in offsets]
        return tensor

    def _values(self) -> Array:
        if self.storage is None and self.table is not None:
            return as_matrix(self.table, self.column)
        if self.storage is None:
            raise user_line().error("the tensor has no value", "run the startup program, or call its set(), first")
        return self.storage.array

    def set(self, array: ArrayLike, place: Place, zero_copy: bool = False) -> None:
        """Hold a copy of `array`."""
        if zero_copy:
            raise user_line().error("zero_copy=True is not supported: a tensor owns its memory")
        self._take(native_array(array, "the value given to set()"))

    def _take(self, array: Array) -> None:
        """A growing table takes it as the rows of the ids 0, 1 and so on."""
        if self.table is None:
            return self.assign(array)
        if not isinstance(self.table, Table):
            return warn(f"{self.column} is not set, since servers hold it: load there, as with fleet.init_server")
        if array.shape[1:] != (width := self.table.columns[self.column].width,):
            raise user_line().error(f"{self.column} has rows of {width} elements, but got {list(array.shape)}")
        return self.table.fill(self.column, array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a LoDTensor cannot be read without a copy")
        return np.array(self._values(), dtype)

    def __getitem__(self, index: Any) -> "LoDTensor":
        return self._holding(np.array(self._values()[index], order="C", ndmin=1))

    def shape(self) -> list[int]:
        if self.storage is None and self.table is not None:
            return next([each.height, each.width] for each in columns_of(self.table) if each.name == self.column)
        return [] if self.storage is None else list(self.storage.signature[1])

    _get_dims = shape

    def _dtype(self) -> VarType:
        return ELEMENT_TYPES[self._values().dtype]

    def _place(self) -> Place:
        return CPUPlace()

    def _is_initialized(self) -> bool:
        return self.storage is not None or self.table is not None

    def _clear(self) -> None:
        self.hold_table(None, "")

    def lod(self) -> list[list[int]]:
        """The offsets of the sequences at each level."""
        return [level.tolist() for level in self.offsets]

    def set_lod(self, lod: Levels) -> None:
        offsets = [list(map(int, level)) for level in lod]
        if not _are_nested_offsets(offsets):
            hint = "each level starts at 0, never falls, and ends at the number of sequences in the next"
            raise user_line().error(f"{offsets} are not the offsets of sequences", hint)
        self.offsets = [np.array(level, np.int64) for level in offsets]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [np.diff(level).tolist() for level in self.offsets]

    def set_recursive_sequence_lengths(self, recursive_sequence_lengths: Levels) -> None:
        self.set_lod([[0, *accumulate(level)] for level in recursive_sequence_lengths])

    def has_valid_recursive_sequence_lengths(self) -> bool:
        """Whether the sequences cover the rows exactly."""
        return not self.offsets or self.offsets[-1][-1:].tolist() == self.shape()[:1]

    def __str__(self) -> str:
        values = "no value" if self.storage is None else f"{self._values().dtype}{self.shape()}\n{self._values()}"
        return f"LoDTensor with lod {self.lod()}: {values}"


def _are_nested_offsets(offsets: list[list[int]]) -> bool:
    rising = all(level[:1] == [0] and level == sorted(level) for level in offsets)
    return rising and all(outer[-1] == len(inner) - 1 for outer, inner in pairwise(offsets))


def as_numpy(tensor: LoDTensor | list[Any]) -> Any:
    """A copy of a tensor as an array, or of each in a list. Sequences are refused, since an array would lose them."""
    if isinstance(tensor, list):
        return [as_numpy(each) for each in tensor]
    if tensor.offsets:
        raise user_line().error("the tensor holds sequences, which an array cannot", "pass return_numpy=False")
    return np.array(tensor)


def create_lod_tensor(data: ArrayLike, recursive_seq_lens: Levels, place: Place) -> LoDTensor:
    """A tensor of the rows in `data`, cut into sequences of those lengths. A list holds one list per sequence."""
    if isinstance(data, list):
        lengths = [len(sequence) for sequence in data]
        if [lengths] != [list(level) for level in recursive_seq_lens]:
            raise user_line().error(f"the sequences have the lengths {[lengths]}, not {recursive_seq_lens}")
        data = native_array(list(chain.from_iterable(data)), "data")[..., np.newaxis]
    tensor = LoDTensor(recursive_seq_lens)
    tensor.set(data, place)
    if not tensor.has_valid_recursive_sequence_lengths():
        raise user_line().error(f"the lengths {recursive_seq_lens} do not add up to the {tensor.shape()[0]} rows")
    return tensor


def create_random_int_lodtensor(
    recursive_seq_lens: Levels, base_shape: Sequence[int], place: Place, low: int, high: int
) -> LoDTensor:
    """Sequences of rows of `base_shape`, from NumPy's global generator. Both `low` and `high` may be drawn."""
    shape = (sum(recursive_seq_lens[-1]), *base_shape)
    return create_lod_tensor(np.random.randint(low, high + 1, shape, np.int64), recursive_seq_lens, place)
