"""Small steps that many layers take with their arguments and results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper


def listed(given: Any) -> list[Any]:
    """An argument that may be one thing or several, as a list."""
    return list(given) if isinstance(given, Sequence) or (isinstance(given, np.ndarray) and given.ndim) else [given]


def without_gradient(var: Variable) -> Variable:
    var.stop_gradient = True
    return var


def named_result(helper: LayerHelper, dtype: DTypeSpec | None = None) -> dict[str, Variable | None]:
    """The `into` of a layer whose `name` is the very name of its result, and not a prefix."""
    name = helper.kwargs.get("name")
    return {"Out": None if name is None else helper.create_variable(name=name, dtype=dtype)}
