"""Reading an ONNX model as a Program. Its nodes become the operators that every front end shares."""

from pathlib import Path

from headrace.extras import library
from headrace.inference import Trained

__all__ = ["read"]


def read(path: Path) -> Trained:
    """Raises ProgramError, which lists all that is wrong with the model or not supported."""
    library("onnx", "onnx")
    from headrace.onnx.reading.models import read_model

    return read_model(path)
