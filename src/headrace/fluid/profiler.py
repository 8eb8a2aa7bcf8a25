"""Where a program's time goes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headrace.arguments import require_among
from headrace.fluid.missing import missing_names
from headrace.notices import warn
from headrace.runtime.profiling import Profile
from headrace.runtime.profiling.profile import ORDERS

__all__ = ["Profile", "cuda_profiler", "profiler", "reset_profiler", "start_profiler", "stop_profiler"]

_DEFAULT_PATH = "/tmp/profile"
_ROWS_BY = {"Default": "line", "OpDetail": "operator", "AllOpDetail": "kernel"}

_running: tuple[Profile, str] | None = None
"""The profile, and what its table has a row for."""


def start_profiler(state: str, tracer_option: str = "Default") -> None:
    """Begin to record, unless that has begun. Whatever the `state`, it is the CPU that is profiled."""
    global _running
    require_among("state", state, ("CPU", "GPU", "All"))
    require_among("tracer_option", tracer_option, _ROWS_BY)
    if _running is None:
        _running = Profile(), _ROWS_BY[tracer_option]
        _running[0].start()


def stop_profiler(sorted_key: str | None = None, profile_path: str = _DEFAULT_PATH) -> None:
    """Print the table, and write a trace for Perfetto to `profile_path`. It does nothing if nothing is recording."""
    global _running
    order = _order(sorted_key)
    if _running is None:
        return
    (profile, by), _running = _running, None
    profile.stop()
    print(profile.table(by, order), flush=True)
    if profile_path and os.fspath(profile_path) != os.devnull:
        try:
            profile.write_trace(profile_path)
        except (OSError, ValueError) as error:  # not worth ending a job for
            warn(f"cannot write the trace to {profile_path}: {getattr(error, 'strerror', error)}")


def reset_profiler() -> None:
    """Forget what has been recorded, and go on."""
    if _running is not None:
        _running[0].reset()


@contextmanager
def profiler(
    state: str, sorted_key: str | None = None, profile_path: str = _DEFAULT_PATH, tracer_option: str = "Default"
) -> Iterator[None]:
    """`start_profiler` before the block, and `stop_profiler` after it."""
    _order(sorted_key)
    start_profiler(state, tracer_option)
    try:
        yield
    finally:
        stop_profiler(sorted_key, profile_path)


@contextmanager
def cuda_profiler(output_file: str, output_mode: str | None = None, config: Any = None) -> Iterator[None]:
    """Run the block, with a warning that NVIDIA's old profiler is gone."""
    require_among("output_mode", output_mode, (None, "kvp", "csv"))
    warn(f"cuda_profiler writes nothing to {output_file}: use fluid.profiler.profiler")
    yield


def _order(sorted_key: str | None) -> str | None:
    require_among("sorted_key", sorted_key, (*ORDERS, "default"))
    return None if sorted_key == "default" else sorted_key


__getattr__ = missing_names("paddle.fluid.profiler")
