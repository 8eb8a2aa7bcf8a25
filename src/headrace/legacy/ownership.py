"""Which files are the user's."""

import os
import re
from contextlib import suppress

_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
_HEADRACE = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_OLD_IMPORT = re.compile(rb"^\s*(import|from) +(paddle(\.| +import +)fluid|caffe|theano)\b", re.MULTILINE)


def is_local(path: str) -> bool:
    """Whether `path` is not installed, and is outside the standard library and headrace."""
    is_installed = not _INSTALL_FOLDERS.isdisjoint(path.split(os.sep))
    return not is_installed and not os.path.realpath(path).startswith((_STANDARD_LIBRARY, _HEADRACE))


def is_users_file(path: str) -> bool:
    """Whether it is local, or else is installed and imports an old framework."""
    if _INSTALL_FOLDERS.isdisjoint(path.split(os.sep)) or os.path.realpath(path).startswith(_HEADRACE):
        return is_local(path)
    with suppress(OSError), open(path, "rb") as file:
        source = file.read()
        return (
            any(name in source for name in (b"fluid", b"caffe", b"theano")) and _OLD_IMPORT.search(source) is not None
        )
    return False
