import sys
from unittest.mock import patch

from headrace import cli
from headrace.files import as_path, files_below, write_bytes


def main(words):
    """In this process, which alone sees its `memory://`."""
    with patch.object(sys, "argv", ["headrace", *words]):
        cli.main()


def fill(folder, files):
    for name, content in files.items():
        write_bytes(as_path(folder) / name, content.encode() if isinstance(content, str) else content)


def contents(folder):
    folder = as_path(folder)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files_below(folder)}
