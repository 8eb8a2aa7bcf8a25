"""What every exported library has in common, whatever it runs on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from headrace.conversion.sources import Source
from headrace.errors import ProgramError
from headrace.inference.trained import Port

MOST_AXES = 8
"""Of a `headrace_tensor`, which on every target is a word for its address and then one for each size."""

_NAME = "[A-Za-z][A-Za-z0-9_]{0,63}"
_HEADERS = "(?i)alloca|assert|complex|ctype|endian|errno|fcntl|features|fenv|float|inttypes|iso646|limits|locale|malloc"
_HEADERS += "|math|memory|pthread|sched|setjmp|signal|std(align|arg|atomic|bool|def|int|io|lib|noreturn)|strings?"
_HEADERS += "|tgmath|threads|time|uchar|unistd|wchar|wctype"
"""A header with one of these names would hide the system's: in any case of letters, on macOS."""


class Status(IntEnum):
    """Headers of different releases may meet in one program, so a number never changes its meaning."""

    OK = 0
    BAD_ARGUMENT = 1
    UNSUPPORTED_PROCESSOR = 2
    NOT_WEIGHTS = 3
    WRONG_VERSION = 4
    WRONG_MODEL = 5
    WRONG_LENGTH = 6
    DAMAGED_WEIGHTS = 7
    NOT_LOADED = 8
    BAD_SHAPE = 9
    BAD_OFFSETS = 10
    BAD_DATA = 11
    ARENA_TOO_SMALL = 12
    INPUT_IN_ARENA = 13
    BAD_THREADS = 14
    DEVICE_FAILED = 15
    WRONG_PROGRAM = 16
    OUT_OF_MEMORY = 17


MESSAGES = {
    Status.OK: "no error",
    Status.BAD_ARGUMENT: "a pointer is null, or is not aligned for what it points to",
    Status.UNSUPPORTED_PROCESSOR: "this processor lacks the instruction set that the model was exported for",
    Status.NOT_WEIGHTS: "these bytes are not a file of headrace's weights",
    Status.WRONG_VERSION: "the weights are in another version of the format",
    Status.WRONG_MODEL: "the weights were not exported with this library",
    Status.WRONG_LENGTH: "the weights are cut off, or have bytes after their end",
    Status.DAMAGED_WEIGHTS: "the weights are damaged: their checksum is wrong",
    Status.NOT_LOADED: "the model has not been loaded",
    Status.BAD_SHAPE: "the model does not take inputs of these shapes",
    Status.BAD_OFFSETS: "offsets must start at 0, never fall, and end at the number of items that they cut",
    Status.BAD_DATA: "an operator refused a value, such as an id that is out of range",
    Status.ARENA_TOO_SMALL: "the arena is too small",
    Status.INPUT_IN_ARENA: "an input lies in the arena, where it would be overwritten",
    Status.BAD_THREADS: "the thread count is out of range, or is above 1 with no parallel_for",
    Status.DEVICE_FAILED: "the device or its driver failed",
    Status.WRONG_PROGRAM: "the kernels were not exported with this library, or were not compiled for this device",
    Status.OUT_OF_MEMORY: "the host or the device is out of memory",
}
UNKNOWN_STATUS = "there is no such status"


@dataclass(frozen=True)
class Interface:
    """Sequences are plain tensors here: their rows, which keep their `lod_level`, and then each level of offsets."""

    name: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    example: Sequence[tuple[int, ...]]
    """A shape for each input, which the model takes."""


def library_name(given: str | None, source: Source) -> str:
    """It begins every name in C. A Fluid model is known by its folder, and the others by their files."""
    if given is not None:
        if not re.fullmatch(_NAME, given):
            raise ProgramError(f"--name must be a letter and then up to 63 letters, digits or _, got {given!r}")
        if re.fullmatch(_HEADERS, given):
            raise ProgramError(f"--name {given} would hide C's own {given.lower()}.h")
        return given
    path = source.definition.absolute()
    is_generic = source.format == "fluid" and path.stem.strip("_") == "model"
    name = re.sub("[^A-Za-z0-9]+", "_", path.parent.name if is_generic else path.stem).strip("_")
    return (name if name[:1].isalpha() and not re.fullmatch(_HEADERS, name) else f"model_{name}")[:64].rstrip("_")
