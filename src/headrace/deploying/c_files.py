"""The header, the example program and the CMake file, from `templates/`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from string import Template
from typing import BinaryIO, NamedTuple

from headrace.conversion.destination import write_folder
from headrace.deploying.interface import MESSAGES, MOST_AXES, Interface
from headrace.deploying.model import Exportable
from headrace.inference.trained import Port

_TEMPLATES = Path(__file__).with_name("templates")
_TYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
"""Numbered from 0 in C."""
_PARTS = {"functions": "functions.h", "running": "running.c", "library_target": "library.cmake"}


class Api(NamedTuple):
    """What differs from one kind of library to another."""

    folder: str
    """In `templates/`. It has the header's `functions.h`, the example's `running.c` and CMake's `library.cmake`."""
    description: str
    fields: Mapping[str, str]
    """What those files need, besides the name."""


class Written(NamedTuple):
    interface: Interface
    sizes: dict[str, int]
    """Of each file."""
    description: str
    notes: Sequence[str]


class _Template(Template):
    delimiter = "@"  # CMake has its own use for dollars


def filled(template: str, fields: Mapping[str, str]) -> str:
    return _Template((_TEMPLATES / template).read_text("utf-8")).substitute(fields)


def write_library(folder: Path, model: Exportable, api: Api, own_files: Mapping[str, bytes]) -> Written:
    """All or none. The folder must be new or empty."""

    def write(content: bytes, file: BinaryIO) -> None:
        file.write(content)

    files = {**own_files, **_common_files(model.interface, api)}
    write_folder(folder, {name: partial(write, content) for name, content in files.items()})
    return Written(model.interface, {name: len(x) for name, x in files.items()}, api.description, model.notes)


def _common_files(interface: Interface, api: Api) -> dict[str, bytes]:
    fields = {"name": interface.name, "description": api.description, **api.fields}
    fields |= {
        "most_axes": str(MOST_AXES),
        "statuses": "\n".join(f"  HEADRACE_{x.name} = {x.value}, /* {text} */" for x, text in MESSAGES.items()),
        "types": ",\n".join(f"  HEADRACE_{each.upper()}" for each in _TYPES),
        "input_count": str(len(interface.inputs)),
        "output_count": str(len(interface.outputs)),
        "inputs": _ports(interface.inputs),
        "outputs": _ports(interface.outputs),
        "example_shapes": ", ".join(map(_shape, interface.example)) or "{0}",
    }
    fields |= {each: filled(f"{api.folder}/{file}", fields).rstrip() for each, file in _PARTS.items()}
    names = {f"{interface.name}.h": "model.h", "example.c": "example.c", "CMakeLists.txt": "CMakeLists.txt"}
    return {name: filled(template, fields).encode() for name, template in names.items()}


def c_string(text: str) -> str:
    """Whatever could end the string or the line, or begin a trigraph, is spelled in octal."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(x) if 32 <= x < 127 and x not in b'"\\?' else f"\\{x:03o}" for x in data) + '"'


def _shape(shape: Sequence[int]) -> str:
    return "{" + ", ".join(map(str, shape or [0])) + "}"


def _ports(ports: Sequence[Port]) -> str:
    rows = [
        f"{c_string(x.name)}, HEADRACE_{x.dtype.name.upper()}, {x.dtype.itemsize}, {x.lod_level}, {len(x.shape)}, "
        + _shape(x.shape)
        for x in ports
    ]
    return "".join(f"  {{{row}}}, \\\n" for row in rows or ['"", HEADRACE_BOOL, 0, 0, 0, {0}'])  # C has no empty array
