"""`theano.scalar`: the dtypes and their promotion. Scalar operations, which are written in C, are not supported."""

from headrace.theano.scalar.basic import *  # noqa: F403
