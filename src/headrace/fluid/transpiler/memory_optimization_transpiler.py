"""The memory passes that older scripts ask for. As in Fluid 1.8 they do nothing: memory is always reused."""

from collections.abc import Iterable

from headrace.fluid.framework import Program

__all__ = ["memory_optimize", "release_memory"]


def memory_optimize(
    input_program: Program,
    skip_opt_set: Iterable[str] | None = None,
    print_log: bool = False,
    level: int = 0,
    skip_grads: bool = True,
) -> None:
    """Has no effect."""


def release_memory(input_program: Program, skip_opt_set: Iterable[str] | None = None) -> None:
    """Has no effect."""
