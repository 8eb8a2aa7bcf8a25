"""Classes: `__metaclass__`, and the special methods that have other names today."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

_RENAMED = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
}
_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"


def build_class(body: Any, name: str, *bases: Any, **options: Any) -> Any:
    if "__metaclass__" in body.__code__.co_names:
        options["metaclass"] = lambda name, bases, members: members.get("__metaclass__", type)(name, bases, members)
    made = builtins.__build_class__(body, name, *bases, **options)
    if isinstance(made, type):
        for special, value in _additions(made).items():
            setattr(made, special, value)
    return made


def _additions(made: type) -> dict[str, Any]:
    own = vars(made)
    added = {new: _calling(old) for old, new in _RENAMED.items() if callable(own.get(old))}
    if "__cmp__" in own:
        added |= {f"__{name}__": _comparing(getattr(operator, name)) for name in _COMPARISONS}
    added = {name: method for name, method in added.items() if name not in own}
    if "__getslice__" in own:
        added["__getitem__"] = _slicing(made)
    if "__eq__" in own and own.get("__hash__") is None:  # which Python 3 has taken away
        added["__hash__"] = next(x.__hash__ for x in made.__mro__[1:] if "__hash__" in vars(x))
    if "__eq__" in own and not hasattr(made, "__cmp__") and made.__ne__ is object.__ne__:  # type: ignore[comparison-overlap]
        added["__ne__"] = lambda self, other: self is not other  # it did not follow from `__eq__`
    return added


def _calling(name: str) -> Callable[..., Any]:
    if name == "__nonzero__":
        return lambda self: bool(self.__nonzero__())
    return lambda self, *arguments: getattr(self, name)(*arguments)


def _comparing(test: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    def compare(self: Any, other: Any) -> Any:
        order = self.__cmp__(other)
        return order if order is NotImplemented else test(order, 0)

    return compare


def _slicing(made: Any) -> Callable[..., Any]:
    for_other_keys = getattr(made, "__getitem__", None)

    def get(self: Any, key: Any) -> Any:
        if isinstance(key, slice) and key.step is None:
            ends = key.start or 0, 2**63 - 1 if key.stop is None else key.stop
            return self.__getslice__(
                *(end + len(self) if end < 0 and hasattr(self, "__len__") else end for end in ends)
            )
        if for_other_keys is None:
            raise TypeError(f"{made.__name__!r} object has no __getitem__")
        return for_other_keys(self, key)

    return get
