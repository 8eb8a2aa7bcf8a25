"""Compiling for this machine, through the code cache."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path

import platformdirs

from headrace.backends.llvm import LlvmBackend
from headrace.backends.llvm.machine import host_targets
from headrace.errors import ProgramError
from headrace.kernels.target import TARGETS, Target
from headrace.runtime.cache import Cache, digest
from headrace.runtime.cores import usable_cores
from headrace.runtime.environment import boolean, positive
from headrace.runtime.plan import Plan, flatten, restore

MOST_THREADS = 1024

own_threads: ContextVar[int | None] = ContextVar("own_threads", default=None)
"""Set while a model that has its own number of threads is compiled, or reads its tables."""

compiling = threading.RLock()
# A child must not inherit the compiler halfway through its work.
os.register_at_fork(before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release)


@cache
def code_cache() -> Cache:
    folder = os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace")
    return Cache(Path(folder).absolute(), positive("HEADRACE_CACHE_MB", 1024) << 20)


def host_target(available: Sequence[str]) -> Target:
    name = os.environ.get("HEADRACE_TARGET") or available[0]
    if name not in available:
        raise ProgramError(f"HEADRACE_TARGET is {name!r}, but this processor runs only {', '.join(available)}")
    threads = min(positive("HEADRACE_THREADS", usable_cores()), MOST_THREADS)
    return replace(TARGETS[name], threads=threads, winograd=boolean("HEADRACE_WINOGRAD", default=True))


def backend() -> LlvmBackend:
    """There is one, with its pool, for each number of threads."""
    return backend_with(own_threads.get() or _usual_target().threads)


@cache
def _usual_target() -> Target:
    return host_target(host_targets())


@cache
def backend_with(threads: int) -> LlvmBackend:
    return LlvmBackend(replace(_usual_target(), threads=threads), code_cache())


def cached_plan(make: Callable[[], Plan], *description: str) -> Plan:
    """`description` covers all that the plan depends on, but for the machine and headrace itself."""
    key = digest(*description, backend().identity, _source_digest())
    if (cached := code_cache().get(key)) is not None:
        return restore(cached)
    plan = make()
    code_cache().put(key, flatten(plan))
    return plan


@cache
def _source_digest() -> str:
    """Any change to headrace may change a plan, whatever its version number says."""
    sources = hashlib.sha256(sys.version.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        sources.update(path.read_bytes())
    return sources.hexdigest()
