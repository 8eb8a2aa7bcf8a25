"""Theano's API. Under `headrace run`, `import theano` gives this."""

from headrace.theano import compile, gof, gradient, ifelse, scan_module, tensor, updates
from headrace.theano.compile import In, Out, Param, function, shared
from headrace.theano.derivatives import Lop, Rop
from headrace.theano.gof import Apply, Constant, Op, Type, Variable
from headrace.theano.gradient import grad
from headrace.theano.scan_module import clone, foldl, foldr, map, reduce, scan
from headrace.theano.settings import config
from headrace.theano.tensor import namespace as _namespace
from headrace.theano.tensor import shared_randomstreams as _streams
from headrace.theano.tensor.basic import dot, get_scalar_constant_value
from headrace.theano.updates import OrderedUpdates

__version__ = "1.0.5"

_namespace.fill(tensor)
