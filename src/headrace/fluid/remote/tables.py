"""Tables on servers: a trainer's way to their rows, and a server's answers about its shards."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace.distributed.blocks import pull_rows
from headrace.distributed.client import Servers
from headrace.distributed.messages import Message, Refusal
from headrace.errors import ProgramError, user_line
from headrace.fluid.remote.routes import KEY, Route
from headrace.program.desc import NUMPY_TYPES
from headrace.runtime.scope import Array
from headrace.sealed import Damaged
from headrace.tables.table import Table
from headrace.tables.tasks import TASKS


class RemoteTable:
    """`settle` waits for what the servers must first hear from this trainer, and `on_rows` follows each fetch."""

    def __init__(
        self,
        servers: Servers,
        routes: Mapping[str, Route],
        name: str,
        settle: Callable[[], None],
        on_rows: Callable[[], None],
    ) -> None:
        self._servers, self._routes, self.name = servers, routes, name
        self._settle, self._on_rows = settle, on_rows

    @property
    def is_gone(self) -> bool:
        return self._servers.is_closed

    def read(self, ids: Array, names: Sequence[str]) -> list[Array]:
        self._require_servers()
        results = []
        for route in map(self._routes.__getitem__, names):
            results.append(np.empty((len(ids), *route.var.shape[1:]), NUMPY_TYPES[route.var.dtype]))
            pull_rows(self._servers, KEY, route.blocks, ids, results[-1])
        self._on_rows()
        return results

    def ask(self, task: str, arguments: Mapping[str, Any]) -> list[Any]:
        self._require_servers()
        request = {"table": self.name, "task": task, "arguments": arguments}
        replies = self._servers.on_each(lambda link: link.call("table", request).fields)
        for reply in replies:
            if "error" in reply:
                raise Damaged(*reply["error"]) if reply["is_damage"] else ProgramError(*reply["error"])
        return [reply["result"] for reply in replies]

    def _require_servers(self) -> None:
        if self.is_gone:
            hint = "save and evaluate before Executor.close or fleet.stop_worker"
            raise user_line().error(f"the growing table {self.name} is on servers, which this trainer has left", hint)
        self._settle()


def answer(tables: Mapping[str, Table], request: Message) -> Message:
    """A task that fails is part of the answer, so that the trainer hears from every server before it goes on."""
    if (table := tables.get(request.get("table", str))) is None or (task := request.get("task", str)) not in TASKS:
        raise Refusal("it holds no such table, or knows no such task")
    try:
        return Message({"result": TASKS[task](table, **request.get("arguments", dict))})
    except Damaged as error:
        return Message({"error": [str(error.path), error.reason], "is_damage": True})
    except Exception as error:
        reason = f"server {table.shard.number} could not {task} its shard of {table.name}: {error}"
        return Message({"error": [reason], "is_damage": False})
