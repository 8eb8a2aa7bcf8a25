"""Text files that list images or other files."""

import io
import os
import re
from typing import NamedTuple

from headrace.caffe.data import images
from headrace.errors import OperandError
from headrace.files import path_from_file
from headrace.graph import require
from headrace.runtime.scope import Array

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_SEPARATORS = " \t,;"


def read_lines(path: str, kind: str) -> list[tuple[int, str]]:
    """Those that are not blank, stripped, with their numbers. Names keep their bytes in any locale."""
    require(bool(path), f"needs a source: the path of its {kind}")
    try:
        with io.TextIOWrapper(path_from_file(path).open("rb"), encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = []
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise OperandError(f"{path} is not UTF-8 text, as the {kind} must be")
                if text := line.lstrip("\ufeff").strip():  # each of several joined lists may have had a mark
                    lines.append((number, os.fsdecode(text.encode(errors="surrogateescape"))))
    except OSError as error:
        raise OperandError(f"cannot read the {kind} {path}: {error.strerror}") from None
    require(bool(lines), f"the {kind} {path} is empty")
    return lines


def spelt_here(path: str) -> str:
    """A list that was made on Windows has backslashes between its folders."""
    return path.replace("\\", "/") if not os.path.exists(path) and os.path.exists(path.replace("\\", "/")) else path


def unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 2 and word[0] == word[-1] == '"' else word


class ListedImage(NamedTuple):
    name: str
    label: int
    root: str
    list_file: str
    line: int

    def __str__(self) -> str:
        return f"{self.name} ({self.list_file}:{self.line})"

    def read(self) -> bytes:
        # The root may be the first part of a name, or a folder that lacks its slash.
        path = spelt_here(self.root + self.name)
        if self.root and not self.root.endswith(os.sep) and os.path.isdir(self.root) and not os.path.exists(path):
            path = spelt_here(self.root + os.sep + self.name)
        try:
            return images.read_file(path)
        except OperandError as error:
            hint = "a line holds a path and then one whole number, the label" if len(self.name.split()) > 1 else ""
            raise OperandError(f"{self.list_file}:{self.line}: {error}", hint) from None

    def decode(self, data: bytes, is_color: bool | None) -> Array:
        return images.decode(data, str(self), is_color)


def read_image_list(path: str, root: str) -> list[ListedImage]:
    """Lines of `PATH LABEL`. In a list with no labels at all, every label is 0."""
    listed, unlabelled = [], []
    for number, line in read_lines(path, "list of images"):
        if not (line := line.rstrip(_SEPARATORS)):  # a spreadsheet's empty row
            continue
        word = re.split(r"[\s,;]", line)[-1]
        name, last = unquoted(line.removesuffix(word).rstrip().rstrip(_SEPARATORS)), unquoted(word)
        if name and _NUMBER.fullmatch(last):
            if not (float(last).is_integer() and abs(float(last)) < 2**31):
                hint = "HDF5Data takes labels of any kind"
                raise OperandError(f"{path}:{number}: the label {last} is not a whole number of 32 bits", hint)
            listed.append(ListedImage(name, int(float(last)), root, path, number))
        else:
            unlabelled.append(ListedImage(unquoted(line), 0, root, path, number))
    if listed and unlabelled:
        first = unlabelled[0]
        hint = "if it is a title, delete it" if first.line < listed[0].line else ""
        raise OperandError(f"{path}:{first.line}: {first.name!r} does not end in a label, as other lines do", hint)
    require(bool(listed or unlabelled), f"the list of images {path} is empty")
    return listed or unlabelled
