"""Which device runs a step: the CPU, one that has been named, or the fastest."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

from headrace.backends.llvm import LlvmBackend
from headrace.backends.offloading import OffloadingBackend
from headrace.backends.opencl import driver as opencl
from headrace.compiler.host import backend, backend_with, compiling
from headrace.errors import user_line
from headrace.runtime.accelerator import Description
from headrace.runtime.environment import boolean
from headrace.runtime.residence import Residence

Backend: TypeAlias = LlvmBackend | OffloadingBackend

_NAME = re.compile(r"cpu|auto|opencl(?::([0-9]{1,4}))?")
_NO_DRIVER = "install the OpenCL driver of your GPU, or PoCL (on Debian, pocl-opencl-icd) to try it on the CPU"


@dataclass(frozen=True)
class Choice:
    kind: str = "cpu"
    number: int = 0
    half: bool = False

    @classmethod
    def named(cls, name: object, half: bool = False) -> "Choice":
        """Raises an error unless the device is here."""
        if not isinstance(name, str) or not (match := _NAME.fullmatch(name)):
            raise user_line().error(f"the device must be cpu, opencl, opencl:NUMBER or auto, not {name!r}")
        choice = cls(name.partition(":")[0], int(match[1] or 0), half)
        if choice.kind == "cpu" and half:
            raise user_line().error("half-precision storage is for OpenCL devices, and the device is the CPU")
        if choice.kind == "opencl" and choice.number >= (count := len(opencl.devices())):
            found = f"the OpenCL devices are numbered from 0 to {count - 1}" if count else "no OpenCL device was found"
            raise user_line().error(f"cannot use {name}: {found}", "see `headrace devices`" if count else _NO_DRIVER)
        return choice

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}" if self.kind == "opencl" else self.kind

    def candidates(self) -> list["Choice"]:
        """For `auto`, all that are here."""
        try:
            count = len(opencl.devices())
        except ModuleNotFoundError:
            count = 0
        return [CPU, *(Choice("opencl", number, self.half) for number in range(count))]

    def backend(self) -> Backend:
        if self.kind == "cpu":
            return backend()
        with compiling:
            return _offloading(self)


CPU = Choice()

own_device: ContextVar[Choice | None] = ContextVar("own_device", default=None)
"""Set while a model or an executor that has its own device runs."""


@cache
def usual_device() -> Choice:
    return Choice.named(os.environ.get("HEADRACE_DEVICE") or "cpu", boolean("HEADRACE_HALF"))


@contextmanager
def using(device: Choice) -> Iterator[None]:
    token = own_device.set(device)
    try:
        yield
    finally:
        own_device.reset(token)


def describe_devices() -> tuple[list[dict[str, object]], list[str]]:
    """Also says why some kind is missing."""
    target, memory = backend().target, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    found = {"cpu": Description("CPU", f"{backend().machine.cpu} ({target.name})", target.threads, memory >> 20, True)}
    try:
        found |= {f"opencl:{number}": opencl.describe(each) for number, each in enumerate(opencl.devices())}
        notes = [] if opencl.devices() else [f"no OpenCL device was found: {_NO_DRIVER}"]
    except ModuleNotFoundError as error:
        notes = [f"OpenCL was not tried. {error}"]
    return [{"device": name, **each._asdict()} for name, each in found.items()], notes


@cache
def opened(number: int) -> tuple[opencl.OpenClDriver, Residence]:
    driver = opencl.OpenClDriver(opencl.devices()[number])
    return driver, Residence(driver)


@cache
def _offloading(choice: Choice) -> OffloadingBackend:
    driver, residence = opened(choice.number)
    return OffloadingBackend(residence, replace(driver.gpu, stores_half=choice.half), driver.dialect, backend_with(1))
