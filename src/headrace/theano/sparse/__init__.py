"""Sparse matrices, as data. Their entries are tensors, so products with them are compiled like anything else."""

import sys as _sys

from headrace.theano.missing import explain_missing_names as _explain_missing_names
from headrace.theano.sparse import basic
from headrace.theano.sparse.basic import *  # noqa: F403

_explain_missing_names(_sys.modules[__name__], basic)
