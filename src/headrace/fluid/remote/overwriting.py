"""A trainer sets what its servers hold, as when it restores a checkpoint."""

import re
from collections.abc import Collection, Sequence
from functools import partial

from headrace.distributed import settings
from headrace.distributed.blocks import Block
from headrace.distributed.client import Link, Servers, results
from headrace.distributed.messages import Message, Refusal
from headrace.distributed.server import Server
from headrace.distributed.values import Rows, misfit
from headrace.runtime.scope import Array, Scope

_PIECE_BYTES = 32 << 20


def overwrite(servers: Servers, name: str, blocks: Sequence[Block], array: Array) -> bool:
    """Whether any server holds that variable. One that is not cut reaches each block's copy, wherever that is."""
    if not blocks or blocks[0].rows is None:
        blocks = [Block(name, endpoint) for endpoint in servers.links]
    return any(
        results([servers.submit(each.endpoint, partial(_send, each.name, each.view_of(array))) for each in blocks])
    )


def _send(name: str, array: Array, link: Link) -> bool:
    count = max(min(_PIECE_BYTES, settings.message_limit() // 2) // max(array[:1].nbytes, 1), 1)
    if not link.call("overwrite", {"name": name, "start": 0}).get("is_held", bool):
        return False
    for start in range(0, len(array), count):
        link.call("overwrite", {"name": name, "start": start}, {"rows": array[start : start + count]})
    return True


def accept_overwriting(server: Server, held: Collection[str], scope: Scope) -> None:
    """A request with no rows only asks whether the variable is here."""

    def answer(request: Message) -> Message:
        name, start, rows = request.get("name", str), request.get("start", int), request.values.get("rows")
        copies = [scope.declare(each).storage for each in held if name in (each, re.sub(r"\.block\d+$", "", each))]
        if rows is None:
            return Message({"is_held": bool(copies)})
        if not copies or None in copies:
            raise Refusal(f"it holds no tensor {name}")
        if isinstance(rows, Rows) or not rows.ndim:
            raise Refusal(f"{name} must be overwritten with consecutive rows")
        storages = list(filter(None, copies))
        for array in (storage.array for storage in storages):
            if not 0 <= start <= len(array) - len(rows):
                raise Refusal(f"{name} has {len(array)} rows, but got {len(rows)} from the row {start} on")
            if reason := misfit(rows, (len(rows), *array.shape[1:]), array.dtype):
                raise Refusal(f"{name} {reason}")

        def write(_: object) -> None:
            for storage in storages:
                storage.array[start : start + len(rows)] = rows
                storage.changed()

        server.for_each_key(write)  # between two updates
        return Message()

    server.commands["overwrite"] = answer
