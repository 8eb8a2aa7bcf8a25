"""`theano.compat.six.moves`."""

from importlib import import_module

__getattr__ = import_module("six").moves.__getattribute__
