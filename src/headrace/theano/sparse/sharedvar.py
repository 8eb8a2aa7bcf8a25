"""A name in Theano's own pickles."""

from headrace.theano.sparse.basic import SparseTensorSharedVariable

__all__ = ["SparseTensorSharedVariable"]
