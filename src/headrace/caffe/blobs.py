"""Blobs, whose data and diff users read and write in place while compiled steps use them too."""

import math
import operator
import weakref
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.runtime.scope import Array, Loan, Storage, Tensor, aligned_empty

Shape = tuple[int, ...]

FLOAT = np.dtype("float32")
MOST_AXES, MOST_ELEMENTS = 32, 2**31 - 1
"""Caffe's own limits."""


class Buffer(Tensor):
    """An array that starts as zeros. A step's result stays in the step's layout until somebody looks at it."""

    replacements = 0
    """How often any blob has been given another's buffer. Whoever keeps buffers at hand compares this."""

    def __init__(self, shape: Shape = ()) -> None:
        super().__init__()
        self.shape = shape
        self.blank = 0.0
        """What it holds in place of zeros when it is new, is cleared or has grown."""
        self._unread: Array | None = None
        self._loan: weakref.ref[Loan] | None = None

    def peek(self) -> Array:
        """The value, in any layout, for reading at once."""
        return self.settled().array if self._unread is None else self._unread

    def put(self, values: Array) -> None:
        """Take over `values`, which nobody else may hold. Views that are alive show them."""
        if values.shape != self.shape:
            self.shape, self.storage, self._loan = values.shape, None, None
        self._unread = values
        if self._loan is not None and self._loan() is not None:
            self.settled()

    def settled(self) -> Storage:
        """Row-major storage that holds the value, and stays where it is until the shape changes."""
        if self.storage is None:
            self.storage = Storage(aligned_empty(self.shape, FLOAT))
            if self._unread is None:
                self.storage.array.fill(self.blank)
        if self._unread is not None:
            self.storage.array[...], self._unread = self._unread, None
            self.storage.changed()
        return self.storage

    def lend(self) -> Array:
        """A view that the user may write to at any time."""
        storage = self.settled()
        if self._loan is None or (loan := self._loan()) is None:
            loan = Loan(storage)
            self._loan = weakref.ref(loan)
        return np.asarray(loan)

    def prepare_for_step(self) -> None:
        """Steps keep what they derive from weights. That is stale while a view lives, and once after."""
        storage = self.settled()
        if self._loan is not None:
            storage.changed()
            if self._loan() is None:
                self._loan = None

    def stamp(self) -> int:
        """It differs from the last one if the value may have changed."""
        self.prepare_for_step()
        return self.settled().version

    def clear(self) -> None:
        self._unread = None
        if self.storage is not None:
            self.storage.array.fill(self.blank)
            self.storage.changed()

    def reshape(self, shape: Shape) -> None:
        """As in Caffe, the first elements are kept unless it grows."""
        if shape != self.shape:
            count, is_blank = math.prod(shape), self.storage is None and self._unread is None
            kept = None if is_blank or count > math.prod(self.shape) else self.peek().ravel()[:count].reshape(shape)
            self.shape, self.storage, self._loan, self._unread = shape, None, None, kept


class Blob:
    """Values, and as many gradients."""

    def __init__(self, *shape: int) -> None:
        self._data, self._diffs = Buffer(), Buffer()
        self.reshape(*shape)

    def reshape(self, *shape: int) -> None:
        try:
            sizes = tuple(map(operator.index, shape))
        except TypeError:
            raise user_line().error(f"a blob's sizes must be integers, one for each axis; got {shape}") from None
        if min(sizes, default=0) < 0 or len(sizes) > MOST_AXES or math.prod(sizes) > MOST_ELEMENTS:
            limits = f"no negative size, {MOST_AXES} axes and {MOST_ELEMENTS} elements at most"
            raise user_line().error(f"a blob cannot have the shape {list(sizes)}: it has {limits}")
        self._data.reshape(sizes)

    def _share(self, other: "Blob") -> None:
        if self._data is not other._data:
            self._data = other._data
            Buffer.replacements += 1

    @property
    def _diff(self) -> Buffer:
        self._diffs.reshape(self.shape)
        return self._diffs

    @property
    def data(self) -> Array:
        return self._data.lend()

    @data.setter
    def data(self, values: Any) -> None:
        """Python assigns here after `blob.data += x`."""
        self._data.lend()[...] = values

    @property
    def diff(self) -> Array:
        return self._diff.lend()

    @diff.setter
    def diff(self, values: Any) -> None:
        self._diff.lend()[...] = values

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def _size(self, axis: int) -> int:
        if len(self.shape) > 4:
            raise user_line().error(f"num, channels, height and width are for up to 4 axes, not {list(self.shape)}")
        return (*self.shape, 1, 1, 1, 1)[axis]

    num = property(lambda self: self._size(0))
    channels = property(lambda self: self._size(1))
    height = property(lambda self: self._size(2))
    width = property(lambda self: self._size(3))

    def __repr__(self) -> str:
        return f"<Blob {list(self.shape)}>"


class BlobVec(list[Blob]):
    def add_blob(self, *shape: int) -> None:
        self.append(Blob(*shape))

    def __setitem__(self, position: Any, blob: Any) -> None:
        """The blob at that place becomes another name for the given one's data."""
        self[position]._share(blob)
