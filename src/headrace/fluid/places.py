"""Devices, as scripts name them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from headrace.arguments import as_list
from headrace.errors import user_line
from headrace.execution.devices import Choice, gpu_for_script, has_cuda


class Place:
    """The base of the places. One that is made directly stands for whichever it is set to, and at first the CPU."""

    def __init__(self) -> None:
        self._chosen: Place = CPUPlace()

    @property
    def _meant(self) -> "Place":
        return self._chosen if type(self) is Place else self

    def set_place(self, place: "Place", /) -> None:
        if not isinstance(place, Place):
            raise TypeError(f"set_place takes a place such as fluid.CPUPlace(), got {place!r}")
        self._chosen = place._meant

    def is_cpu_place(self) -> bool:
        return isinstance(self._meant, CPUPlace)

    def is_gpu_place(self) -> bool:
        return isinstance(self._meant, CUDAPlace)

    def is_cuda_pinned_place(self) -> bool:
        return isinstance(self._meant, CUDAPinnedPlace)

    def gpu_device_id(self) -> int:
        if not isinstance(place := self._meant, CUDAPlace):
            raise user_line().error(f"{place} is not a GPU, and has no device number")
        return place.device_id

    def _equals(self, other: object) -> bool:
        return isinstance(other, Place) and self._meant == other._meant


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
    """A GPU, by its number.

    Unlike Fluid, a GPU that is not there is no error, so that scripts written for one work. After one warning, the
    program runs on another GPU, or else on the CPU.
    """

    device_id: int

    def __post_init__(self) -> None:
        if self.device_id < 0:
            raise user_line().error(f"CUDAPlace takes a device number from 0, got {self.device_id}")
        device_of(self)

    def __repr__(self) -> str:
        return f"CUDAPlace({self.device_id})"


@dataclass(frozen=True)
class OpenCLPlace(Place):
    """An OpenCL device, by its number in `headrace devices`. With `half`, inference keeps its tensors in float16."""

    device_id: int = 0
    half: bool = False

    def __post_init__(self) -> None:
        device_of(self)

    def __repr__(self) -> str:
        return f"OpenCLPlace({self.device_id})"


def device_of(place: Place) -> Choice | None:
    """None stands for the process's usual one."""
    meant = place._meant
    if isinstance(meant, CUDAPlace):
        return gpu_for_script(meant.device_id)
    return Choice.named(f"opencl:{meant.device_id}", meant.half) if isinstance(meant, OpenCLPlace) else None


def is_compiled_with_cuda() -> bool:
    """Whether a CUDAPlace would run on a GPU of NVIDIA's. If not, scripts which ask choose the CPU."""
    return has_cuda()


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
        device_ids = _selected_gpus()
    return [CUDAPlace(number) for number in (device_ids if isinstance(device_ids, Iterable) else [device_ids])]


def places_like(place: Place) -> Sequence[Place]:
    """All the places of that kind that the environment asks for."""
    if isinstance(place, OpenCLPlace):
        return [place]
    return cuda_places() if isinstance(place, CUDAPlace) else cpu_places()


def place_list(places: Place | Sequence[Place] | None) -> list[Place]:
    """One place or several, checked."""
    listed = as_list(places)
    if not listed or not all(isinstance(place, Place) for place in listed):
        raise user_line().error(f"places must be a place or a list of them, got {places!r}", "pass fluid.cpu_places()")
    return listed


def _selected_gpus() -> list[int]:
    return [*map(int, (os.environ.get("FLAGS_selected_gpus") or "0").split(","))]  # noqa: SIM112


def get_cuda_device_count() -> int:
    """As many as `cuda_places()` gives: one, unless FLAGS_selected_gpus lists more.

    Unlike Fluid, whose CPU build lacks it, it is never 0: scripts divide their batch by it, and the CPU stands in for
    each GPU. To learn whether there is a real one, ask `is_compiled_with_cuda()`.
    """
    return len(_selected_gpus())


def _current_expected_place() -> Place:
    return CPUPlace()
