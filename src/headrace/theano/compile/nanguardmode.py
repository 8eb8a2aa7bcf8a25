"""`theano.compile.nanguardmode`."""

from headrace.theano.compile.mode import NanGuardMode

__all__ = ["NanGuardMode"]
