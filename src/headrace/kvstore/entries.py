"""The value that a local store or a server holds under a key."""

import numpy as np

from headrace.distributed.values import Value
from headrace.kvstore.arguments import Layout
from headrace.kvstore.arrays import NDArray, Table, wrap
from headrace.kvstore.rows import as_rows, overwrite
from headrace.kvstore.updaters import Update
from headrace.runtime.scope import Array


class Entry:
    def __init__(self, layout: Layout, first: Value) -> None:
        self.layout, self._array = layout, np.empty(layout.shape, layout.dtype)
        overwrite(self._array, first)

    def update(self, update: Update, summed: Value) -> None:
        """`update` may change `summed`."""
        update(wrap(summed, self.layout.shape), (Table if self.layout.is_sparse else NDArray)(self._array))

    def read(self, ids: Array | None) -> Value:
        """It need not be a copy."""
        if ids is not None:
            return self._array.take(ids, 0)
        return as_rows(self._array) if self.layout.is_sparse else self._array
