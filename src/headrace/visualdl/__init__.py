"""VisualDL's LogWriter, with the calls of 1.x and 2.x, writing files for TensorBoard."""

from headrace.visualdl.writer import LogWriter

__all__ = ["LogWriter"]
__version__ = "2.5.3"  # scripts choose their calls by it
