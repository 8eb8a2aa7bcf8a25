"""Choosing a store from its name and this process's role."""

from functools import cache

from headrace.checkpoints import settings
from headrace.distributed.job import current_job
from headrace.distributed.settings import CHECKPOINT_DIR
from headrace.errors import user_line
from headrace.kvstore.local import LocalStore
from headrace.kvstore.protocol import Terms
from headrace.kvstore.serving import ServerStore
from headrace.kvstore.store import KVStore
from headrace.kvstore.worker import WorkerStore
from headrace.notices import warn

_LOCAL = ("local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_DISTRIBUTED = {
    spelling.format(mode): mode
    for mode in ("sync", "async")
    for spelling in ("dist_{}", "dist_device_{}", "dist_{}_device")
} | {"dist": "sync"}

_joined: list[KVStore] = []


def create(name: str = "local", *, local: str | None = None) -> KVStore:
    """`local` is the consistency among the workers of one machine. By default it is that among the machines."""
    kind = name.lower() if isinstance(name, str) else None
    if local not in (None, "sync", "async"):
        raise user_line().error(f"local must be 'sync' or 'async', not {local!r}")
    if settings.folder():
        _warn_of_no_checkpoints()
    if kind in _LOCAL:
        return LocalStore(kind)
    if kind not in _DISTRIBUTED:
        raise user_line().error(f"there is no store of the kind {name!r}", "use local, device, dist_sync or dist_async")
    job, mode = current_job(), _DISTRIBUTED[kind]
    if not job.servers:
        hint = "start the script with `headrace launch --servers S --trainers T script.py`"
        raise user_line().error(f"a {kind} store needs servers, and the environment names none", hint)
    if _joined:
        raise user_line().error("a process can have only one distributed store", "use more keys in the first")
    terms = Terms(job.servers, is_synchronous=mode == "sync", is_locally_synchronous=(local or mode) == "sync")
    _joined.append((ServerStore if job.is_server else WorkerStore)(kind, job, terms))
    return _joined[0]


@cache
def _warn_of_no_checkpoints() -> None:
    warn(f"{CHECKPOINT_DIR} is set, but nothing of a KVStore is saved there: after a restart it begins afresh")
