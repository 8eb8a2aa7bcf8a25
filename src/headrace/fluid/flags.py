"""Fluid's global flags."""

import os
from collections.abc import Iterator, Mapping, Sequence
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
    "FLAGS_eager_delete_scope": True,
    "FLAGS_fast_eager_deletion_mode": True,
    "FLAGS_free_idle_chunk": False,
    "FLAGS_free_when_no_cache_hit": False,
    "FLAGS_use_mkldnn": False,
    # Those of Fluid's GPU build, which scripts set without asking which build they have.
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_enable_cublas_tensor_op_math": False,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_gpu_memory_limit_mb": 0,
    "FLAGS_initial_gpu_memory_in_mb": 0,
    "FLAGS_reallocate_gpu_memory_in_mb": 0,
    "FLAGS_sync_nccl_allreduce": True,
}
"""They tune Fluid's own allocators and executors, and are only remembered."""

_set_by_script: dict[str, Any] = {}


class Flags(Mapping[str, Any]):
    """The same flags, as `core.globals()` gives them."""

    def __getitem__(self, name: str) -> Any:
        return _value(name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_flags({name: value})

    def __iter__(self) -> Iterator[str]:
        return iter([_CHECK_NAN_INF, *_without_effect])

    def __len__(self) -> int:
        return 1 + len(_without_effect)

    def __contains__(self, name: object) -> bool:
        return name == _CHECK_NAN_INF or name in _without_effect

    is_public = __contains__

    def get(self, name: str, default: Any = None) -> Any:
        return _value(name) if name in self else default


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The value of one flag or several, by name: as it was last set, or else as the environment has it."""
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
    _set_by_script.update(values)


def _value(name: str) -> Any:
    if name == _CHECK_NAN_INF:
        return switches.checks_finite
    if name not in _without_effect:
        raise user_line().error(f"there is no flag {name!r}")
    if name in _set_by_script or not (text := os.environ.get(name, "").strip()):
        return _set_by_script.get(name, _without_effect[name])
    kind = type(_without_effect[name])
    try:
        return text.lower() in ("1", "true", "t", "yes", "y") if kind is bool else kind(text)
    except ValueError:
        raise user_line().error(
            f"{name} takes a value of type {kind.__name__}, but the environment has {text!r}"
        ) from None


def _converted(name: str, value: Any) -> Any:
    kind = bool if name == _CHECK_NAN_INF else type(_value(name))
    fits = isinstance(value, str) if kind is str else isinstance(value, int | float | np.number | np.bool_)
    if not (fits or (kind is bool and value is None)):
        raise TypeError(f"{name} takes a value of type {kind.__name__}, got {value!r}")
    return kind(value)
