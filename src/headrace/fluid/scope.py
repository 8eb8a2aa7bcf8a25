"""Scopes as scripts see them, and the one that programs run in by default."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from headrace.errors import user_line
from headrace.fluid.lod_tensor import LoDTensor, as_numpy
from headrace.runtime import scope as runtime


@dataclass(frozen=True)
class ScopeVariable:
    """A name's entry in a scope."""

    _tensor: runtime.Tensor

    def get_tensor(self) -> LoDTensor:
        return cast(LoDTensor, self._tensor)


class Scope(runtime.Scope):
    """The values of persistable variables, by name."""

    tensor_type = LoDTensor
    _kept: Any = None
    """What takes its checkpoints, for a script that takes none itself."""

    def var(self, name: str) -> ScopeVariable:
        """The variable of that name in this very scope, made if need be."""
        return ScopeVariable(self.tensors.setdefault(name, LoDTensor()))

    def find_var(self, name: str) -> ScopeVariable | None:
        """The variable of that name in this scope or the nearest parent that has one."""
        tensor = self.find(name)
        return None if tensor is None else ScopeVariable(tensor)

    def new_scope(self) -> Scope:
        return Scope(self)

    def drop_kids(self) -> None:
        """Does nothing: a scope does not keep its children alive."""


_current = Scope()


def global_scope() -> Scope:
    """The scope that is used where none is given."""
    return _current


def _fetch_var(name: str, scope: Scope | None = None, return_numpy: bool = True) -> Any:
    """The present value of a persistable variable, without running a program."""
    var = (_current if scope is None else scope).find_var(name)
    if var is None:
        raise user_line().error(f"{name} has no value in the scope", "only persistable variables are kept there")
    return as_numpy(var.get_tensor()) if return_numpy else var.get_tensor()


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global scope in this block."""
    global _current
    if not isinstance(scope, Scope):
        raise TypeError(f"scope_guard takes a Scope, got {type(scope).__name__}")
    previous, _current = _current, scope
    try:
        yield
    finally:
        _current = previous
