"""Readers of public data sets, which are kept in `common.DATA_HOME`. Each module is imported when it is first used."""

import importlib
from typing import Any

from headrace.fluid.missing import missing_names

__all__ = [
    "cifar",
    "common",
    "conll05",
    "flowers",
    "image",
    "imdb",
    "imikolov",
    "mnist",
    "movielens",
    "mq2007",
    "sentiment",
    "uci_housing",
    "voc2012",
    "wmt14",
    "wmt16",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    return missing_names("paddle.dataset")(name)
