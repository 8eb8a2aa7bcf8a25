"""The memory passes that older scripts ask for. As in Fluid 1.8 they do nothing: memory is always reused."""

from collections.abc import Iterable

from headrace.fluid.framework import Program
from headrace.fluid.missing import missing_names
from headrace.fluid.submodules import stand_for_submodules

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


__getattr__ = missing_names("paddle.fluid.transpiler")
stand_for_submodules(__name__, "memory_optimization_transpiler")
