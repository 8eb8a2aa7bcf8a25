"""Scripts reach layers through the modules that hold them in Fluid, which groups them differently."""

import importlib
from typing import Any

from headrace.fluid.framework import Variable, convert_dtype, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.param_attr import ParamAttr

_IMPORTED = {
    each.__name__: each for each in (LayerHelper, ParamAttr, Variable, convert_dtype, convert_np_dtype_to_dtype_)
}
"""What Fluid's modules import for their own use, and scripts then take from them."""


def any_layer(name: str) -> Any:
    """A `__getattr__` for such a module."""
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return _IMPORTED.get(name) or getattr(importlib.import_module("headrace.fluid.layers"), name)
