"""Arrays that wait for the pulls into them. NumPy does their arithmetic."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from headrace.distributed.values import Rows, Value
from headrace.errors import user_line
from headrace.kvstore.rows import as_rows, copied, overwrite, total
from headrace.runtime.scope import Array


@dataclass(frozen=True)
class Context:
    """Only a label: every array is in this process's memory."""

    device_id: int = 0

    def __repr__(self) -> str:
        return f"cpu({self.device_id})"


def cpu(device_id: int = 0) -> Context:
    return Context(device_id)


class NDArray(NDArrayOperatorsMixin):
    """No other thread writes to it: whoever next uses it waits for what was pulled, and copies that in."""

    stype = "default"
    context = cpu()
    __hash__ = object.__hash__

    def __init__(self, array: Array) -> None:
        self._array, self.shape, self._dtype = array, array.shape, array.dtype
        self._arriving: dict[Hashable, Callable[[], None]] = {}
        """By the memory that each fills, and shared with views."""

    @property
    def dtype(self) -> Any:
        return self._dtype.type

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def expect(self, outcome: Callable[[], Value]) -> None:
        """Take the value that `outcome` waits for, in place of any other that is on its way."""
        place = self._array.ctypes.data, self._array.shape, self._array.strides
        self._arriving.pop(place, None)
        self._arriving[place] = partial(self._receive, outcome)

    def _receive(self, outcome: Callable[[], Value]) -> None:
        overwrite(self._array, outcome())

    def wait_to_read(self) -> None:
        for place, receive in list(self._arriving.items()):
            receive()
            self._arriving.pop(place, None)

    def value(self) -> Value:
        """Not a copy."""
        self.wait_to_read()
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self.wait_to_read()
        return self._array.astype(dtype or self._dtype, copy=bool(copy))

    def asnumpy(self) -> Array:
        return self.__array__(copy=True)

    def asscalar(self) -> Any:
        return self.asnumpy().reshape(())[()]

    def astype(self, dtype: Any) -> "NDArray":
        return NDArray(self.__array__(dtype, copy=True))

    def copy(self) -> "NDArray":
        return wrap(copied(self.value()), self.shape)

    def tostype(self, stype: str) -> "NDArray":
        if stype not in ("default", "row_sparse"):
            raise user_line().error(f"the storage type must be 'default' or 'row_sparse', not {stype!r}")
        return NDArray(self.asnumpy()) if stype == "default" else wrap(copied(as_rows(self.value())), self.shape)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __getitem__(self, index: Any) -> "NDArray":
        if not all(isinstance(part, Integral | slice) for part in (index if isinstance(index, tuple) else [index])):
            return NDArray(np.array(np.asarray(self)[_plain(index)], ndmin=1))
        view = NDArray(np.atleast_1d(self._array[(*np.index_exp[index], ...)]))
        view._arriving = self._arriving
        return view

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[_plain(index)] = np.asarray(value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **options: Any) -> Any:
        if method == "__call__" and not options and (sparse := _sparsely(ufunc, inputs, out)) is not None:
            return sparse
        operands = [np.asarray(each) if isinstance(each, NDArray) else _weak(each) for each in inputs]
        if not out:
            result = getattr(ufunc, method)(*operands, **options)
            return NDArray(result) if isinstance(result, np.ndarray) else result
        [target] = out
        result = getattr(ufunc, method)(*operands, out=np.asarray(target), **options)
        if isinstance(target, RowSparseNDArray):
            target[:] = result
        return target

    def __repr__(self) -> str:
        return f"\n{np.asarray(self)}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"


class Table(NDArray):
    """What a store holds for a row-sparse key. It lists every row, so that an update never has to move any."""

    stype = "row_sparse"

    @property
    def indices(self) -> NDArray:
        return NDArray(np.arange(len(self)))

    @property
    def data(self) -> NDArray:
        return self[:]


class RowSparseNDArray(NDArray):
    stype = "row_sparse"

    def __init__(self, rows: Rows, shape: tuple[int, ...]) -> None:
        super().__init__(rows.values)
        self._ids, self.shape = rows.ids, shape

    def expect(self, outcome: Callable[[], Value]) -> None:
        self._arriving[None] = partial(self._receive, outcome)

    def _receive(self, outcome: Callable[[], Value]) -> None:
        rows = as_rows(outcome())
        self._ids, self._array = rows.ids.copy(), rows.values.astype(self._dtype)

    def value(self) -> Rows:
        self.wait_to_read()
        return Rows(self._ids, self._array)

    @property
    def indices(self) -> NDArray:
        return NDArray(self.value().ids.copy())

    @property
    def data(self) -> NDArray:
        return NDArray(self.value().values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        overwrite(array := np.empty(self.shape, dtype or self._dtype), self.value())
        return array

    def astype(self, dtype: Any) -> NDArray:
        rows = self.value()
        return RowSparseNDArray(Rows(rows.ids, rows.values.astype(dtype)), self.shape)

    def __getitem__(self, index: Any) -> NDArray:
        if not (isinstance(index, slice) and index == slice(None)):
            raise user_line().error("the only index of a row-sparse array is [:]", "use its data, or tostype")
        return self

    def __setitem__(self, index: Any, value: Any) -> None:
        self[index].wait_to_read()
        is_alike = isinstance(value, RowSparseNDArray) and value.shape == self.shape
        self._receive(lambda: value.value() if is_alike else np.broadcast_to(value, self.shape))

    def __repr__(self) -> str:
        return f"\n<RowSparseNDArray {'x'.join(map(str, self.shape))} @{self.context}>"


def wrap(value: Value, shape: tuple[int, ...]) -> NDArray:
    return RowSparseNDArray(value, shape) if isinstance(value, Rows) else NDArray(value)


def _plain(index: Any) -> Any:
    """MXNet's indices are often floats."""
    if isinstance(index, tuple):
        return tuple(map(_plain, index))
    return np.asarray(index, np.int64 if index.dtype != np.bool_ else None) if isinstance(index, NDArray) else index


def _weak(operand: Any) -> Any:
    """A NumPy scalar must not widen the result."""
    return operand.item() if isinstance(operand, np.generic) else operand


def _sparsely(ufunc: np.ufunc, inputs: tuple[Any, ...], out: tuple[Any, ...]) -> NDArray | None:
    """Scaling, adding and subtracting, at the cost of the listed rows alone. None for anything else."""
    if len(inputs) != 2:
        return None
    left, right = inputs[::-1] if ufunc is np.multiply and isinstance(inputs[0], Real) else inputs
    if ufunc in (np.multiply, np.divide) and isinstance(left, RowSparseNDArray) and isinstance(right, Real):
        rows: Value = Rows(left.value().ids, ufunc(left.value().values, _weak(right)))
    elif ufunc in (np.add, np.subtract) and isinstance(right, RowSparseNDArray) and np.shape(left) == right.shape:
        change = Rows(right.value().ids, ufunc(0, right.value().values))
        if isinstance(left, RowSparseNDArray):
            rows = total([left.value(), change])
        elif isinstance(left, NDArray) and out and out[0] is left:
            np.asarray(left)[change.ids] += change.values
            return left
        else:
            return None
    else:
        return None
    result = wrap(rows, left.shape)
    for target in out:
        target[:] = result
    return out[0] if out else result
