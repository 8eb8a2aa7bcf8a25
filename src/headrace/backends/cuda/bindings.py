"""NVIDIA's functions, with exceptions in place of their statuses."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from headrace.errors import ProgramError
from headrace.extras import library


class CudaError(ProgramError):
    def __init__(self, function: str, status: str) -> None:
        super().__init__(f"{function} failed with {status}")
        self.status = status


def checked(function: str, result: tuple[Any, ...]) -> Any:
    """The values after a status from cuda-bindings, or the only one."""
    status, *values = result
    if int(status):
        raise CudaError(function, status.name)
    return values[0] if len(values) == 1 else values


class Bindings:
    """A module of cuda-bindings."""

    def __init__(self, name: str) -> None:
        self.module = library(f"cuda.bindings.{name}", "cuda")

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.module, name)

        def call(*arguments: object) -> Any:
            return checked(name, function(*arguments))

        setattr(self, name, call)
        return call


bindings = cache(Bindings)


@cache
def library_path(name: str) -> str:
    finder = library("cuda.pathfinder", "cuda")
    try:
        return str(finder.load_nvidia_dynamic_lib(name).abs_path)
    except finder.DynamicLibNotFoundError:
        message = f"NVIDIA's library {name} was not found: install it with `pip install 'headrace[cuda]'`"
        raise ModuleNotFoundError(message) from None


class Handle(ctypes.c_void_p):
    """To something that a library has made."""


class Library:
    """One that cuda-bindings lacks. Its functions' names lose their prefix, and integers go as C's `int`."""

    def __init__(self, name: str, describe_status: str) -> None:
        self._prefix, self._library = name, ctypes.CDLL(library_path(name))
        self._describe = self._library[name + describe_status]
        self._describe.restype = ctypes.c_char_p

    def status(self, function: str, *arguments: object) -> int:
        return int(getattr(self._library, self._prefix + function)(*arguments))

    def __call__(self, function: str, *arguments: object) -> None:
        if status := self.status(function, *arguments):
            raise CudaError(self._prefix + function, self._describe(status).decode())

    def new(self, create: str, *arguments: object) -> Handle:
        """A descriptor, which is destroyed with the result."""
        self(create, ctypes.byref(handle := Handle()), *arguments)
        destroy = partial(self.status, create.replace("Create", "Destroy"), ctypes.c_void_p(handle.value))
        weakref.finalize(handle, destroy).atexit = False
        return handle
