"""`theano.compile.debugmode`."""

from headrace.theano.compile.mode import DebugMode

__all__ = ["DebugMode"]
