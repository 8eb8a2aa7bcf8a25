"""What a script gets for a name of the original that is not here."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NoReturn, TypeVar

from headrace.errors import user_line
from headrace.fluid.refusals import REFUSALS, refusal_of

_Class = TypeVar("_Class", bound=type)


class Refused(ModuleType):
    """Stands for a refused module, class or function, since many scripts import what they never use.

    It may be imported from, derived from and given to `isinstance`. Calling it, or a class derived from it, raises.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        refusal = refusal_of(name)
        assert refusal is not None, f"{name} is not in the table of refusals"
        self.__refusal__ = refusal

    def __getattr__(self, name: str) -> "Refused":
        if name.startswith("__"):
            raise AttributeError(name)
        return Refused(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise user_line().error(self.__refusal__.reason(self.__name__), self.__refusal__.advice)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (type(self.__name__, (), {"__new__": self}),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __subclasscheck__(self, subclass: type) -> bool:
        return False


@dataclass(frozen=True)
class missing_names:
    """A `__getattr__` for the module that scripts know as `module`."""

    module: str

    def __call__(self, name: str) -> Any:
        refusal = refusal_of(full_name := f"{self.module}.{name}")
        if refusal is None:
            raise AttributeError(
                f"module {self.module!r} has no attribute {name!r}: "
                "if Fluid 1.8 has it, headrace does not provide it yet"
            )
        if refusal.is_absent:
            raise AttributeError(refusal.message(full_name))
        return Refused(full_name)


def with_refused_members(class_name: str) -> Callable[[_Class], _Class]:
    """Gives a class the members that the table lists under the name that scripts know it by."""

    def add(owner: _Class) -> _Class:
        for name in (name for refusal in REFUSALS for name in refusal.names if name.startswith(f"{class_name}.")):
            setattr(owner, name.removeprefix(f"{class_name}."), Refused(name))
        return owner

    return add
