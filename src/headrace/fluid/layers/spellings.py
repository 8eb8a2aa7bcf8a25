"""Scripts reach layers through the modules that hold them in Fluid, which groups them differently."""

import importlib
from typing import Any


def any_layer(name: str) -> Any:
    """A `__getattr__` for such a module."""
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(importlib.import_module("headrace.fluid.layers"), name)
