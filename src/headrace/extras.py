"""Libraries that only some features need."""

import importlib
from typing import Any


def library(name: str, extra: str = "datasets") -> Any:
    """That module, or an error that says which extra installs it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: install it with `pip install 'headrace[{extra}]'`", name=name) from None
