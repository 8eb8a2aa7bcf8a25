"""Extension modules that this Python could not import, because nobody has built them for it."""

import re
from collections.abc import Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from headrace.fluid.refusals import refusal_of

SOURCES = (".pyx", ".c", ".cc", ".cpp", ".cxx", ".cu")

_MODULE = re.compile(rb'(?:\bPyInit_|\bPy_InitModule[34]?\(\s*"|\b(?:PYBIND11|BOOST_PYTHON)_MODULE\(\s*)(\w+)')
_OPERATOR = re.compile(rb"\bREGISTER_OPERATOR\(\s*(\w+)")
_BUILT_FOR_A_PYTHON = re.compile(r"\w+\.(cpython-|cp\d).*\.(so|pyd)")
_MOST_BYTES = 1 << 24


def check(files: Sequence[Path], at_hand: Sequence[Path]) -> dict[Path, list[str]]:
    """The problems of the sources and binaries among `files`. A module counts as built if it is among `at_hand`."""
    names = {path.name for path in at_hand}
    found: dict[Path, list[str]] = {}
    reported = {"_caffe"}  # pycaffe's own, which ours replaces
    # A module is reported once, and for choice at what a person wrote.
    for path in sorted(filter(_is_relevant, files), key=lambda path: (*SOURCES, path.suffix).index(path.suffix)):
        found[path] = []
        for place, module, problem in _needs(path):
            if module not in reported and not any(module + suffix in names for suffix in EXTENSION_SUFFIXES):
                found[path].append(f"{place}: {problem}")
                reported.add(module)
    return found


def _is_relevant(path: Path) -> bool:
    return path.suffix in SOURCES or _BUILT_FOR_A_PYTHON.fullmatch(path.name) is not None


def _needs(path: Path) -> Iterator[tuple[str, str, str]]:
    """A place, the module that it needs, and what is wrong if that is not built."""
    if path.suffix == ".pyx" or path.suffix not in SOURCES:
        yield str(path), (module := path.name.partition(".")[0]), _unbuilt(module)
        return
    try:
        with path.open("rb") as file:
            source = file.read(_MOST_BYTES)
    except OSError as error:
        yield str(path), str(path), f"cannot be read: {error.strerror}"
        return

    def place(match: re.Match[bytes]) -> str:
        line = source.count(b"\n", 0, match.start()) + 1
        return f"{path}:{line}"

    if match := _MODULE.search(source):
        yield place(match), match[1].decode(), _unbuilt(match[1].decode())
    if (match := _OPERATOR.search(source)) and (refusal := refusal_of("paddle.fluid.load_op_library")):
        yield place(match), str(path), refusal.message(match[1].decode())


def _unbuilt(module: str) -> str:
    return f"the extension module {module} is not built for this Python: run its setup.py with build_ext --inplace"
