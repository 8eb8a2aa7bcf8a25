"""Variables that hold a value between calls."""

import weakref
from importlib import import_module
from pickle import UnpicklingError
from typing import Any

import numpy as np

from headrace.graph.core import Array
from headrace.runtime.scope import Loan, Storage, Tensor
from headrace.theano.gof.graph import Variable
from headrace.theano.problems import problem
from headrace.theano.tensor.type import TensorType
from headrace.theano.tensor.var import TensorVariable

_PICKLE_VERSION = 1
_OWN_ATTRIBUTES = {"type", "owner", "index", "name", "tag", "_cell", "_strict", "_allow_downcast", "_functions"}
_OWN_ATTRIBUTES |= {"container", "auto_name"}  # Theano's


class Cell(Tensor):
    """Its storage may be lent, and then a script can change it unseen."""

    storage: Storage
    loan: Any = None
    """Gives something for as long as the storage is lent, and then None."""

    def before_use(self, is_updated: bool) -> None:
        """An update gets storage of its own, since what is lent may be an argument or another variable's too."""
        if self.loan() is None:
            self.loan = None
        elif is_updated:
            self.storage, self.loan = Storage.copy_of(self.storage.array), None
        self.storage.changed()


class SharedVariable(Variable):
    """A function applies its `default_update`, if it has that attribute, whenever it reads it."""

    def __init__(
        self, name: str | None, type: TensorType, value: Any, strict: bool = False, allow_downcast: bool | None = None
    ) -> None:
        super().__init__(type, name=name)
        self._cell, self._strict, self._allow_downcast = Cell(), strict, allow_downcast
        SharedVariable.set_value(self, value)

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """`return_internal_type` has no effect."""
        cell = self._cell
        if not borrow:
            return cell.storage.array.view(self.type.dtype).copy()
        if (lent := cell.loan and cell.loan()) is None:
            lent = Loan(cell.storage)
            cell.loan = weakref.ref(lent)
        return np.asarray(lent) if self.type.dtype != "uint64" else np.asarray(lent).view(self.type.dtype)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        what = f"the value of {self.name or 'a shared variable'}"
        given, cell = self.type.filter(new_value, self._strict, self._allow_downcast, what), self._cell
        array = given.view(self.type.inner_dtype)
        if borrow and given is new_value and _can_be_storage(array):
            cell.storage, cell.loan = Storage(array), lambda: given
        elif cell.loan is None:
            cell.assign(array)
        else:
            cell.storage, cell.loan = Storage.copy_of(array), None

    def zero(self, borrow: bool = False) -> None:
        self.set_value(np.zeros_like(self.get_value(borrow=True)))

    def clone(self) -> Any:
        """It holds the same value, now and later."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    __copy__ = clone

    def __getstate__(self) -> dict[str, Any]:
        """A stored format: trained models are kept in it."""
        return {
            "version": _PICKLE_VERSION,
            "name": self.name,
            "value": SharedVariable.get_value(self),
            "broadcastable": self.type.broadcastable,
            "strict": self._strict,
            "allow_downcast": self._allow_downcast,
            "tag": dict(vars(self.tag)),
            "attributes": {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = _from_theanos_state(state) if "container" in state else state
        if (version := state.get("version")) != _PICKLE_VERSION:
            message = f"a shared variable was pickled in format {version}, and this headrace reads {_PICKLE_VERSION}"
            raise problem(UnpicklingError, message, "upgrade headrace")
        value = np.asarray(state["value"])
        kind = TensorType(value.dtype, state["broadcastable"])
        SharedVariable.__init__(self, state["name"], kind, value, state["strict"], state["allow_downcast"])
        vars(self.tag).update(state["tag"])
        vars(self).update(state["attributes"])


def _from_theanos_state(state: dict[str, Any]) -> dict[str, Any]:
    container = state["container"]
    return {
        "version": _PICKLE_VERSION,
        "name": state["name"],
        "value": container.storage[0],
        "broadcastable": state["type"].broadcastable,
        "strict": container.strict,
        "allow_downcast": getattr(container, "allow_downcast", None),
        "tag": {name: value for name, value in vars(state["tag"]).items() if name != "trace"},
        "attributes": {name: value for name, value in state.items() if name not in _OWN_ATTRIBUTES},
    }


class TensorSharedVariable(TensorVariable, SharedVariable):
    pass


def _can_be_storage(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Any = None,
    target: str | None = None,
) -> TensorSharedVariable:
    """`target` has no effect."""
    if isinstance(value, Variable):
        raise problem(TypeError, f"shared takes a value, and {value} is symbolic", "use it as it is, or its eval()")
    if isinstance(value, np.random.RandomState):
        from headrace.theano.tensor.sharedvar import RandomStateSharedVariable  # which is built on this

        return RandomStateSharedVariable(value, name)
    if type(value).__module__.startswith("scipy.sparse"):
        return import_module("headrace.theano.sparse").shared(value, name)  # which is built on this
    if (array := np.asarray(value)).dtype.kind not in "biufc":
        raise problem(TypeError, f"a shared variable holds an array of numbers, got {type(value).__name__}")
    kind = TensorType(array.dtype, [False] * array.ndim if broadcastable is None else broadcastable)
    # With `borrow`, a large array is never copied.
    first = np.zeros([int(is_one) for is_one in kind.broadcastable], kind.dtype) if borrow else array
    variable = TensorSharedVariable(name, kind, first.astype(kind.dtype, copy=False), strict, allow_downcast)
    if borrow:
        variable.set_value(array.astype(kind.dtype, copy=False), borrow=True)
    return variable
