"""Libraries that only some data sets and plots need."""

import importlib
from typing import Any


def library(name: str) -> Any:
    """That module, or an error that says how to install it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: install it with `pip install 'headrace[datasets]'`", name=name) from None
