"""Devices, as scripts name them. Every program runs on the CPU."""

import os
from collections.abc import Iterable, Sequence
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
    if given is not None:
        return given
    # Fluid sets it too, and scripts that read it afterwards would otherwise count the cores.
    text = os.environ.setdefault("CPU_NUM", "1").strip()
    if not text.isdecimal() or not int(text):
        raise user_line().error(f"CPU_NUM must be a positive whole number, not {text!r}")
    return int(text)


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


def places_like(place: Place) -> Sequence[Place]:
    """All the places of that kind that the environment asks for."""
    return cuda_places() if isinstance(place, CUDAPlace) else cpu_places()


def place_list(places: Place | Sequence[Place] | None) -> list[Place]:
    """One place or several, checked."""
    listed = list(places) if isinstance(places, list | tuple) else [places]
    if not listed or not all(isinstance(place, Place) for place in listed):
        raise user_line().error(f"places must be a place or a list of them, got {places!r}", "pass fluid.cpu_places()")
    return listed  # type: ignore[return-value]
