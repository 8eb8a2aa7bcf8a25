"""The state that each place keeps for itself, such as batch norm's running statistics."""

from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary, WeakSet

from headrace.fluid.scope import Scope
from headrace.runtime.scope import Tensor

_all: "WeakSet[Replicas]" = WeakSet()
_restored: WeakKeyDictionary[Scope, dict[str, tuple[int | None, Sequence[Tensor]]]] = WeakKeyDictionary()
"""The other places' values from a checkpoint, which hold for as long as the first place's keeps its version."""


class Replicas:
    """The first place uses the script's scope. The others see it through scopes that hold their own state."""

    def __init__(self, scope: Scope, count: int) -> None:
        self.scopes = [scope, *(scope.new_scope() for _ in range(count - 1))]
        self._versions: dict[str, int | None] = {}
        """Of the first place's values, as it left them."""
        _all.add(self)

    def prepare(self, written: Iterable[str]) -> None:
        """Give each place its own copy of those variables, and a fresh one of any that was set from outside."""
        first, *others = self.scopes
        for name in self._versions.keys() | written:
            if name in self._versions and self._versions[name] == self._version(name):
                continue
            self._versions[name] = self._version(name)
            version, restored = _restored.get(first, {}).get(name, (None, ()))
            is_restored = version == self._versions[name] and len(restored) == len(others)
            for scope, source in zip(others, restored if is_restored else [first.find(name)] * len(others)):
                own = scope.var(name).get_tensor()
                if source is not None and source.storage is not None:
                    own.assign(source.storage.array)
                    own.offsets = list(source.offsets)

    def ran(self, written: Iterable[str]) -> None:
        self._versions.update((name, self._version(name)) for name in written)

    def failed(self, written: Iterable[str]) -> None:
        """Some places have gone ahead of the first, so all start again from its values."""
        self._versions.update(dict.fromkeys(written, -1))

    def _version(self, name: str) -> int | None:
        return _version(self.scopes[0], name)


def _version(scope: Scope, name: str) -> int | None:
    tensor = scope.find(name)
    return None if tensor is None or tensor.storage is None else tensor.storage.version


def other_places(scope: Scope) -> dict[str, Sequence[Tensor]]:
    """What the places after the first would go on from, for each variable of which they have their own."""
    found = [(name, *each) for name, each in _restored.get(scope, {}).items()]
    for replicas in (each for each in _all if each.scopes[0] is scope):
        others = replicas.scopes[1:]
        found += [(name, version, [x.tensors[name] for x in others]) for name, version in replicas._versions.items()]
    return {name: tensors for name, version, tensors in found if version == _version(scope, name)}


def restore_other_places(scope: Scope, values: Mapping[str, Sequence[Tensor]]) -> None:
    """After the first place's have been set."""
    _restored[scope] = {name: (_version(scope, name), tensors) for name, tensors in values.items()}
