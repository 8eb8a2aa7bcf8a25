"""Small steps that many layers take with their arguments and results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.fluid.framework import Variable


def listed(given: Any) -> list[Any]:
    """An argument that may be one thing or several, as a list."""
    return list(given) if isinstance(given, Sequence) or (isinstance(given, np.ndarray) and given.ndim) else [given]


def without_gradient(var: Variable) -> Variable:
    var.stop_gradient = True
    return var
