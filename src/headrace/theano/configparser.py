"""`theano.configparser`."""

from headrace.theano.settings import change_flags, config

__all__ = ["change_flags", "config"]
