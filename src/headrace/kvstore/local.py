"""A store within one process."""

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace.distributed.values import Value
from headrace.errors import user_line
from headrace.files import as_path
from headrace.kvstore.arguments import Key, Layout
from headrace.kvstore.entries import Entry
from headrace.kvstore.rows import copied
from headrace.kvstore.state_files import load_states, save_states
from headrace.kvstore.store import KVStore
from headrace.kvstore.updaters import OptimizerUpdater
from headrace.runtime.scope import Array


class LocalStore(KVStore):
    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._entries: dict[Key, Entry] = {}

    def _add(self, key: Key, layout: Layout, value: Value) -> None:
        self._entries[key] = Entry(layout, value)

    def _push_task(self, key: Key, value: Value) -> Callable[[], object]:
        return partial(self._entries[key].update, self._updater.next_update(key), value)

    def _fetch(self, key: Key, ids: Array | None) -> Value:
        return copied(self._entries[key].read(ids))

    def save_optimizer_states(self, fname: Any, dump_optimizer: bool = False) -> None:
        save_states(as_path(fname), self._idle_optimizer(), dump_optimizer)

    def load_optimizer_states(self, fname: Any) -> None:
        self._updater = load_states(as_path(fname), self._idle_optimizer(), self._layouts)

    def _idle_optimizer(self) -> OptimizerUpdater:
        self._lanes.wait()
        if not isinstance(self._updater, OptimizerUpdater):
            raise user_line().error("this store has no optimizer, and so no states", "call set_optimizer first")
        return self._updater
