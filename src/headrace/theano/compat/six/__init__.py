"""The copy of six that Theano once carried."""

from importlib import import_module

__getattr__ = import_module("six").__getattribute__
