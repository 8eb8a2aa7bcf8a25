"""Fluid spreads over a package what we often keep in one module, and scripts import from the parts."""

import sys


def stand_for_submodules(module_name: str, *parts: str) -> None:
    """Make the module a package, and itself each of the named submodules."""
    module = sys.modules[module_name]
    vars(module).setdefault("__path__", [])
    for part in parts:
        setattr(module, part, module)
        sys.modules[f"{module_name}.{part}"] = module
