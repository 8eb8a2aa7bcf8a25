"""Finding a package's modules, so that a new one needs no line in a list."""

import pkgutil
from importlib import import_module


def import_all_in(package: str) -> None:
    """Its modules and theirs, in alphabetical order, for what they register."""
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if module.ispkg:
            import_all_in(module.name)
        else:
            import_module(module.name)
