"""Arguments that had another name in an earlier Fluid."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def old_keywords(**renamed: str) -> Callable[[_Function], _Function]:
    """Also accept each old name for its new one. The signature stays that of 1.8."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def accepting(*args: Any, **kwargs: Any) -> Any:
            old = {new: kwargs.pop(name) for name, new in renamed.items() if name in kwargs}
            return function(*args, **kwargs, **old)

        vars(accepting)["old_keywords"] = renamed  # for `headrace check`
        return cast(_Function, accepting)

    return decorate
