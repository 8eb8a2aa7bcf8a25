"""Symbolic graphs."""

from headrace.theano.gof import graph, op
from headrace.theano.gof.graph import Apply, Constant, Type, Variable
from headrace.theano.gof.link import Container
from headrace.theano.gof.op import Op, get_test_value
from headrace.theano.gof.utils import MethodNotDefined
from headrace.theano.problems import MissingInputError

PureOp = Op
