"""Rewriting a program that was read from ONNX, so that Fluid 1.8.5 itself can run it."""

from headrace.extras import library
from headrace.inference import Trained

__all__ = ["as_fluid"]


def as_fluid(trained: Trained) -> Trained:
    """A tensor with no axes gets the shape [1]. Raises ProgramError, which lists all that Fluid cannot do."""
    library("onnx", "onnx")
    from headrace.conversion.from_onnx.rewriting import rewritten

    return rewritten(trained)
