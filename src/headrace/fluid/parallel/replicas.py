"""The state that each place keeps for itself, such as batch norm's running statistics."""

from collections.abc import Iterable

from headrace.fluid.scope import Scope


class Replicas:
    """The first place uses the script's scope. The others see it through scopes that hold their own state."""

    def __init__(self, scope: Scope, count: int) -> None:
        self.scopes = [scope, *(scope.new_scope() for _ in range(count - 1))]
        self._versions: dict[str, int | None] = {}
        """Of the first place's values, as it left them."""

    def prepare(self, written: Iterable[str]) -> None:
        """Give each place its own copy of those variables, and a fresh one of any that was set from outside."""
        first, *others = self.scopes
        for name in self._versions.keys() | written:
            if name in self._versions and self._versions[name] == self._version(name):
                continue
            self._versions[name], source = self._version(name), first.find(name)
            for scope in others:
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
        tensor = self.scopes[0].find(name)
        return None if tensor is None or tensor.storage is None else tensor.storage.version
