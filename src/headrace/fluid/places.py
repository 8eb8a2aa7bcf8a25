"""Devices, as scripts name them. Every program runs on the CPU."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from headrace.errors import user_line
from headrace.fluid.notices import warn


class Place:
    def _equals(self, other: object) -> bool:
        return self == other


@dataclass(frozen=True)
class CPUPlace(Place):
    def __repr__(self) -> str:
        return "CPUPlace"


@dataclass(frozen=True)
class CUDAPinnedPlace(Place):
    def __repr__(self) -> str:
        return "CUDAPinnedPlace"


@dataclass(frozen=True)
class CUDAPlace(Place):
    device_id: int

    def __post_init__(self) -> None:
        if self.device_id < 0:
            raise user_line().error(f"CUDAPlace takes a device number from 0, got {self.device_id}")
        _warn_once_of_no_gpu()

    def __repr__(self) -> str:
        return f"CUDAPlace({self.device_id})"


@cache
def _warn_once_of_no_gpu() -> None:
    warn("headrace has no GPU to use: CUDAPlace runs on the CPU", RuntimeWarning)


def is_compiled_with_cuda() -> bool:
    """Always False, so that scripts which ask choose the CPU."""
    return False


def _device_count(given: int | None) -> int:
    return int(os.environ.get("CPU_NUM", "1")) if given is None else given


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """That many places: by default the environment's CPU_NUM, or one."""
    return [CPUPlace()] * _device_count(device_count)


def cuda_pinned_places(device_count: int | None = None) -> list[CUDAPinnedPlace]:
    """That many places: by default the environment's CPU_NUM, or one."""
    return [CUDAPinnedPlace()] * _device_count(device_count)


def cuda_places(device_ids: int | Iterable[int] | None = None) -> list[CUDAPlace]:
    """A place for each device number: by default those in the environment's FLAGS_selected_gpus, or 0."""
    if device_ids is None:
        device_ids = map(int, (os.environ.get("FLAGS_selected_gpus") or "0").split(","))  # noqa: SIM112
    return [CUDAPlace(number) for number in (device_ids if isinstance(device_ids, Iterable) else [device_ids])]
