"""State that Fluid's startup programs leave unset, since the operator that reads it knows where to begin."""

import numpy as np

from headrace.execution.sequences import Sequences
from headrace.ops.detection.precision import first_state
from headrace.program.desc import NUMPY_TYPES, OpDesc, VarDesc, VarType


def first_value(var: VarDesc, reader: OpDesc | None) -> Sequences | None:
    """What `var` holds until something sets it, with any offsets. None if reading it so early is an error."""
    if var.type == VarType.RAW:  # room for one of Fluid's kernels, which ours never read
        return Sequences(np.zeros(1, np.float32), [])
    if reader is None:
        return None
    if reader.type == "sum" and reader.output_names() == [var.name] and min(var.shape, default=0) > 0:
        return Sequences(np.zeros(var.shape, NUMPY_TYPES[var.dtype]), [])  # an evaluator's running total
    if "startup_seed" in reader.attrs and reader.inputs.get("Seed") == [var.name]:
        return Sequences(np.array([reader.attrs["startup_seed"].value], np.int64), [])
    state = first_state(reader, var.name)
    return None if state is None else Sequences(*state)
