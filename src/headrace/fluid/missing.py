"""One message for every name of the original that is not here."""

from collections.abc import Callable
from typing import NoReturn


def missing_names(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module that scripts know as `module`."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}: if Fluid 1.8 has it, headrace does not provide it yet"
        )

    return refuse
