"""Telling a model's format from its files, and reading it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from headrace.errors import Origin, ProgramError
from headrace.inference import Trained

_PROGRAMS = ("__model__", "model", "*.pdmodel")
_PARAMETERS = ("__params__", "params", "*.pdiparams")
_EXPECTED = "a Fluid inference model, a .onnx file, or a .prototxt with its .caffemodel"


@dataclass(frozen=True)
class Source:
    format: Literal["fluid", "caffe", "onnx"]
    definition: Path
    weights: Path | None = None
    """None if they are in the definition, or in a file each beside it."""


def find_source(paths: Sequence[Path]) -> Source:
    """From a folder, a model's file, or that and the file of its weights."""
    if not 1 <= len(paths) <= 2:
        raise ProgramError(f"a model is one file or folder, or two files, its definition and weights; got {len(paths)}")
    for path in paths:
        if not path.exists():
            raise Origin(str(path)).error("there is no such file or folder")
    definition, weights = paths[0], paths[1] if len(paths) == 2 else None
    if definition.is_dir():
        definition = _only(definition, _PROGRAMS, ["*.onnx"], ["*deploy*.prototxt"], ["*.prototxt"]) or definition
    if definition.is_dir():
        raise Origin(str(definition)).error(f"holds no model: expected {_EXPECTED}")
    folder, suffix = definition.parent, definition.suffix.lower()
    if suffix == ".onnx":
        if weights is not None:
            raise Origin(str(weights)).error("an ONNX model needs no second file")
        return Source("onnx", definition)
    if suffix in (".prototxt", ".pt", ".txt", ".caffemodel") or (weights and weights.suffix in (".caffemodel", ".h5")):
        if not (weights := weights or _only(folder, [f"{definition.stem}.caffemodel"], ["*.caffemodel"])):
            raise Origin(str(definition)).error("a Caffe model is two files, the prototxt and then the caffemodel")
        return Source("caffe", definition, weights)
    return Source("fluid", definition, weights or _only(folder, [f"{definition.stem}.pdiparams"], _PARAMETERS))


def _only(folder: Path, *choices: Sequence[str]) -> Path | None:
    """The file that matches the first of those lists of patterns that any does."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for patterns in choices:
        found = [path for path in files if any(fnmatchcase(path.name, each) for each in patterns) and path.is_file()]
        if len(found) > 1:
            raise Origin(str(folder)).error(f"holds {' and '.join(path.name for path in found)}: name the one to use")
        if found:
            return found[0]
    return None


def read(source: Source) -> Trained:
    """Each front end is imported only for its own models."""
    if source.format == "caffe":
        from headrace.conversion import from_caffe, to_fluid

        assert source.weights is not None
        with suppress(ProgramError):  # a fault that is not just Fluid's is found again
            return to_fluid.trained(from_caffe.describe(source.definition, source.weights), str(source.definition))
        return from_caffe.as_emitted(source.definition, source.weights)
    if source.format == "onnx":
        from headrace.onnx import reading

        return reading.read(source.definition)
    from headrace.fluid.predictor.reading import read_files

    return read_files(source.definition, source.weights and source.weights.absolute())
