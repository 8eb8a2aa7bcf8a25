"""What a step reads from a scope, as it is at one moment."""

from collections.abc import Sequence

from headrace.runtime.scope import Array, Storage


class Stored:
    def __init__(self, storages: list[Storage]) -> None:
        self.storages = storages
        self.signature = [storage.signature for storage in storages]
        self._addresses: list[int] | None = None
        self._versions: tuple[Sequence[int], list[int]] = (), []

    @property
    def arrays(self) -> list[Array]:
        return [storage.array for storage in self.storages]

    @property
    def addresses(self) -> list[int]:
        """Asking for them brings back whatever is newer on a GPU."""
        if self._addresses is None:
            self._addresses = [storage.address for storage in self.storages]
        return self._addresses

    def versions_at(self, positions: Sequence[int], feeds: int) -> list[int]:
        """`positions` are among a plan's inputs, which begin with the feeds."""
        known = self._versions
        if known[0] is not positions:
            known = self._versions = positions, [self.storages[at - feeds].version for at in positions]
        return known[1]
