"""Where Fluid kept its C++ headers and libraries. headrace has none, so neither folder exists."""

import os

__all__ = ["get_include", "get_lib"]


def get_include() -> str:
    """The package's `include` folder.

    Unlike Fluid, this and the folder of `get_lib` do not exist: headrace has no C++ interface to build against.
    """
    return os.path.join(os.path.dirname(__file__), "include")


def get_lib() -> str:
    return os.path.join(os.path.dirname(__file__), "libs")
