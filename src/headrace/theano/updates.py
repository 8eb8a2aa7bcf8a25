"""`theano.updates`."""

from collections import OrderedDict
from typing import Any

from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.problems import problem


class OrderedUpdates(OrderedDict[Any, Any]):
    """From shared variables to their new values. `+` joins it with a dict or a list of pairs."""

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise problem(TypeError, f"only a shared variable can be updated, and {key} is not one")
        super().__setitem__(key, value)

    def update(self, other: Any = None) -> None:  # type: ignore[override]
        for key, value in dict(other or {}).items():
            if self.get(key, value) is not value:
                raise problem(KeyError, f"{key} is updated twice")
            self[key] = value

    def __add__(self, other: Any) -> "OrderedUpdates":
        joined = OrderedUpdates(self)
        joined.update(other)
        return joined

    def __radd__(self, other: Any) -> "OrderedUpdates":
        return OrderedUpdates(other) + self


Updates = OrderedUpdates
