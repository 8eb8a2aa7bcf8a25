"""Operators that users define, from existing operators, NumPy or C. One object serves every front end."""

from headrace.custom.c_functions import from_c
from headrace.custom.composition import composed, op
from headrace.custom.host_calls import Spec
from headrace.custom.numpy_functions import from_numpy
from headrace.custom.operators import CustomOperator

__all__ = ["CustomOperator", "Spec", "composed", "from_c", "from_numpy", "op"]
