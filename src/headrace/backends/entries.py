"""What the functions of an exported library run besides a plan, and where they leave their arguments for it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from headrace.kernels.statements import Kernel


class Call(IntEnum):
    """The words just before a frame, where a call's arguments and answers are. All start as zero."""

    STATUS = -1
    ANSWER = -2
    """Where the caller wants the model, or a number of bytes."""
    WEIGHTS = -3
    INPUTS = -4
    OUTPUTS = -5
    ARENA = -6
    BYTES = -7
    """Of the weights or of the arena. If the arena is too small, it becomes the number to try."""
    THREADS = -8
    PARALLEL_FOR = -9
    CONTEXT = -10
    IS_SUPPORTED = -11
    NEEDED = -12
    """The least arena with which the plan can begin."""
    ADVISED = -13
    START = -14
    """Where the chosen plan's code begins."""
    HAS_FAILED = -15


class Entry(NamedTuple):
    """A kernel that sets STATUS if it fails, and the slots of its arguments."""

    kernel: Kernel
    slots: Sequence[int]


class Entries(NamedTuple):
    check_weights: Entry
    prepare: Entry
    check_call: Entry
    finish: Entry
