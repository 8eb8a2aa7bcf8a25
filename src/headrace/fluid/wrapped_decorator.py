"""Decorators that keep the signature of what they decorate."""

from collections.abc import Callable
from contextlib import contextmanager
from functools import wraps
from typing import Any

__all__ = ["signature_safe_contextmanager", "wrap_decorator"]

_Function = Callable[..., Any]

signature_safe_contextmanager = contextmanager


def wrap_decorator(decorator_func: Callable[[_Function], _Function]) -> Callable[[_Function], _Function]:
    """That decorator, whose results show the name, documentation and signature of the function it was given."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def decorated(*args: Any, **kwargs: Any) -> Any:
            return decorator_func(function)(*args, **kwargs)

        return decorated

    return decorate
