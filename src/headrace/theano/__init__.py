"""Theano's API. Under `headrace run`, `import theano` gives this."""

import sys as _sys

from numpy import asarray as _asarray

from headrace.theano import compile, gof, gradient, ifelse, printing, sandbox, scan_module, tensor, updates, version
from headrace.theano.compile import (
    In,
    Mode,
    OpFromGraph,
    Out,
    Param,
    SymbolicInput,
    SymbolicOutput,
    as_op,
    function,
    predefined_modes,
    shared,
)
from headrace.theano.derivatives import Lop, Rop
from headrace.theano.gof import Apply, Constant, Op, Type, Variable
from headrace.theano.gradient import grad
from headrace.theano.gradient_tools import subgraph_grad
from headrace.theano.missing import explain_missing_names as _explain_missing_names
from headrace.theano.printing import pp, pprint
from headrace.theano.scan_module import clone, foldl, foldr, map, reduce, scan
from headrace.theano.scan_module.scan_checkpoints import scan_checkpoints
from headrace.theano.settings import change_flags, config
from headrace.theano.tensor import namespace as _namespace
from headrace.theano.tensor.basic import dot, get_scalar_constant_value
from headrace.theano.updates import OrderedUpdates

__version__ = version.version

_namespace.fill(tensor)
_explain_missing_names(_sys.modules[__name__], compile, gof, printing, sandbox, scan_module)
