"""The systems that code can be compiled for, by their triples."""

import re
from dataclasses import dataclass

from headrace.backends.llvm.machine import Machine, host_targets, instruction_sets, portable_machine
from headrace.errors import ProgramError
from headrace.kernels.target import TARGETS, Target


@dataclass(frozen=True)
class _System:
    architecture: str
    vendor: str
    """Without one, LLVM misreads the rest, and silently gives ARMv7 the wrong ABI and Android's x18 to kernels."""
    name: str
    version: str = ""
    """The default, for a system whose triple may end in one."""


_SYSTEMS = {
    "aarch64-linux-gnu": _System("aarch64", "unknown", "linux-gnu"),
    "aarch64-linux-android": _System("aarch64", "unknown", "linux-android", "21"),
    "arm64-apple-ios": _System("arm64", "apple", "ios", "13.0"),
    "armv7-linux-gnueabihf": _System("armv7", "unknown", "linux-gnueabihf"),
    "armv7a-linux-androideabi": _System("armv7", "unknown", "linux-androideabi", "21"),
    "x86_64-linux-gnu": _System("x86_64", "unknown", "linux-gnu"),
    "x86_64-linux-android": _System("x86_64", "unknown", "linux-android", "21"),
}
TRIPLES = tuple(_SYSTEMS)

_SPELLINGS = {
    "aarch64": "aarch64|arm64",
    "arm64": "aarch64|arm64",
    "armv7": "arm(?:v7[al]?)?",
    "x86_64": "x86_64|amd64",
}


def resolve_triple(triple: str, instruction_set: str | None = None) -> tuple[Target, Machine]:
    """Every spelling of a triple gives the same. The code runs on any processor that has the instruction set."""
    full = _in_full(triple)
    choices = instruction_sets(full)
    name = _usual(choices) if instruction_set is None else instruction_set
    if name not in choices:
        raise ProgramError(f"{triple} has no instruction set {name!r}. It has {', '.join(choices)}")
    return TARGETS[name], portable_machine(full, name)


def _in_full(triple: str) -> str:
    for system in _SYSTEMS.values():
        vendor = "apple-" if system.vendor == "apple" else "unknown-|none-|pc-"
        version = r"[1-9]\d?(?:\.\d\d?){0,2}" if "." in system.version else r"[1-9]\d" if system.version else ""
        pattern = f"(?:{_SPELLINGS[system.architecture]})-(?:{vendor})?{system.name}({version})?"
        if found := re.fullmatch(pattern, triple, re.ASCII):
            return f"{system.architecture}-{system.vendor}-{system.name}{found[1] or system.version}"
    raise ProgramError(f"cannot compile for {triple!r}. The targets are {', '.join(TRIPLES)} and opencl")


def _usual(choices: tuple[str, ...]) -> str:
    """A server is probably like this machine, but a phone may be any phone."""
    if "avx2" not in choices:
        return choices[-1]
    return host_targets()[0] if host_targets()[0] in choices else "avx2"
