"""Fluid's global flags."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.execution.settings import switches

_CHECK_NAN_INF = "FLAGS_check_nan_inf"

_without_effect: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_cpu_deterministic": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_enable_parallel_graph": False,
    "FLAGS_enable_rpc_profiler": False,
    "FLAGS_fraction_of_cpu_memory_to_use": 1.0,
    "FLAGS_fuse_parameter_groups_size": 1,
    "FLAGS_fuse_parameter_memory_size": -1.0,
    "FLAGS_init_allocated_mem": False,
    "FLAGS_initial_cpu_memory_in_mb": 500,
    "FLAGS_inner_op_parallelism": 0,
    "FLAGS_memory_fraction_of_eager_deletion": 1.0,
    "FLAGS_multiple_of_cupti_buffer_size": 1,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_pe_profile_fname": "",
    "FLAGS_print_sub_graph_dir": "",
    "FLAGS_reader_queue_speed_test_mode": False,
    "FLAGS_tracer_profile_fname": "xxgperf",
    "FLAGS_use_pinned_memory": True,
    "FLAGS_use_system_allocator": False,
}
"""They tune Fluid's own allocators and executors, and are only remembered."""


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The value of one flag or several, by name."""
    if not isinstance(flags, str | list | tuple):
        raise TypeError(f"get_flags takes a name or a list of names, got {type(flags).__name__}")
    return {name: _value(name) for name in ([flags] if isinstance(flags, str) else flags)}


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set all of them, or none if one is refused."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags takes a dict from names to values, got {type(flags).__name__}")
    values = {name: _converted(name, value) for name, value in flags.items()}
    if _CHECK_NAN_INF in values:
        switches.checks_finite = values.pop(_CHECK_NAN_INF)
    _without_effect.update(values)


def _value(name: str) -> Any:
    if name == _CHECK_NAN_INF:
        return switches.checks_finite
    if name not in _without_effect:
        raise user_line().error(f"there is no flag {name!r}")
    return _without_effect[name]


def _converted(name: str, value: Any) -> Any:
    kind = bool if name == _CHECK_NAN_INF else type(_value(name))
    fits = isinstance(value, str) if kind is str else isinstance(value, int | float | np.number | np.bool_)
    if not (fits or (kind is bool and value is None)):
        raise TypeError(f"{name} takes a value of type {kind.__name__}, got {value!r}")
    return kind(value)
