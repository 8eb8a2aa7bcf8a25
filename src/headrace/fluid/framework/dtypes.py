"""The ways in which scripts name an element type."""

from typing import Any, TypeAlias

import numpy as np

from headrace.errors import user_line
from headrace.program.desc import ELEMENT_TYPES, NUMPY_TYPES, VarType

DTypeSpec: TypeAlias = VarType | str | type | np.dtype[Any]


def convert_np_dtype_to_dtype_(np_dtype: DTypeSpec) -> VarType:
    """The element type for a NumPy dtype, a name such as "float32", or an element type."""
    try:
        dtype = NUMPY_TYPES[VarType(np_dtype)] if isinstance(np_dtype, int) else np.dtype(np_dtype)
        return ELEMENT_TYPES[dtype]
    except (KeyError, TypeError, ValueError):
        known = ", ".join(map(str, ELEMENT_TYPES))
        raise user_line().error(f"{np_dtype!r} is not a dtype of Fluid's", f"use one of {known}") from None


def convert_dtype(dtype: DTypeSpec) -> str:
    """The NumPy name of an element type."""
    return NUMPY_TYPES[convert_np_dtype_to_dtype_(dtype)].name


def dtype_is_floating(dtype: DTypeSpec) -> bool:
    return convert_dtype(dtype).startswith("float")
