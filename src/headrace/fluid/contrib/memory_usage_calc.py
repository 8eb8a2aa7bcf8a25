"""Fluid's estimate of the memory that a program needs."""

import math

from headrace.errors import user_line
from headrace.fluid.framework import Program
from headrace.program.desc import NUMPY_TYPES, VarType

__all__ = ["memory_usage"]

_MARGINS = (1.05, 1.1)


def memory_usage(program: Program, batch_size: int) -> tuple[float, float, str]:
    """A low and a high estimate, and their unit, from the tensors that the first block's operators declare.

    A compiled step needs less, since it keeps few of them and reuses their memory.
    """
    if not isinstance(program, Program):
        raise TypeError(f"memory_usage takes a Program, got {type(program).__name__}")
    if batch_size <= 0:
        raise user_line().error(f"memory_usage needs a positive batch_size, got {batch_size}")
    block = program._desc.blocks[0]
    written = [block.vars[name] for name in {name for op in block.ops for name in op.output_names()}]
    total = sum(
        NUMPY_TYPES[var.dtype].itemsize * math.prod(batch_size if size < 0 else size for size in var.shape)
        for var in written
        if var.type == VarType.LOD_TENSOR
    )
    scale, unit = (2**20, "MB") if total > 2**20 else (2**10, "KB") if total > 2**10 else (1, "B")
    low, high = (margin * total / scale for margin in _MARGINS)
    return low, high, unit
