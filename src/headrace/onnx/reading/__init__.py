"""Reading an ONNX model as a Program. Its nodes become the operators that every front end shares."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from headrace.extras import library
from headrace.inference import Trained

__all__ = ["read"]


def read(path: Path, shapes: Mapping[str, Sequence[int]] | None = None) -> Trained:
    """Raises ProgramError, which lists all that is wrong with the model or not supported.

    `shapes` replace those that its inputs declare, with -1 for a size that varies.
    """
    library("onnx", "onnx")
    from headrace.onnx.reading.models import read_model

    return read_model(path, shapes or {})
