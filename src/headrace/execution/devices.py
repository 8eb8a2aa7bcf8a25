"""Which device runs a step: the CPU, one that has been named, or the fastest."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from headrace.backends import DEVICE_NAMES, KINDS, title_of
from headrace.backends.llvm import LlvmBackend
from headrace.backends.offloading import OffloadingBackend
from headrace.compiler.host import backend, backend_with, code_cache, compiling
from headrace.errors import user_line
from headrace.notices import warn
from headrace.runtime.accelerator import Description, Missing, drivers_owner
from headrace.runtime.environment import boolean
from headrace.runtime.residence import Residence

Backend: TypeAlias = LlvmBackend | OffloadingBackend
_Result = TypeVar("_Result")

_NAME = re.compile(rf"cpu|auto|(?:{'|'.join(KINDS)})(?::([0-9]{{1,4}}))?")


def _module(kind: str) -> Any:
    return import_module(f"headrace.backends.{kind}.driver")


@cache
def _census(kind: str) -> tuple[int, str]:
    """How many devices there are, and if none, why."""
    try:
        return len(_module(kind).devices()), ""
    except (Missing, ModuleNotFoundError) as error:
        return 0, str(error)


def count_of(kind: str) -> int:
    return _census(kind)[0]


@dataclass(frozen=True)
class Choice:
    kind: str = "cpu"
    number: int = 0
    half: bool = False
    tf32: bool = False

    @classmethod
    def named(cls, name: object, half: bool = False, tf32: bool = False) -> "Choice":
        """Raises an error unless the device is here."""
        if not isinstance(name, str) or not (match := _NAME.fullmatch(name)):
            raise user_line().error(f"the device must be {DEVICE_NAMES} or auto, not {name!r}")
        choice = cls(name.partition(":")[0], int(match[1] or 0), half, tf32)
        if half and choice.kind == "cpu":
            raise user_line().error("half precision is for GPUs, and the device is the CPU")
        if tf32 and choice.kind not in ("cuda", "auto"):
            raise user_line().error(f"TF32 is for CUDA, and the device is {choice}")
        count, absence = _census(choice.kind) if choice.kind in KINDS else (1, "")
        if not count:
            raise user_line().error(f"cannot use {name}: {absence}")
        if choice.number >= count:
            message = f"cannot use {name}: the {title_of(choice.kind)} devices are numbered from 0 to {count - 1}"
            raise user_line().error(message, "see `headrace devices`")
        return choice

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}" if self.kind in KINDS else self.kind

    def candidates(self) -> list["Choice"]:
        """For `auto`, all that are here."""
        return [CPU, *(replace(self, kind=kind, number=n) for kind in KINDS for n in range(count_of(kind)))]

    def backend(self) -> Backend:
        if self.kind == "cpu":
            return backend()
        with compiling:
            return _offloading(self)


CPU = Choice()

own_device: ContextVar[Choice | None] = ContextVar("own_device", default=None)
"""Set while a model or an executor that has its own device runs."""

_preferred = [CPU]
_warnings_given: set[str] = set()


@cache
def _named_in_environment() -> Choice | None:
    name = os.environ.get("HEADRACE_DEVICE")
    choice = Choice.named(name or "cpu", boolean("HEADRACE_HALF"), boolean("HEADRACE_TF32"))
    own = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112 (a launcher's, for each process)
    if name == "cuda" and own.isdecimal():
        return replace(choice, number=int(own) % count_of("cuda"))
    return choice if name else None


def usual_device() -> Choice:
    return _named_in_environment() or _preferred[0]


def prefer(device: Choice | None) -> None:
    """For a script that chooses for its whole process. A device that is named in the environment still wins."""
    _preferred[0] = device or CPU


def has_cuda() -> bool:
    """Whether a script that asks for a GPU gets one of NVIDIA's."""
    named = _named_in_environment()
    return count_of("cuda") > 0 if named is None else named.kind == "cuda"


def gpu_for_script(number: int, category: type[Warning] = RuntimeWarning) -> Choice | None:
    """What a script gets that asks for that GPU. None stands for the usual device, so that it runs in any case."""
    if _named_in_environment() is not None:
        return None
    count, absence = _census("cuda")
    if not count:
        _warn_once(f"headrace has no GPU to use, so this runs on the CPU. {absence}", category)
        return None
    if number >= count:
        _warn_once(f"there is no GPU {number}, so this runs on GPU {number % count}", category)
    return Choice("cuda", number % count)


def _warn_once(message: str, category: type[Warning]) -> None:
    if message not in _warnings_given:
        _warnings_given.add(message)
        warn(message, category)


@contextmanager
def using(device: Choice) -> Iterator[None]:
    token = own_device.set(device)
    try:
        yield
    finally:
        own_device.reset(token)


def run_on(device: Choice | None, function: Callable[..., _Result], *arguments: object) -> _Result:
    """None stands for the usual one."""
    if device is None:
        return function(*arguments)
    with using(device):
        return function(*arguments)


def describe_devices() -> tuple[list[dict[str, object]], list[str]]:
    """Also says why some kind is missing."""
    target, memory = backend().target, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    found = {"cpu": Description("CPU", f"{backend().machine.cpu} ({target.name})", target.threads, memory >> 20, True)}
    for kind in filter(count_of, KINDS):
        found |= {f"{kind}:{n}": _module(kind).describe(each) for n, each in enumerate(_module(kind).devices())}
    notes = [f"{title_of(kind)}: {_census(kind)[1]}" for kind in KINDS if not count_of(kind)]
    return [{"device": name, **each._asdict()} for name, each in found.items()], notes


@cache
def opened(kind: str, number: int) -> tuple[Any, Residence]:
    drivers_owner.claim()
    driver = _module(kind).open_driver(_module(kind).devices()[number], code_cache())
    return driver, Residence(driver)


@cache
def _offloading(choice: Choice) -> OffloadingBackend:
    driver, residence = opened(choice.kind, choice.number)
    gpu = replace(driver.gpu, stores_half=choice.half, uses_tf32=choice.tf32)
    return OffloadingBackend(residence, gpu, driver.dialect, backend_with(1))
