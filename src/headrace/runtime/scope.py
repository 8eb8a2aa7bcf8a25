"""Where variables keep their values between steps."""

from __future__ import annotations

import ctypes
import itertools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.runtime.pages import HUGE_PAGE, own_pages

Array = NDArray[Any]

ALIGNMENT = 64
"""Bytes in a cache line, and in the widest vector."""


_versions = itertools.count()


def address_of(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only or empty, which takes the slower way
        assert array.flags.c_contiguous
        return array.ctypes.data


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    count = math.prod(shape) * dtype.itemsize
    if count >= HUGE_PAGE:
        return np.ndarray(shape, dtype, *own_pages(count))
    raw = np.empty(count + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return np.ndarray(shape, dtype, raw, start)


class Storage:
    """A row-major array that never moves, with what a step needs to know of it worked out once."""

    __slots__ = ("_address", "_array", "_fetch", "loan", "resident", "signature", "version")

    def __init__(self, array: Array) -> None:
        self._array, self._address = array, address_of(array)
        self._fetch: Callable[[Array], None] | None = None
        self.signature = (array.dtype, array.shape)
        self.version = next(_versions)
        self.resident: Any = None
        """Its copy on the GPU that used it last."""
        self.loan: weakref.ref[Loan] | None = None

    @property
    def array(self) -> Array:
        if self._fetch is not None:
            self._catch_up()
        return self._array

    @property
    def address(self) -> int:
        if self._fetch is not None:
            self._catch_up()
        return self._address

    def changed(self) -> None:
        """Whoever writes to the array says so afterwards. No two contents, of any storage, share a version."""
        if self._fetch is not None:
            self._catch_up()
        self.version = next(_versions)

    def changed_elsewhere(self, fetch: Callable[[Array], None]) -> None:
        """`fetch` brings the array up to date. That waits until somebody looks, unless a user has a view of it."""
        self._fetch, self.version = fetch, next(_versions)
        if self.loan is not None and self.loan() is not None:
            self._catch_up()

    def _catch_up(self) -> None:
        if (fetch := self._fetch) is not None:
            fetch(self._array)
            self._fetch = None

    @classmethod
    def copy_of(cls, values: Array) -> Storage:
        array = aligned_empty(values.shape, values.dtype.newbyteorder("="))
        array[...] = values
        return cls(array)


class Loan:
    """Every view that a user gets from `np.asarray` of this, and every view of those, keeps it alive."""

    def __init__(self, storage: Storage) -> None:
        self.array, self.__array_interface__ = storage.array, storage.array.__array_interface__
        storage.loan = weakref.ref(self)


class Tensor:
    """A variable's value: storage, once it has any, and the offsets of its sequences at each level."""

    table: Any = None
    """A growing table has this in place of storage, and is its `column`."""
    column = ""

    def __init__(self, storage: Storage | None = None) -> None:
        self.storage = storage
        self.offsets: list[Array] = []

    def assign(self, values: Array) -> None:
        """Hold a copy of `values`, in the present storage if it fits."""
        if self.storage is not None and self.storage.signature == (values.dtype, values.shape):
            self.storage.array[...] = values
            self.storage.changed()
        else:
            self.hold_table(None, "")
            self.storage = Storage.copy_of(values)

    def hold_table(self, table: Any, column: str) -> None:
        self.table, self.column, self.storage = table, column, None


class Scope:
    """Tensors by name. A name that a scope lacks is looked up in its parent."""

    tensor_type: type[Tensor] = Tensor
    """A front end's subclass names its own kind of tensor here."""
    is_frozen = False
    """A promise that only steps will change it, so that they need not look again. The first that does clears it."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.tensors: dict[str, Tensor] = {}

    def find(self, name: str) -> Tensor | None:
        tensor = self.tensors.get(name)
        return self.parent.find(name) if tensor is None and self.parent is not None else tensor

    def declare(self, name: str) -> Tensor:
        """The tensor of that name, made in this scope if neither it nor a parent has one."""
        tensor = self.find(name)
        return self.tensors.setdefault(name, self.tensor_type()) if tensor is None else tensor
