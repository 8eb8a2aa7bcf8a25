"""From what a script feeds to what a step takes."""

from typing import Any, TypeAlias

import numpy as np

from headrace.errors import user_line
from headrace.execution import Sequences
from headrace.fluid.lod_tensor import LoDTensor, native_array
from headrace.program.desc import ELEMENT_TYPES, NUMPY_TYPES, VarDesc
from headrace.runtime.scope import Array

Fed: TypeAlias = Array | Sequences


def fed_array(var: VarDesc, value: Any) -> Fed:
    """Shares the memory of `value` if it can. Lists and numbers get the declared dtype."""
    if type(value) is np.ndarray and value.dtype in ELEMENT_TYPES and value.ndim:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    if isinstance(value, LoDTensor):
        if value.storage is None:
            raise user_line().error(f"{var.name} was fed a LoDTensor that has no value")
        return Sequences(value.storage.array, value.offsets) if value.offsets else value.storage.array
    if value is None:
        raise user_line().error(f"{var.name} was fed None")
    has_own_dtype = hasattr(value, "__array__") and not np.isscalar(value)
    return native_array(value, f"the feed for {var.name}", None if has_own_dtype else NUMPY_TYPES[var.dtype])


def as_lod_tensor(value: Fed) -> LoDTensor:
    return LoDTensor._holding(*value) if isinstance(value, Sequences) else LoDTensor._holding(value)


def copied(value: Fed) -> Fed:
    if isinstance(value, Sequences):
        return Sequences(value.rows.copy(), [np.array(level) for level in value.levels])
    return value.copy()
